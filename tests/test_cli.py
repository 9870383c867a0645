import json
import subprocess
import sys

import pytest
from toy import COLOURS_FEATURE, colour_video

from reelseek import Data, TrainOptions
from reelseek.api.demo import QUERIES


@pytest.mark.slow
def test_the_json_contract(cli, folder, tmp_path):
    (folder / "empty.mp4").touch()
    [outcome] = cli("extract", folder, "--features", COLOURS_FEATURE, "--json", status=3).rows
    assert [outcome[key] for key in ("done", "skipped", "failed", "frames")] == [3, 0, 1, 12]
    (tmp_path / "q.txt").write_text("blue\nred\n")
    hits = cli("search", "--queries", "q.txt", "-k", 1, "--json").rows
    keys = ["query", "rank", "video_id", "score", "path", "start_seconds", "end_seconds"]
    assert [list(hit) for hit in hits] == [[*keys, "weak", "missing", "recorded", "words"]] * 2
    assert [(hit["query"], hit["video_id"]) for hit in hits] == [("blue", "b.mp4"), ("red", "a.mp4")]
    assert cli("search", "something", "blue", "-k", 1, "--json").rows[0]["query"] == "something blue"
    assert "empty.mp4  failed  the file is empty" in cli("info").stdout
    [verdict] = cli("verify", "b", colour_video(tmp_path / "v.mp4", "green", "red", "blue"), "--json").rows
    assert (verdict["same"], verdict["distance"] > verdict["threshold"], verdict["differences"][0]["kind"]) == (
        False,
        True,
        "extra",
    )


@pytest.mark.slow
def test_train_and_evaluate(cli, captioned):
    quick = "--captions", captioned, "--batch-size", 16, "--learning-rate", 3e-3
    [trained] = cli("train", *quick, "--head", "laff-ml", "--name", "m", "--epochs", 4, "--json").rows
    assert (trained["epochs"], trained["seconds_per_epoch"] > 0) == (4, True)
    # Steps this small leave a head as random as it began.
    cli("train", "--captions", captioned, "--head", "je", "--name", "n", "--epochs", 1, "--learning-rate", 1e-12)
    learnt, idle = cli("evaluate", "--captions", captioned, "--model", "m,n", "--json").rows
    for direction in ("text_to_video", "video_to_text"):
        assert {"r1", "r5", "r10", "median_rank", "map"} <= learnt[direction].keys()
    # Only a trained head can tell the six actions apart.
    assert idle["text_to_video"]["r1"] < 35 < 70 < learnt["text_to_video"]["r1"]
    assert (learnt["model"], learnt["kept_start"], idle["model"]) == ("m", False, "n")


@pytest.mark.slow
def test_a_table_has_its_baseline_on_the_same_videos_and_marks_an_idle_head(cli, videos, captioned, monkeypatch):
    captioned.write_text("\n".join(line.rpartition(",")[0] for line in captioned.read_text().splitlines()))
    monkeypatch.setattr("reelseek.fusion.objectives.BLENDS", (0.0,))
    videos.train(Data(captions=captioned), head="je", name="m", options=TrainOptions(epochs=1))
    shown = cli("evaluate", "--captions", captioned, "--model", "m").stdout
    assert all(part in shown for part in ("untrained: 12 videos", "m: 12 videos", "m (kept its untrained start)"))


@pytest.mark.slow
def test_compare_writes_to_a_new_folder(cli, captioned, tmp_path):
    (tmp_path / "comparison").mkdir()
    rows = cli("compare", "--captions", captioned, "--heads", "je,sea", "--seeds", 2, "--epochs", 1, "--json").rows
    assert [(row["method"], row["seeds"]) for row in rows if row["method"] != "adapter"] == [
        ("plain", 0),
        ("untrained", 0),
        ("je", 2),
        ("sea", 2),
    ]
    written = {path.name for path in (tmp_path / "comparison-2").iterdir()}
    assert {"table.csv", "table.tex", "qrels.txt", "plain.run", "je-seed0.run", "sea-seed1.run"} <= written


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["extract", "nowhere"], "No such file or folder: '{here}/nowhere'"),
        (["extract", "store"], "No videos in '{here}/store'"),
        (["extract", "videos", "--features", "clpi"], "Did you mean 'clip'?"),
        (["extract", "videos", "--fps", "0"], "--fps must be above 0"),
        (["search", " "], "The query is empty"),
        (["search", "a dog", "--store", "videos"], "is not a reelseek store"),
        (["search", "a dog", "--store", "nowhere"], "No store at"),
        (["search", "a dog", "--device", "cuda:99"], "Device 'cuda:99' was asked for"),
        (["export", "a.parquet", "--feature", "colors"], "Did you mean 'colours'?"),
        (["evaluate"], "Give one of --captions"),
    ],
)
def test_bad_input_is_one_line(cli, filled, tmp_path, arguments, message):
    done, message = cli(*arguments, status=1), message.format(here=tmp_path)
    assert (done.stdout, done.stderr.count("\n"), message in done.stderr) == ("", 1, True), done.stderr


def test_usage_errors_exit_with_2(cli):
    assert "give one of TEXT" in cli("search", status=2).stderr


def test_file_names_cannot_steer_the_terminal(cli, filled, folder):
    filled.extract(colour_video(folder / "\x1b[2J[red].mp4", "cyan"))
    assert "\\x1b[2J[red].mp4" in cli("search", "cyan", "-k", 1).stdout


def loaded_by(*arguments):
    script = (
        "import atexit, json, sys; atexit.register(lambda: print(json.dumps(list(sys.modules))))\n"
        "from reelseek.cli import main; main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True, check=True
    )
    return set(json.loads(done.stdout.splitlines()[-1]))


def test_quick_commands_load_no_torch(filled, folder):
    for arguments in (["--help"], ["info", "--store", filled.path], ["extract", folder, "--store", filled.path]):
        assert not {"torch", "pandas", "faiss"} & loaded_by(*arguments)


@pytest.mark.weights
def test_the_demo_finds_each_clip_and_a_cold_search_loads_only_the_text_side(cli, tmp_path):
    assert {hit["query"]: hit["video_id"] for hit in cli("demo", "--json").rows if hit["rank"] == 1} == QUERIES
    modules = loaded_by("search", "a cat", "--store", tmp_path / "reelseek-demo" / "store")
    assert not {"open_clip", "transformers", "timm", "huggingface_hub", "torchvision"} & modules
