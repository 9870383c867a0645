import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek import ReelseekError
from reelseek.core.names import VideoNames
from reelseek.core.tables import write_csv
from reelseek.fusion.captions import Caption, read_captions, with_validation
from reelseek.fusion.words import words_of
from reelseek.search.query_bank import read_queries

ROWS = [("007", "a dog, running", "train"), ("1.10", 'the "NA" sign; café', "val"), ("NA", "猫が寝ている", "test")]
CLEAN = [Caption(*row) for row in ROWS]
HEADER = ("video_id", "caption", "split")


def table(rows, separator=",", ending="\n"):
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator=ending).writerows(rows)
    return text.getvalue()


SAVED = {
    "excel.csv": table([HEADER, *ROWS], ending="\r\n").encode("utf-8-sig"),
    "semicolons.csv": ("sep=;\n" + table([HEADER, *ROWS], ";")).encode(),
    "unicode.txt": table([HEADER, *ROWS], "\t", "\r\n").encode("utf-16"),
    "old-mac.csv": table([HEADER, *ROWS], ending="\r").encode(),
    "unquoted.tsv": "\n".join(map("\t".join, [HEADER, *ROWS])).encode(),
    "titled.CSV": table(
        [("My captions", "", ""), (), ("Video ID", " CAPTION", "Split"), ROWS[0], ("", "", ""), *ROWS[1:]]
    ).encode(),
    "indexed.csv": table([("", *HEADER), *((n, *row) for n, row in enumerate(ROWS))]).encode(),
    "records.json": json.dumps({"data": [dict(zip(HEADER, row, strict=True)) for row in ROWS]})
    .replace('"1.10"', "1.10")
    .encode(),
    "lines.jsonl": "\n\n".join(
        json.dumps({"video": v, "captions": [c], "split": s.upper()}) for v, c, s in ROWS
    ).encode(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_as_people_save_it_gives_the_clean_result(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name])
    assert read_captions(tmp_path / name) == CLEAN


def test_parquet_and_json_mappings(tmp_path):
    pq.write_table(pa.table(dict(zip(HEADER, zip(*ROWS, strict=True), strict=True))), tmp_path / "a.parquet")
    assert read_captions(tmp_path / "a.parquet") == CLEAN
    (tmp_path / "a.json").write_text('{"007": ["one", "two"], "b": "three"}')
    assert read_captions(tmp_path / "a.json") == [Caption("007", "one"), Caption("007", "two"), Caption("b", "three")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"video_id,caption\na,one\nb,\n", "line 3: the caption is empty"),
        (b"video_id,caption\na,one, two\n", "line 2: 3 cells under 2 headings"),
        (b'video_id,caption\na,"one\nb,two\n', "line 2: a quote"),
        (b"video_id,caption,split\na,one,train\na,two,test\n", "'a' is in two splits"),
        (b"video_id,caption,split\na,one,later\n", "the split is 'later'"),
        (b"video_id,caption\na,caf\xe9\n", "line 2: not UTF-8"),
        (b"a,one\nb,two\n", "needs a header row"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(ReelseekError, match=message):
        read_captions(tmp_path / "a.csv")


cells = st.text(st.characters(exclude_categories=("Cs", "Cc", "Cf")), min_size=1).map(str.strip).filter(bool)


@given(
    st.lists(st.tuples(cells, cells), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_cells_survive(tmp_path, rows, separator, encoding):
    (tmp_path / "a.csv").write_bytes(table([HEADER[:2], *rows], separator).encode(encoding))
    assert read_captions(tmp_path / "a.csv") == [Caption(video, " ".join(text.split())) for video, text in rows]


@pytest.mark.parametrize(
    "text",
    [
        "a dog, running\n\nNA\n",
        'Query\r\n"a dog, running"\r\nNA',
        "query\na dog, running\nNA",
        "n;query\n1;a dog, running\n;\n2;NA",
        '"a dog, running",\nNA,\n,\n',
    ],
)
def test_query_lists(tmp_path, text):
    (tmp_path / "q.txt").write_text(text)
    assert read_queries(tmp_path / "q.txt") == ["a dog, running", "NA"]


def test_written_text_is_not_a_formula(tmp_path):
    write_csv(tmp_path / "a.csv", [{"query": "=cmd()", "weight": -0.5}])
    assert (tmp_path / "a.csv").read_text("utf-8-sig").splitlines() == ["query,weight", "'=cmd(),-0.5"]


def test_names_resolve_by_id_stem_or_path():
    names = VideoNames(["cat/000.mp4", "dog/000.mp4", "Trip.MOV", "1.10", "1.1"], lambda: ["/v/cat/000.mp4"])
    wanted = {
        "dog/000": "dog/000.mp4",
        "trip": "Trip.MOV",
        "1.10": "1.10",
        "/v/cat/000.mp4": "cat/000.mp4",
        "dog\\000.mp4": "dog/000.mp4",
    }
    assert names.resolve(wanted, where="") == wanted
    with pytest.raises(ReelseekError, match=r"any of cat/000\.mp4, dog/000\.mp4"):
        names.resolve(["000"], where="")
    with pytest.raises(ReelseekError, match="2 videos are not in the store: x, y"):
        names.resolve(["x", "Trip", "y"], where="the store")


def test_made_splits_go_by_video():
    captions = with_validation([Caption(f"v{n % 50}", str(n)) for n in range(200)])
    videos = {split: {c.video for c in captions if c.split == split} for split in ("train", "val", "test")}
    assert [len(each) for each in videos.values()] == [40, 5, 5]


def test_words_in_any_script():
    assert words_of("It's a Dog! Собака 猫が कुत्ता") == ["it", "s", "a", "dog", "собака", "猫", "が", "कुत्ता"]
