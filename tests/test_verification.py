import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from toy import COLOURS_FEATURE, colour_video, word_vector

from reelseek import Collection, Data, ReelseekError, TrainOptions
from reelseek.core.files import digest, write_json
from reelseek.verify import alignment
from reelseek.verify.alignment_gradients import batch_distances
from reelseek.verify.clips import augment
from reelseek.verify.encoded import clip_rows
from reelseek.verify.networks import Network, NetworkConfig, sequence_alignment_loss, shift_in_time
from reelseek.verify.procedures import Labelled, read_procedures


def recording(steps, seed=0, lengths=(4, 9)):
    """Frames of one person doing the steps, each a letter, at their own pace."""
    random = np.random.default_rng(seed)
    counts = random.integers(*lengths, len(steps)) if isinstance(lengths, tuple) else lengths
    frames = np.repeat([word_vector(step, 64) for step in steps], counts, 0)
    return frames + random.normal(0, 0.04, 64) + random.normal(0, 0.03, frames.shape)


def spans(difference):
    return tuple(vars(difference).values())


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("abde", [("missing", 10, 15, 6, 6)]),
        ("bcde", [("missing", 0, 5, 0, 0)]),
        ("abxcde", [("extra", 10, 10, 6, 9)]),
        ("acdeb", [("out_of_order", 5, 10, 12, 15)]),
    ],
)
def test_differences_have_their_kind_and_times(videos, put, steps, expected):
    put("f", {"reference": recording("abcde", 1, 5), "attempt": recording(steps, 2, 3)})
    verdict = videos.verify("reference", "attempt")
    assert (verdict.same, list(map(spans, verdict.differences))) == (False, expected)


def test_speed_length_and_a_still_lead_in_are_not_differences(videos, put):
    title_card = np.tile(word_vector("title", 64), (40, 1))
    attempts = {"slow": recording("abcde", 2, [3, 60, 4, 25, 9]), "waits": np.r_[title_card, recording("abcde", 3)]}
    put(
        "f",
        {
            "reference": recording("abcde"),
            "unrelated": recording("vwxyz", 4),
            "scene": recording("q", 5),
            "other scene": recording("r", 6),
            **attempts,
        },
    )
    verdicts = videos.rank_attempts("reference", ["unrelated", "slow", "waits"])
    assert [(verdict.verdict, verdict.differences) for verdict in verdicts] == [("same", [])] * 2 + [("unsure", [])]
    assert "too unlike" in verdicts[-1].doubt.cause
    assert verdicts[-1].b == "unrelated"
    assert (videos.verify("scene", "scene").same, videos.verify("scene", "other scene").same) == (True, False)


@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 99))
def test_the_alignment_is_the_cheapest_that_keeps_order(rows, columns, seed):
    costs = np.random.default_rng(seed).random((rows, columns))
    paths = itertools.combinations_with_replacement(range(columns), rows)
    path = alignment.cheapest_path(costs)
    assert (np.diff(path) >= 0).all()
    assert costs[range(rows), path].sum() == pytest.approx(min(costs[range(rows), each].sum() for each in paths))


def test_a_distance_is_symmetric_and_does_not_depend_on_its_batch(videos, put):
    put("f", {str(n): recording("abcdefg"[: 2 + n], n) for n in range(6)})
    pairs = list(itertools.permutations("012345", 2))
    together = {(v.a, v.b): v.distance for v in videos.verify_pairs(pairs)}
    for a, b in pairs[::5]:
        assert together[a, b] == pytest.approx(together[b, a], abs=1e-5) == videos.verify(a, b).distance


@pytest.mark.parametrize("count", [5, 40])
@pytest.mark.parametrize("likeness", [0, 3])
def test_length_does_not_dilute_a_fault_in_the_references_own_frames(videos, put, count, likeness):
    steps = np.split(recording([f"s{n}" for n in range(count)], 0, 4) + likeness * word_vector("bench", 64), count)
    dropped, swapped = steps[:2] + steps[3:], [*steps[:2], steps[3], steps[2], *steps[4:]]
    put("f", {"a": np.concatenate(steps), "dropped": np.concatenate(dropped), "swapped": np.concatenate(swapped)})
    lacking, moved = videos.verify_pairs([("a", "dropped"), ("a", "swapped")])
    assert (lacking.verdict, list(map(spans, lacking.differences))) == ("different", [("missing", 8, 12, 8, 8)])
    assert (moved.verdict, {each.kind for each in moved.differences}) == ("different", {"out_of_order"})
    assert [step.status for step in lacking.steps] == ["done"] * 2 + ["missing"] + ["done"] * (count - 3)


