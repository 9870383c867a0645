import csv
import io
import json
import zipfile
from xml.sax.saxutils import escape

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek import ReelseekError
from reelseek.core.names import VideoNames
from reelseek.core.tables import Row, write_csv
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


@pytest.mark.parametrize(
    "lines",
    [
        ["red car", "text", "green field"],
        ["red car", "a dog", "a cat", "a boat", "query", "green field"],
        ["a dog, running", "search, and rescue", "a cat, sitting", "a boat, sinking"],
        ["#1 hit", "description"],
    ],
)
def test_a_plain_list_loses_no_line(tmp_path, lines):
    (tmp_path / "q.txt").write_text("\n".join(lines))
    assert read_queries(tmp_path / "q.txt") == lines


def test_other_headings_are_understood_or_refused(tmp_path):
    file = tmp_path / "a.csv"
    file.write_text("id,question\n1,who runs\n2,who sits")
    assert read_queries(file) == ["who runs", "who sits"]
    file.write_text("id,frage\n1,wer rennt\n2,wer sitzt")
    with pytest.raises(ReelseekError, match=r"has the columns id, frage\. Head the one to read 'query'"):
        read_queries(file)
    file.write_text(table([("video", "sentence", "partition"), *ROWS]))
    assert read_captions(file) == CLEAN


def workbook(path, *sheets):
    """The parts of an .xlsx file that hold its cells."""
    office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    space = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'

    def cell(value):
        return (
            f'<c t="inlineStr"><is><t>{escape(value)}</t></is></c>'
            if isinstance(value, str)
            else f"<c><v>{value}</v></c>"
        )

    def links(kind, targets):
        each = (f'<Relationship Id="r{n}" Type="{office}/{kind}" Target="{to}"/>' for n, to in enumerate(targets))
        return f"<Relationships>{''.join(each)}</Relationships>"

    numbers = range(len(sheets))
    listed = "".join(f'<sheet name="S{n}" sheetId="{n + 1}" r:id="r{n}"/>' for n in numbers)
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("_rels/.rels", links("officeDocument", ["xl/workbook.xml"]))
        file.writestr("xl/workbook.xml", f'<workbook {space} xmlns:r="{office}"><sheets>{listed}</sheets></workbook>')
        file.writestr("xl/_rels/workbook.xml.rels", links("worksheet", [f"worksheets/{n}.xml" for n in numbers]))
        for number, rows in enumerate(sheets):
            data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            file.writestr(
                f"xl/worksheets/{number}.xml", f"<worksheet {space}><sheetData>{data}</sheetData></worksheet>"
            )
    return path


def test_excel_workbooks(tmp_path):
    rows = [["My captions"], [], HEADER, *ROWS, [7.0, "a number for an id", "test"]]
    captions = read_captions(workbook(tmp_path / "a.XLSX", [["Read me"]], rows))
    assert captions == [*CLEAN, Caption("7", "a number for an id", "test")]
    assert read_queries(workbook(tmp_path / "q.xlsx", [["red car"], ["text"], [1984]])) == ["red car", "text", "1984"]
    (tmp_path / "bad.xlsx").write_text("video_id,caption")
    with pytest.raises(ReelseekError, match=r"bad\.xlsx' as a spreadsheet"):
        read_captions(tmp_path / "bad.xlsx")


def test_times_as_people_write_them():
    written = ["62.5", "62,5", "1:02.5", "0:01:02,500", "6.25E+01", "62.5 s"]
    assert {Row("here", {"start": text}).seconds("start") for text in written} == {62.5}
    with pytest.raises(ReelseekError, match="here: the start is 'soon'"):
        Row("here", {"start": "soon"}).seconds("start")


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


def test_a_name_is_found_whichever_kind_of_space_it_has():
    assert VideoNames(["take\u202f1.mov", "take 2.mov"]).candidates("take 1") == ["take\u202f1.mov"]


def test_made_splits_go_by_video():
    captions = with_validation([Caption(f"v{n % 50}", str(n)) for n in range(200)])
    videos = {split: {c.video for c in captions if c.split == split} for split in ("train", "val", "test")}
    assert [len(each) for each in videos.values()] == [40, 5, 5]


def test_words_in_any_script():
    assert words_of("It's a Dog! Собака 猫が कुत्ता") == ["it", "s", "a", "dog", "собака", "猫", "が", "कुत्ता"]
