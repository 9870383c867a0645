"""TREC run and judgement files, and TRECVID's XML."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError
from reelseek.core.files import atomic, write_bytes
from reelseek.core.tables import numbered_lines

Ranking = tuple[str, Sequence[tuple[str, float]]]
"""A topic, and its documents with their scores, best first."""

_DOCTYPE = '<!DOCTYPE videoAdhocSearchResults SYSTEM "https://www-nlpir.nist.gov/projects/tv2018/dtds/videoAdhocSearchResults.dtd">'


@lru_cache(1 << 16)
def _one_word(name: str) -> str:
    return re.sub(r"[\s%]", lambda found: quote(found[0], safe=""), name)


def write_run(path: Path, rankings: Iterable[Ranking], tag: str = "reelseek") -> None:
    with atomic(path) as aside, aside.open("w", encoding="utf-8") as file:
        for topic, ranked in rankings:
            file.writelines(
                f"{topic} 0 {_one_word(name)} {n} {score:.9g} {tag}\n" for n, (name, score) in enumerate(ranked, 1)
            )


def caption_rankings(scores: Array, ids: Sequence[str], depth: int) -> Iterator[Ranking]:
    """From ``(captions, videos)`` scores. The topics are q1, q2 and so on."""
    for number, row in enumerate(scores, 1):
        order = np.argsort(-row, kind="stable")[:depth]
        yield f"q{number}", list(zip([ids[video] for video in order.tolist()], row[order].tolist(), strict=True))


def caption_judgements(video_of: Array, ids: Sequence[str]) -> Iterator[tuple[str, str]]:
    return ((f"q{number}", ids[video]) for number, video in enumerate(video_of.tolist(), 1))


def qrels_beside(run: Path) -> Path:
    return Path(f"{run}.qrels")


def write_qrels(path: Path, relevant: Iterable[tuple[str, str]]) -> None:
    write_bytes(path, "".join(f"{topic} 0 {_one_word(name)} 1\n" for topic, name in relevant).encode())


def write_avs_xml(path: Path, rankings: Iterable[Ranking], seconds_a_topic: float, team: str) -> None:
    root = ElementTree.Element("videoAdhocSearchResults")
    details = {"trType": "D", "class": "F", "pid": team, "priority": "1", "desc": "reelseek"}
    run = ElementTree.SubElement(root, "videoAdhocSearchRunResult", details)
    for topic, ranked in rankings:
        result = ElementTree.SubElement(
            run, "videoAdhocSearchTopicResult", tNum=topic, elapsedTime=f"{seconds_a_topic:.3f}"
        )
        for number, (shot, _) in enumerate(ranked, 1):
            ElementTree.SubElement(result, "item", seqNum=str(number), shotId=shot)
    ElementTree.indent(root)
    write_bytes(path, f"{_DOCTYPE}\n{ElementTree.tostring(root, 'unicode')}\n".encode())


def read_avs_qrels(path: Path) -> dict[str, dict[str, tuple[str, int]]]:
    """For each topic, each pooled shot's stratum and judgement."""
    judged: dict[str, dict[str, tuple[str, int]]] = {}
    for place, line in numbered_lines(path):
        if not (fields := re.fullmatch(r"(\S+)\s+\S+\s+(\S+)\s+(\S+)\s+(-?\d+)", line)):
            raise ReelseekError(f"{place}: expected 'topic 0 shot stratum judgement'.")
        judged.setdefault(fields[1], {})[fields[2]] = fields[3], int(fields[4])
    return judged