def test_what_cannot_be_judged_is_unsure_and_says_why(filled, folder, tmp_path):
    reference = colour_video(tmp_path / "reference.mp4", "red", "green", "blue")
    (tmp_path / "cut.mp4").write_bytes(reference.read_bytes()[:-150])
    colour_video(folder / "b.mp4", "red", "green", "blue")
    for attempt, cause in (
        (colour_video(tmp_path / "black.mp4", ("black", 10)), "one unchanging picture"),
        (colour_video(tmp_path / "short.mp4", ("red", 0.4)), "a single frame"),
        (tmp_path / "cut.mp4", "Only part of"),
        ("b.mp4", "has changed since it was extracted"),
    ):
        verdict = filled.verify(reference, attempt)
        assert (verdict.verdict, verdict.same, verdict.differences) == ("unsure", False, [])
        assert cause in verdict.doubt.cause and verdict.doubt.remedy
    assert filled.verify(reference, folder / "b.mp4").verdict == "same"


def test_a_name_never_means_a_namesake(videos, tmp_path):
    for name in ("ref.mp4", "2023/attempt.mp4", "b.mp4"):
        colour_video(tmp_path / "in" / name, "red", "green")
    (tmp_path / "in/attempt.mp4").write_bytes(b"broken")
    videos.extract(tmp_path / "in", features=COLOURS_FEATURE)
    for name, words in (("attempt.mp4", "could not be read"), ("b.mov", "not in the store")):
        with pytest.raises(ReelseekError, match=words):
            videos.verify("ref.mp4", name)


def test_a_threshold_of_the_first_release_keeps_its_own_distance(videos, put):
    put("f", {"a": recording("abcde"), "b": recording("abdce", 1)})
    by_steps = videos.verify("a", "b").distance
    write_json(videos.store.threshold_file(digest("f")), {"value": 5.0, "fitted_on": "old pairs"})
    verdict = videos.verify("a", "b")
    assert (verdict.same, verdict.threshold_fitted_on) == (True, "old pairs")
    assert 0 < verdict.distance < by_steps


def test_files_are_extracted_aside_and_drawn(filled, tmp_path):
    a, b = (
        colour_video(tmp_path / "x.mp4", "red", "green", "blue", "cyan"),
        colour_video(tmp_path / "y.mp4", "red", ("blue", 5), "cyan"),
    )
    assert list(map(spans, filled.verify(a, b, picture=tmp_path / "p.png").differences)) == [("missing", 2, 4, 2, 2)]
    assert (np.asarray(Image.open(tmp_path / "p.png").convert("RGB")) == (0xD9, 0x45, 0x3A)).all(-1).any()
    assert filled.info().videos == 3


def test_refitting_the_threshold(videos, put, tmp_path):
    put("f", {"a": recording("abcde"), "b": recording("abdce", 1), "c": recording("edcba", 2)})
    assert not videos.verify("a", "b").same
    (tmp_path / "pairs.csv").write_text("First;Second;Same\na;b;YES\n\na;c;no\n")
    threshold = videos.fit_threshold(tmp_path / "pairs.csv")
    verdict = Collection(videos.path).verify("a", "b")
    assert (verdict.same, verdict.threshold) == (True, threshold.value)
    assert "2 pairs from pairs.csv" in verdict.threshold_fitted_on


def test_finding_the_videos_that_follow_a_procedure(videos, put):
    orders = ["".join(order) for order in itertools.permutations("abcde")]
    put("f", {f"{order}-{take}": recording(order, 3 * n + take) for n, order in enumerate(orders) for take in range(3)})
    assert sorted(verdict.b for verdict in videos.rank_attempts("badce-0", k=2)) == ["badce-1", "badce-2"]


@pytest.fixture
def procedures(put, tmp_path):
    (folder := tmp_path / "set").mkdir()
    bank, arrays = {}, {}
    for split, tasks in (("train", ["abcd", "efgh", "aceg"]), ("val", ["bdfh"]), ("test", ["adeh"])):
        lines = []
        for task in tasks:
            for number, steps in zip(
                ("1", "10", "2"), (task, task[1] + task[0] + task[2:], task[:2] + task[3]), strict=True
            ):
                bank[f"{task}.{number}"] = list(steps)
                arrays |= {f"{steps}-{task}{take}": recording(steps, len(arrays) + take) for take in range(4)}
                lines += [f"{steps}-{task}{take} {task}.{number}" for take in range(4)]
        (folder / f"{split}_split.txt").write_text("\n".join(lines))
    (folder / "label_bank.json").write_text(json.dumps(bank))
    put("f", arrays)
    return Data(procedures=folder)


