import csv
from dataclasses import replace

import numpy as np
import pytest
import pytrec_eval

from reelseek import Data, ReelseekError, TrainOptions
from reelseek.core.metrics import paired_p_values
from reelseek.evaluate.comparison_tables import Compared, as_latex
from reelseek.fusion import objectives

QUICK = TrainOptions(epochs=3, batch_size=16, learning_rate=3e-3)


def drop_splits(captions):
    captions.write_text("\n".join(line.rpartition(",")[0] for line in captions.read_text().splitlines()))


def test_the_paired_test_counts_videos_and_not_captions():
    # Ahead on all of six videos: 2 of the 64 ways to swap them give such a gap, however many captions each has.
    for captions in (1, 20):
        assert paired_p_values(np.array([[captions] * 6, [0] * 6]))[0, 1] == pytest.approx(2 / 64, abs=0.003)
    # Holm: the least of three values is tripled, and equal rows cannot be told apart.
    three = paired_p_values(np.array([[1] * 6, [0] * 6, [0] * 6]))
    assert [three[0, 1], three[2, 0], three[1, 2]] == pytest.approx([6 / 64, 6 / 64, 1], abs=0.008)


def test_the_best_of_equal_methods_is_seldom_called_better():
    random = np.random.default_rng(0)
    tables = (paired_p_values(random.binomial(20, random.random(60), (6, 60)), 1000) for _ in range(100))
    assert sum(table.min() < 0.05 for table in tables) <= 9


def test_rows_agree_with_train_evaluate_and_trec_eval(videos, captioned, tmp_path):
    data, out = Data(captions=captioned), tmp_path / "out"
    videos.train(data, head="je", name="je", options=replace(QUICK, seed=1))
    before = {path: path.read_bytes() for path in videos.path.glob("models/*/*")}
    rows = {row.method: row for row in videos.compare(data, heads="je", seeds=2, options=QUICK, folder=out)}
    assert {path: path.read_bytes() for path in videos.path.glob("models/*/*")} == before

    head = rows["je"]
    reports = [videos.evaluate(data, **choice) for choice in ({"plain": True}, {}, {"model": "je"})]
    expected = [report.text_to_video.r1 for report in reports]
    assert [rows["plain"].r1, rows["untrained"].r1, head.r1_by_seed[1]] == pytest.approx(expected)
    assert [head.r1, head.r1_sd] == pytest.approx([np.mean(head.r1_by_seed), np.std(head.r1_by_seed, ddof=1)])
    assert (head.best, head.p, head.kept_start, rows["untrained"].p < 0.01) == (True, None, 0, True)

    with (out / "qrels.txt").open() as qrels, (out / "je-seed1.run").open() as run:
        found = pytrec_eval.RelevanceEvaluator(pytrec_eval.parse_qrel(qrels), {"success"}).evaluate(
            pytrec_eval.parse_run(run)
        )
    assert 100 * np.mean([each["success_1"] for each in found.values()]) == pytest.approx(head.r1_by_seed[1])
    table = list(csv.DictReader((out / "table.csv").read_text("utf-8-sig").splitlines()))
    assert {row["method"]: float(row["r1"]) for row in table} == {name: row.r1 for name, row in rows.items()}
    assert rf"je & {head.r1:.1f} $\pm$ {head.r1_sd:.1f} & " in (out / "table.tex").read_text()
    with pytest.raises(ReelseekError, match=r"table\.csv' already exists"):
        videos.compare(data, heads="je", folder=out)


def test_without_splits_all_rows_rank_the_held_out_videos(videos, captioned):
    drop_splits(captioned)
    data, once = Data(captions=captioned), replace(QUICK, epochs=1)
    rows = videos.compare(data, heads=["je"], seeds=1, options=once)
    videos.train(data, head="je", name="m", options=once)
    baseline = videos.evaluate(data, beside="m")
    assert ({row.videos for row in rows}, baseline.videos, videos.evaluate(data).videos) == ({12}, 12, 120)
    assert (rows[1].r1, rows[-1].r1_sd) == (baseline.text_to_video.r1, None)


def test_a_head_that_learnt_nothing_is_marked(videos, captioned, monkeypatch, tmp_path):
    monkeypatch.setattr(objectives, "BLENDS", (0.0,))
    data, once = Data(captions=captioned), replace(QUICK, epochs=1)
    *_, start, head = videos.compare(data, heads="je", seeds=1, options=once, folder=tmp_path / "out")
    assert (head.kept_start, head.best, head.r1) == (1, False, start.r1)
    assert "kept its untrained start in 1 of 1" in (tmp_path / "out/table.tex").read_text()
    videos.train(data, head="je", name="m", options=once)
    assert (videos.evaluate(data, model="m").kept_start, videos.evaluate(data).kept_start) == (True, False)


def test_latex_is_escaped():
    figures = {name + ending: 1.0 for name in ("r1", "r5", "r10", "map") for ending in ("", "_sd")}
    counts = {"seeds": 2, "kept_start": 0, "r1_by_seed": [], "videos": 2, "queries": 2}
    latex = as_latex([Compared(method=r"a&b\c%", best=False, p=1e-5, **figures, **counts)], ["my_clip"])
    assert all(part in latex for part in (r"a\&b\textbackslash{}c\% & ", r"on my\_clip.", r"& $<$0.001 \\"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"heads": "laff,lafff"}, "Did you mean 'laff'"),
        ({"heads": ""}, "Name the heads"),
        ({"heads": "laff", "seeds": 0}, "--seeds must be at least 1"),
        ({"heads": "laff", "split": "tset"}, "Did you mean 'test'"),
    ],
)
def test_bad_requests_are_refused_before_training(videos, captioned, options, message):
    with pytest.raises(ReelseekError, match=message):
        videos.compare(Data(captions=captioned), **options)


def test_too_few_videos_for_a_test_split_is_said_so(videos, captioned):
    captioned.write_text("\n".join(["video_id,caption", *(f"v{number},a thing" for number in range(11))]))
    with pytest.raises(ReelseekError, match="Too few videos"):
        videos.compare(Data(captions=captioned), heads="laff")
