import json
import pickle
import zipfile
from xml.etree import ElementTree

import pytest

from reelseek import ReelseekError
from reelseek.benchmarks import small_split
from reelseek.benchmarks.retrieval_suite import avs, retrieval
from reelseek.evaluate.datasets import load_dataset
from reelseek.fusion.captions import read_captions

SPLITS = ("train", "val", "test")


def lay(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(
            content
            if isinstance(content, bytes)
            else (content if isinstance(content, str) else json.dumps(content)).encode()
        )
    return folder


def msrvtt(*videos):
    return {
        "info": {},
        "videos": [{"id": 1, "video_id": v, "split": s} for v, s in videos],
        "sentences": [{"video_id": v, "caption": f"on {v}"} for v, _ in videos],
    }


def lists(pattern, names):
    return {pattern.format(split): f"{name}\n" for split, name in zip(SPLITS, names, strict=True)}


def test_msrvtt_zipped_and_joined(tmp_path):
    videos = [("video0", "train"), ("video6513", "validate"), ("video7010", "test"), ("video7020", "test")]
    lay(tmp_path / "a", {"MSRVTT_JSFUSION_test.csv": "key,vid_key,video_id,sentence\nr,m,video7020,the query"})
    with zipfile.ZipFile(tmp_path / "a" / "all.zip", "w") as archive:
        archive.writestr("inner/train_val_videodatainfo.json", json.dumps(msrvtt(*videos[:2])))
        archive.writestr("test_videodatainfo.json", json.dumps(msrvtt(*videos[2:])))
    joined = lay(tmp_path / "b", {"MSRVTT_data.json": msrvtt(*((video, "train") for video, _ in videos))})
    expected = [(video, f"on {video}", split.removesuffix("idate")) for video, split in videos]
    assert sorted(load_dataset("msrvtt", tmp_path / "a")) == sorted(load_dataset("msrvtt", joined)) == expected
    assert sorted(load_dataset("msrvtt-1ka", tmp_path / "a")) == [
        *expected[:2],
        ("video7010", "on video7010", "train"),
        ("video7020", "the query", "test"),
    ]


MSVD = ["-a_1_2", "b_3_4", "c_5_6"]
CORPUS = "VideoID,Start,End,WorkerID,Source,AnnotationTime,Language,Description\n"


@pytest.mark.parametrize(
    "splits", [lists("{}_list.txt", MSVD), {"youtube_mapping.txt": "-a_1_2 vid1200\nb_3_4 vid1300\nc_5_6 vid1301"}]
)
@pytest.mark.parametrize(
    "captions",
    [
        {"captions_msvd.json": {video: ["a cat"] for video in MSVD}},
        {"AllVideoDescriptions.txt": "# A comment\n\n" + "".join(f"{video} a cat\n" for video in MSVD)},
        {"raw-captions.pkl": pickle.dumps({video: [["a", "cat"]] for video in MSVD})},
        {
            "video_corpus.csv": CORPUS
            + "".join(
                f"{v.replace('_', ',')},1,x,9,{said}\n"
                for v in MSVD
                for said in ("English,a cat", "French,un chat", "English,")
            )
        },
    ],
)
def test_msvd(tmp_path, captions, splits):
    assert load_dataset("msvd", lay(tmp_path, captions | splits)) == [
        (video, "a cat", split) for video, split in zip(MSVD, SPLITS, strict=True)
    ]


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    with pytest.raises(ReelseekError, match="only plain lists and dicts"):
        load_dataset("msvd", lay(tmp_path, {"raw-captions.pkl": pickle.dumps(tmp_path)}))


def test_tgif_vatex_and_laff_collections(tmp_path):
    expected = [(name, f'"{name}" waves', split) for name, split in zip("abc", SPLITS, strict=True)]
    urls = [f"https://example.org/x/{name}.gif" for name in "abc"]
    tgif = {"tgif-v1.0.tsv": "".join(f"{url}\t{row[1]}\n" for url, row in zip(urls, expected, strict=True))} | lists(
        "splits/{}.txt", urls
    )
    vatex = {
        "vatex_training_v1.0.json": [{"videoID": v, "enCap": [text], "chCap": ["x"]} for v, text, _ in expected]
    } | lists("{}_list.txt", "abc")
    laff = {
        f"msvd{split}/TextData/msvd{split}.caption.txt": f"{v}#enc#0 {text}\n{v}#1\n" for v, text, split in expected
    }
    for name, files in (("tgif", tgif), ("vatex", vatex), ("msvd", laff)):
        assert load_dataset(name, lay(tmp_path / name, files)) == expected
    with pytest.raises(ReelseekError, match="lacks TGIF's captions"):
        load_dataset("tgif", tmp_path / "vatex")


def test_one_command_gives_a_table_beside_the_published_figures(videos, captioned, tmp_path):
    rows = [line.split(",") for line in captioned.read_text().splitlines()[1:]]
    files = {
        f"msvd{split}.caption.txt": "".join(f"{v}#0 {text}\n" for v, text, s in rows if s == split) for split in SPLITS
    }
    table = {
        row["method"]: row
        for row in retrieval("msvd", lay(tmp_path / "msvd", files), store=videos.path, heads="laff", device="cpu")
    }
    assert table["laff"]["map"] > table["untrained"]["map"]
    assert (table["LAFF, published"]["r1"], " to " in table["laff"]["r1_interval"]) == (45.2, True)


def test_avs_topics_to_run_and_xinfap(filled, tmp_path):
    lay(
        tmp_path,
        {"topics.txt": "501 red\n502 yellow\n", "qrels": "1501 0 a 1 1\n1502 0 c 1 1\n1502 0 a 1 0\n1999 0 a 1 1"},
    )
    assert (
        avs(tmp_path / "topics.txt", tmp_path / "run.xml", tmp_path / "qrels", filled.path, team='a"&b')["xinfap"] == 1
    )
    run = ElementTree.parse(tmp_path / "run.xml").getroot()[0]
    assert (run.get("pid"), [topic[0].get("shotId") for topic in run], len(run[0])) == ('a"&b', ["a", "c"], 3)


def test_the_small_split_keeps_the_clips_of_a_source_together(tmp_path, monkeypatch):
    monkeypatch.setattr(small_split, "_SIZES", {"train": 4, "val": 2, "test": 4})
    names = [f"video{7010 + number}" for number in range(11)]
    official = msrvtt(*((name, "test") for name in names))
    for number, video in enumerate(official["videos"]):
        video["url"] = f"source{number // 2}"
    listed = "\n".join(["video_id,sentence", *(f"{name},the query" for name in names[:10])])
    lay(tmp_path, {"test_videodatainfo.json": official, "MSRVTT_JSFUSION_test.csv": listed})
    splits = []
    for salt in ("", "b"):
        small_split.small_split(tmp_path, tmp_path / f"split{salt}.csv", salt)
        captions = read_captions(tmp_path / f"split{salt}.csv")
        assert [(caption.video, caption.text) for caption in captions] == [(name, f"on {name}") for name in names[:10]]
        splits.append([caption.split for caption in captions])
        assert (splits[-1][::2] == splits[-1][1::2], list(map(splits[-1].count, SPLITS))) == (True, [4, 2, 4])
    assert splits[0] != splits[1]