def test_evaluation_and_its_plots(videos, procedures, tmp_path):
    report = videos.evaluate_procedures(procedures, plots=tmp_path / "plots")
    assert (report.pairs, report.auc, report.auc_alter_order, report.auc_alter_number) == (66, 100, 100, 100)
    told = {each.kind: (each.pairs, each.passes, each.different) for each in report.outcomes}
    assert told == {"right": (18, 100, 0), "missing": (16, 0, 100), "out_of_order": (16, 0, 100), "other": (16, 0, 100)}
    by_length = {each.kind: each.length_passes for each in report.outcomes}
    assert (by_length["right"], by_length["out_of_order"] > 80, 50 < report.length_auc < 90) == (100, True, True)
    assert report.wdr > report.wdr_literal > 1
    assert videos.evaluate_procedures(procedures, plain=True).auc < 100
    assert sorted(path.name for path in (tmp_path / "plots").iterdir()) == ["edit-distance.png", "pca.png", "roc.png"]


def losses_of(videos, model):
    return np.genfromtxt(videos.path / "models" / model / "curves.csv", delimiter=",", skip_header=2)[:, 1]


@pytest.mark.parametrize(("head", "without"), [("cat", ["encoder"]), ("tsn", []), ("trn", []), ("tsm", [])])
def test_the_papers_recipe_lowers_the_loss(videos, procedures, head, without):
    videos.train(
        procedures,
        head=head,
        name="m",
        options=TrainOptions(recipe="paper", epochs=4, without=without, learning_rate=1e-3),
    )
    losses = losses_of(videos, "m")
    assert losses[-1] < losses[0] - 0.2
    assert videos.evaluate_procedures(procedures, model="m").auc > 55


def test_training_sharpens_the_same_distance_that_verification_measures():
    recordings = [recording(steps, seed) for seed, steps in enumerate(["abcde", "abdce", "ab", "vwxyz"])]
    firsts, seconds = zip(*itertools.combinations(recordings, 2), strict=True)

    def prepared(rows):
        return alignment.sequenced(alignment.Rows(rows, np.arange(len(rows)), np.arange(len(rows)) + 1))

    measured = [alignment.align(prepared(a), prepared(b)).distance for a, b in zip(firsts, seconds, strict=True)]
    trained_on = batch_distances(list(map(torch.tensor, firsts)), list(map(torch.tensor, seconds)))
    assert trained_on.tolist() == pytest.approx(measured, abs=1e-3)


def test_the_default_cat_keeps_its_threshold_and_explains(videos, procedures):
    report = videos.train(procedures, head="cat", name="m", options=TrainOptions(epochs=1))
    assert videos.evaluate_procedures(procedures, model="m", split="val").auc == pytest.approx(report.validation)
    assert videos.evaluate_procedures(procedures, model="m", split="val").accuracy == 100
    verdict = videos.verify("adeh-adeh0", "adh-adeh1", model="m")
    assert ([each.kind for each in verdict.differences], verdict.threshold_fitted_on) == (
        ["missing"],
        "the model's 66 validation pairs",
    )
    with pytest.raises(ReelseekError, match="is for verification, not search"):
        videos.search("a dog", model="m")


@pytest.fixture
def filmed(videos, tmp_path):
    rows = ["Video,Procedure"]
    for order in list(itertools.permutations(["red", "green", "blue"]))[:4]:
        for take in (1, 2):
            colour_video(tmp_path / "in" / f"{'-'.join(order)}{take}.mp4", *((colour, take) for colour in order))
            rows.append(f"{'-'.join(order)}{take},{'-'.join(order)}")
    (tmp_path / "table.csv").write_text("\n".join(rows))
    videos.extract(tmp_path / "in", features=COLOURS_FEATURE)
    return tmp_path / "table.csv"


@pytest.mark.slow
def test_end_to_end_cat_under_torchrun(videos, filmed, torchrun, tmp_path):
    options = "--end-to-end", "--backbone=resnet10t@random", "--size=32x32", "--epochs=1", "--without=encoder"
    assert torchrun("train", "--procedures", filmed, "--name=m", *options)["epochs"] == 1
    attempt = colour_video(tmp_path / "new.mp4", "red", "green", "blue")
    ranked = videos.rank_attempts(attempt, ["green-red-blue1", "red-green-blue2"], model="m")
    assert [verdict.b for verdict in ranked] == ["red-green-blue2.mp4", "green-red-blue1.mp4"]


