"""Query banks: sample queries that reveal which videos match everything."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from reelseek.core.errors import ReelseekError
from reelseek.core.files import read_json, write_json
from reelseek.core.tables import read_list
from reelseek.store.store import Store

MOST_QUERIES = 2500
FEWEST_QUERIES = 50
QUERY_HEADINGS = (
    "queries",
    "caption",
    "captions",
    "sentence",
    "text",
    "description",
    "prompt",
    "search",
    "question",
    "questions",
)


def generic_bank() -> list[str]:
    queries = []
    for line in Path(__file__).with_name("generic_queries.txt").read_text("utf-8").splitlines()[1:]:
        choices = [part.split("|") for part in re.split(r"[{}]", line)]
        queries += ["".join(words).strip() for words in itertools.product(*choices)]
    return queries


def as_bank(queries: Sequence[str]) -> list[str]:
    """Distinct queries, thinned by a seeded draw if there are more than are worth encoding."""
    distinct = sorted(set(queries))
    return [distinct[number] for number in np.random.default_rng(0).permutation(len(distinct))[:MOST_QUERIES]]


def read_queries(path: Path) -> list[str]:
    if not (queries := read_list(path, "query", QUERY_HEADINGS)):
        raise ReelseekError(f"No queries in '{path}'.")
    return [" ".join(query.split()) for query in queries]


def read_bank(source: str | Path) -> list[str]:
    """A file of queries, or the word ``builtin``."""
    bank = generic_bank() if source == "builtin" else as_bank(read_queries(Path(source)))
    if len(bank) < FEWEST_QUERIES:
        raise ReelseekError(
            f"A query bank needs at least {FEWEST_QUERIES} different queries; '{source}' has {len(bank)}."
        )
    return bank


def users_bank(store: Store) -> list[str] | None:
    path = store.query_bank_file
    bank = read_json(path) if path.exists() else None
    if bank is not None and not (isinstance(bank, list) and all(isinstance(query, str) for query in bank)):
        raise ReelseekError(f"'{path}' is not a list of queries. Run {store.command('index --query-bank builtin')}.")
    return bank


def keep_users_bank(store: Store, bank: list[str] | None) -> None:
    write_json(store.query_bank_file, bank)
