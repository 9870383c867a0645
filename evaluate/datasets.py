"""MSR-VTT, MSVD, TGIF and VATEX, from their official files, common repackagings or LAFF's collections."""

import tempfile
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from reelseek.core.errors import ReelseekError, abridge, unknown
from reelseek.core.names import without_video_suffix
from reelseek.core.tables import numbered_lines, read_list, read_table
from reelseek.evaluate.annotation_files import AnnotationFiles, read_plain_pickle
from reelseek.fusion.captions import Caption, check_splits, split_name

Pairs = Iterable[tuple[str, str]]
IsStored = Callable[[str], bool]

_SPLITS = ("train", "val", "test")
_COLLECTIONS = {"msrvtt-1ka": "msrvtt1ka", "msrvtt": "msrvtt10k", "msvd": "msvd", "tgif": "tgif", "vatex": "vatex_"}


def load_dataset(name: str, annotations: Path, is_stored: IsStored = lambda name: False) -> list[Caption]:
    """Every split's captions that the files provide. ``is_stored`` helps where videos go by two names."""
    if name not in _COLLECTIONS:
        raise unknown("dataset", name, _COLLECTIONS)
    with tempfile.TemporaryDirectory() as scratch:
        files = AnnotationFiles(annotations, Path(scratch))
        readers = {"msrvtt-1ka": _msrvtt_1ka, "msrvtt": _msrvtt, "tgif": _tgif, "vatex": _vatex}
        captions = list(_collections(files, name)) or (
            _msvd(files, is_stored) if name == "msvd" else readers[name](files)
        )
    check_splits((caption.video, caption.split) for caption in captions)
    return [caption for caption in captions if caption.text]


def _collections(files: AnnotationFiles, name: str) -> Iterator[Caption]:
    """``<collection>/TextData/<collection>.caption.txt``, whose ids are ``<video>#<anything>``."""
    for split in _SPLITS:
        stem = _COLLECTIONS[name] + split
        if path := files.first(f"{stem}.caption.txt", f"{stem}1k5.caption.txt"):
            yield from (Caption(key.partition("#")[0], text, split) for key, text in keyed_lines(path))


def keyed_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Lines of a key, white space, and text. Comments are skipped."""
    for _, line in numbered_lines(path):
        if not line.startswith("#"):
            key, *text = line.split(None, 1)
            yield key, "".join(text)


def _table_pairs(paths: Iterable[Path], *text_headings: str) -> list[tuple[str, str]]:
    columns = {"video_id": ("video", "id"), "caption": text_headings}
    return [(row.cells["video_id"], row.cells["caption"]) for path in paths for row in read_table(path, columns)]


def _listed_splits(files: AnnotationFiles, *patterns: str) -> dict[str, str]:
    """Each video's split, from one list of ids for each. ``{}`` in a pattern stands for the split."""
    lists = {split: files.first(*(pattern.format(split) for pattern in patterns)) for split in _SPLITS}
    pairs = [(video, split) for split, path in lists.items() if path for video in read_list(path, "video_id", ())]
    check_splits(pairs)
    return dict(pairs)


def _split_up(pairs: Pairs, split_of: Mapping[str, str]) -> list[Caption]:
    """A split may be absent altogether, but a split that is partly captioned would change the benchmark."""
    captions = [Caption(video, text, split_of[video]) for video, text in pairs if video in split_of]
    videos, splits = {caption.video for caption in captions}, {caption.split for caption in captions}
    if lacking := [video for video, split in split_of.items() if split in splits - {"train"} and video not in videos]:
        raise ReelseekError(f"The caption files lack videos that the split lists name: {abridge(lacking)}.")
    return captions


def _msrvtt_official(files: AnnotationFiles) -> list[Caption]:
    paths = files.all("train_val_videodatainfo.json", "test_videodatainfo.json")
    if len(paths) == 2 or not (joined := files.first("msrvtt_data.json", "videodatainfo*.json", "msr_vtt.json")):
        rows = [row.cells for path in paths for row in read_table(path, {"video_id": (), "split": ()})]
        return _split_up(_table_pairs(paths), {cells["video_id"]: split_name(cells["split"]) for cells in rows})
    # The joined files call every video "train"; the official splits are runs of video numbers.
    by_number = {f"video{n}": _SPLITS[bisect((6513, 7010), n)] for n in range(10_000)}
    pairs = _table_pairs([joined], "sentence") if joined.name.lower() != "msr_vtt.json" else _coco_pairs(joined)
    listed = _listed_splits(files, "msrvtt_{}.full.csv")
    return _split_up(pairs, listed or {video: by_number[video] for video, _ in pairs if video in by_number})