@pytest.mark.parametrize(
    ("kind", "backbone"), [("swin", "swin3d_t"), ("tsm", "resnet10t"), ("trn", "resnet10t"), ("tsn", "resnet10t")]
)
def test_only_tsn_is_blind_to_order(kind, backbone):
    torch.manual_seed(0)
    network, clip = (
        Network(NetworkConfig(kind, 2, backbone=backbone, size=(32, 32))).eval(),
        torch.rand(1, 16, 3, 32, 32),
    )
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.ones_(layer.weight)
    assert torch.allclose(network(clip)[0], network(clip.flip(1))[0], atol=1e-5) == (kind == "tsn")


def test_cat_has_the_published_number_of_parameters():
    with torch.device("meta"):
        network = Network(NetworkConfig("cat", 45, backbone="resnet50"))
    assert sum(parameter.numel() for parameter in network.parameters()) == 73_652_205


def test_the_alignment_loss_has_its_known_bounds():
    assert float(sequence_alignment_loss(torch.ones(1, 16, 4), torch.ones(1, 16, 4))) == pytest.approx(15)
    assert float(sequence_alignment_loss(torch.eye(16)[None], torch.eye(16)[None])) == pytest.approx(
        16 * 15 / (np.e + 15)
    )


def test_clips_reach_every_frame_and_do_not_flicker():
    for length in (1, 5, 17, 100):
        assert set(np.concatenate([clip_rows(length, offset) for offset in np.linspace(0, 0.999, 20)])) == set(
            range(length)
        )
    still = torch.rand(3, 18, 32).expand(16, -1, -1, -1)
    clips = [augment(still) for _ in range(20)]
    assert all(torch.allclose(clip, clip[:1], atol=1e-5) for clip in clips)
    assert not all(torch.equal(clip, still) for clip in clips)
    assert shift_in_time(torch.arange(16.0)[:, None].expand(-1, 8))[5].tolist() == [6, 4, 5, 5, 5, 5, 5, 5]


def test_svips_irregular_lists(tmp_path):
    (tmp_path / "test_split.txt").write_text("._ann.MP4 1.1\r\nann.MP4 1.1\r\nann.MP4 1.10\r\n-bo_b.mp4 1.1\r\n")
    (tmp_path / "test_pairs.txt").write_text("1.1/ann 1.1 1.10/ann 1.10\n\n1.1/ann\t1.1\t1.1/-bo_b\t1.1\n")
    read = read_procedures(tmp_path)
    assert read.videos["test"] == [Labelled("ann", "1.1"), Labelled("ann", "1.10"), Labelled("-bo_b", "1.1")]
    assert [pair.same for pair in read.pairs["test"]] == [False, True]


def test_labels_that_differ_only_in_case_are_one_procedure(tmp_path):
    (tmp_path / "table.csv").write_text("video_id,procedure\na,Tea\nb,tea\nc,coffee")
    assert [video.label for video in read_procedures(tmp_path / "table.csv").videos["test"]] == ["Tea", "Tea", "coffee"]


def test_a_folder_of_attempts_and_a_list_beside_its_files(filled, tmp_path, caplog):
    reference = colour_video(tmp_path / "line/reference.mp4", "red", "green", "blue")
    for name, steps in {"right": ["red", "green", "blue"], "wrong": ["red", "blue", "green"]}.items():
        colour_video(tmp_path / f"line/takes/{name}.mp4", *steps)
    ranked = filled.rank_attempts(reference, [tmp_path / "line"])
    assert [(Path(verdict.b).stem, verdict.same) for verdict in ranked] == [("right", True), ("wrong", False)]
    rows = ["first,second,same", "reference.mp4,takes\\right.mp4,yes", "reference.mp4,takes/wrong.mp4,no"]
    (tmp_path / "line/pairs.csv").write_text("\n".join(rows))
    halfway = (ranked[0].distance + ranked[1].distance) / 2
    assert filled.fit_threshold(tmp_path / "line/pairs.csv").value == pytest.approx(halfway, abs=1e-5)
    (tmp_path / "cut.mp4").write_bytes(reference.read_bytes()[:-150])
    filled.verify(reference, tmp_path / "cut.mp4")
    assert "Only part of" in caplog.text