def _coco_pairs(path: Path) -> list[tuple[str, str]]:
    return [(row.cells["image_id"], row.cells["caption"]) for row in read_table(path, {"image_id": (), "caption": ()})]


def _msrvtt(files: AnnotationFiles) -> list[Caption]:
    if not (captions := _msrvtt_official(files)):
        raise files.lacks(
            "MSR-VTT's captions: train_val_videodatainfo.json and test_videodatainfo.json, or MSRVTT_data.json"
        )
    return captions


def _msrvtt_1ka(files: AnnotationFiles) -> list[Caption]:
    """The other 9,000 videos train, less the official validation videos, which validate."""
    if not (path := files.first("msrvtt_jsfusion_test.csv", "msrvtt_test_1k.json")):
        raise files.lacks("the 1k-A test list, MSRVTT_JSFUSION_test.csv")
    test = [Caption(video, text, "test") for video, text in _table_pairs([path], "sentence")]
    held = {caption.video for caption in test}
    rest = [
        c._replace(split="val" if c.split == "val" else "train") for c in _msrvtt_official(files) if c.video not in held
    ]
    return test + rest


def _msvd(files: AnnotationFiles, is_stored: IsStored) -> list[Caption]:
    pairs: Pairs
    if path := files.first("captions_msvd.json"):
        pairs = _table_pairs([path])
    elif path := files.first("video_corpus.csv", "msr video description corpus.csv"):
        rows = read_table(path, dict.fromkeys(("VideoID", "Start", "End", "Language", "Description"), ()))
        english = (row.cells for row in rows if row.cells["Language"] == "English")
        pairs = [(f"{cells['VideoID']}_{cells['Start']}_{cells['End']}", cells["Description"]) for cells in english]
    elif path := files.first("allvideodescriptions.txt"):
        pairs = keyed_lines(path)
    elif path := files.first("raw-captions.pkl"):
        pairs = [(video, " ".join(words)) for video, each in read_plain_pickle(path).items() for words in each]
    else:
        raise files.lacks(
            "MSVD's captions: video_corpus.csv, AllVideoDescriptions.txt, captions_msvd.json or raw-captions.pkl"
        )
    mapping = files.first("youtube_mapping.txt")
    numbered = dict(keyed_lines(mapping)) if mapping else {}
    by_number = {video: _SPLITS[bisect((1201, 1301), int(name[3:]))] for video, name in numbered.items()}
    if not (split_of := _listed_splits(files, "{}_list.txt") or by_number):
        raise files.lacks("MSVD's splits: train_list.txt, val_list.txt and test_list.txt, or youtube_mapping.txt")
    renamed = {video: name for video, name in numbered.items() if is_stored(name) and not is_stored(video)}
    return [caption._replace(video=renamed.get(caption.video, caption.video)) for caption in _split_up(pairs, split_of)]


def _tgif(files: AnnotationFiles) -> list[Caption]:
    """A GIF is named by its address's last part."""

    def stem(url: str) -> str:
        return without_video_suffix(url.rpartition("/")[2])

    if not (path := files.first("tgif-v1.0.tsv")):
        raise files.lacks("TGIF's captions, tgif-v1.0.tsv")
    if not (listed := _listed_splits(files, "{}.txt")):
        raise files.lacks("TGIF's splits: train.txt, val.txt and test.txt")
    pairs = list(keyed_lines(path))
    if "train" not in listed.values():
        listed = dict.fromkeys((url for url, _ in pairs), "train") | listed
    return [caption._replace(video=stem(caption.video)) for caption in _split_up(pairs, listed)]


def _vatex(files: AnnotationFiles) -> list[Caption]:
    if not (paths := files.all("vatex_training*.json", "vatex_validation*.json")):
        raise files.lacks("VATEX's captions: vatex_training_v1.0.json and vatex_validation_v1.0.json")
    if not (split_of := _listed_splits(files, "{}_list.txt")):
        raise files.lacks("the HGR split: train_list.txt, val_list.txt and test_list.txt")
    return _split_up(_table_pairs(paths, "enCap"), split_of)
