import base64
import io
import itertools
import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.special import logsumexp
from toy import COLOURS, COLOURS_FEATURE, colour_video, word_vector

from reelseek import ReelseekError
from reelseek.server.app import create_app
from reelseek.verify.learned.lattice import Lattice
from reelseek.verify.learned.order import order_of
from reelseek.verify.learned.timing import Timing

SECONDS = 5


def take(steps, seed, looks=None):
    """Five seconds of each letter, in a room of its own. A space is five seconds of black."""
    random = np.random.default_rng(seed)
    seen = [(looks or {}).get(step, step) for step in steps]
    frames = np.repeat([word_vector(step, 64) for step in seen], SECONDS, 0) + 2 * word_vector("bench", 64)
    frames += random.normal(0, 0.05, 64) + random.normal(0, 0.04, frames.shape)
    frames[np.repeat([step == " " for step in steps], SECONDS)] = word_vector("black", 64)
    return frames


def marks(references):
    rows = [
        (f"r{n}", step, SECONDS * i, SECONDS * (i + 1))
        for n, own in enumerate(references)
        for i, step in enumerate(own)
    ]
    return pd.DataFrame(rows, columns=["video_id", "step", "start_seconds", "end_seconds"])


@pytest.fixture
def learn(videos, put):
    def learn(references, marked=None, looks=None):
        put("f", {f"r{n}": take(steps, n, looks) for n, steps in enumerate(references)})
        table = None if marked == 0 else marks(references[:marked])
        return videos.learn_procedure("p", [f"r{n}" for n in range(len(references))], steps=table)

    return learn


@pytest.fixture
def check(videos, put):
    def check(steps, looks=None):
        put("f", {"attempt": take(steps, 99, looks)}, overwrite=True)
        return videos.verify_attempts("attempt", procedure="p")[0]

    return check


def faults(verdict):
    return {step.step: step.status for step in verdict.steps if step.status != "done"}


def times(verdict):
    return [(step.step, step.start_seconds, step.end_seconds) for step in verdict.steps]


@pytest.mark.parametrize(("count", "marked"), [(3, 3), (3, 1), (1, 1)])
def test_each_step_gets_its_status_and_times(learn, check, count, marked):
    learn(["abcde"] * count, marked)
    right, lacking, moved = check("abcde"), check("abde"), check("acdeb")
    assert (right.verdict, right.same, right.differences, right.doubt) == ("same", True, [], None)
    assert times(right) == [(step, 5 * n, 5 * n + 5) for n, step in enumerate("abcde")]
    assert (lacking.verdict, faults(lacking), times(lacking)[2]) == ("different", {"c": "missing"}, ("c", None, None))
    assert [tuple(vars(each).values()) for each in lacking.differences] == [("missing", 10, 15, 10, 10)]
    assert (moved.verdict, faults(moved), times(moved)[1]) == ("different", {"b": "out_of_order"}, ("b", 20, 25))
    assert right.distance < right.threshold < min(lacking.distance, moved.distance)


@pytest.mark.parametrize("count", [1, 3])
def test_steps_are_discovered_and_numbered(learn, check, count):
    learnt = learn(["abcde"] * count, 0)
    assert [(step.step, step.start_seconds) for step in learnt.steps] == [(f"step {n + 1}", 5 * n) for n in range(5)]
    assert (check("abcde").verdict, faults(check("abce"))) == ("same", {"step 4": "missing"})


@pytest.mark.parametrize("marked", [3, 1])
def test_only_orderings_that_all_references_share_are_required(learn, check, marked):
    learnt = learn(["abcde", "acbde", "abcde"], marked)
    assert {step.step: step.any_order_with for step in learnt.steps if step.any_order_with} == {"b": ["c"], "c": ["b"]}
    assert check("acbde").verdict == "same"
    assert faults(check("abced")) == {"d": "out_of_order", "e": "out_of_order"}
    assert check("abdce").verdict == "different"


def test_a_new_order_among_steps_whose_order_varies_is_unsure(learn, check):
    learn(["abcde", "acbde", "abdce"])
    verdict = check("adbce")
    assert (verdict.verdict, faults(verdict)) == ("unsure", {"b": "unsure", "d": "unsure"})


def test_steps_may_repeat_or_be_optional(learn, check):
    learnt = learn(["abcbd", "abcbxd", "abcbd"])
    assert [(step.step, step.required) for step in learnt.steps] == [(step, step != "x") for step in "abcbxd"]
    for steps in ("abcbd", "abcbxd", "abcbda"):
        verdict = check(steps)
        assert (verdict.verdict, "".join(step.step for step in verdict.steps)) == ("same", steps)
    assert [step.status for step in check("abcd").steps] == ["done", "done", "done", "missing", "done"]


@pytest.mark.slow
def test_one_fault_among_forty_steps_and_many_among_few(learn, check):
    steps = [f"s{n}" for n in range(40)]
    learn([steps] * 3)
    assert (check(steps).verdict, faults(check(steps[:30] + steps[31:]))) == ("same", {"s30": "missing"})
    assert (check(steps[::-1]).verdict, check(steps[:2]).verdict) == ("different", "different")


@pytest.mark.slow
def test_what_belongs_to_no_step_is_listed_and_black_hides_rather_than_fails(learn, check):
    learn(["abcde"] * 3)
    for steps in ("ab  cde", "abxycde"):
        verdict = check(steps)
        assert (verdict.verdict, [tuple(vars(d).values()) for d in verdict.differences]) == (
            "same",
            [("extra", 10, 10, 10, 20)],
        )
    hidden, replaced = check("ab de"), check("abxde")
    assert (hidden.verdict, faults(hidden), "blank" in hidden.doubt.cause) == ("unsure", {"c": "unsure"}, True)
    assert (replaced.verdict, faults(replaced)) == ("different", {"c": "missing"})
    assert (check("  ").verdict, set(faults(check("  ")).values())) == ("unsure", {"unsure"})
    assert not any(check(steps).same for steps in ("vwxyz", "aaaaa"))


def test_a_recording_from_another_day_is_not_failed_until_a_reference_is_from_there(videos, put, learn):
    def on_another_day(steps, seed):
        return take(steps, seed) + 0.6 * word_vector("other light", 64)

    learn(["abcde"] * 3)
    put("f", {"lacking": on_another_day("abde", 7), "right": on_another_day("abcde", 8)})
    put("f", {"r3": on_another_day("abcde", 9)})
    lacking, right = videos.verify_attempts(["lacking", "right"], procedure="p")
    assert (right.verdict, lacking.verdict, faults(lacking)) == ("same", "unsure", {"c": "unsure"})
    assert "add a good take" in lacking.doubt.remedy
    videos.learn_procedure("p", ["r0", "r1", "r2", "r3"], steps=marks(["abcde"]), overwrite=True)
    assert faults(videos.verify_attempts("lacking", procedure="p")[0]) == {"c": "missing"}


def test_steps_that_look_alike_are_named_and_never_ticked_on_trust(learn, check):
    twins = {"c": "b"}
    learnt = learn(["abcde"] * 3, looks=twins)
    assert {step.step: step.looks_like for step in learnt.steps if step.looks_like} == {"b": ["c"], "c": ["b"]}
    assert not check("abde", twins).same


def test_blurred_pictures_can_fail_an_attempt_but_blame_no_step(learn, check, monkeypatch):
    learn(["abcde"] * 3)
    monkeypatch.setattr("reelseek.verify.learned.statuses._BLURRED_FROM", 0)
    verdict = check("abde")
    assert (verdict.verdict, faults(verdict), verdict.differences) == ("different", {"c": "unsure"}, [])
    assert verdict.summary.endswith("unsure: c; the pictures do not tell which step is at fault")


def test_lengths_alone_pass_nothing(learn, check):
    invisible = dict.fromkeys("bcd", "a")
    learn(["abcdbcd"] * 3, looks=invisible)
    verdict = check("aaaaaaa")
    assert (verdict.verdict, verdict.summary) == ("unsure", "Unsure: no step could be judged")


@settings(max_examples=6)
@given(st.permutations(range(3)), st.integers(0, 99))
def test_the_lattice_sums_over_every_way_of_cutting(sequence, seed):
    evidence = np.random.default_rng(seed).normal(size=(7, 4))
    lattice = Lattice(evidence, Timing(np.log(7), np.log([1.0, 2, 3]), 0.5, 0.0, 1e-12))
    edits = lattice.edits(sequence)

    def by_hand(steps):
        ways = ([0, *cuts, 7] for cuts in itertools.combinations(range(1, 7), len(steps) - 1))
        parts = [list(zip(steps, edges, edges[1:], strict=False)) for edges in ways]
        return logsumexp([sum(np.log(lattice._step(step)[i, j]) for step, i, j in each) for each in parts])

    assert edits.unchanged == pytest.approx(by_hand(sequence))
    for i, j in itertools.permutations(range(3), 2):
        rest = sequence[:i] + sequence[i + 1 :]
        assert edits.dropped[i] == pytest.approx(by_hand(rest))
        assert edits.moved[i, j] == pytest.approx(by_hand([*rest[:j], sequence[i], *rest[j:]]))
        assert edits.added[i, j] == pytest.approx(by_hand([*sequence[:j], i, *sequence[j:]]))


@given(st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=7), min_size=1, max_size=4))
def test_every_reference_keeps_the_order_learnt_from_it(sequences):
    order = order_of(sequences)
    for number, sequence in enumerate(sequences):
        slots = order.slots_of(number)
        assert order.steps[slots].tolist() == sequence
        assert not np.tril(order.precedes[np.ix_(slots, slots)]).any()


def test_a_steps_table_as_people_save_it(videos, put, tmp_path):
    put("f", {"day2/r0": take("abc", 0), "r1": take("abc", 1), "r0": take("cba", 2)})
    rows = ["Marks", "Video;Step;Start;End", "r0;Other;0;5", "r1;Wet;0:00;0:05", "r1;Soap;5;10,0", "", "r1;Dry;10;15"]
    (tmp_path / "s.csv").write_text("\n".join([*rows, "r1;Skipped;;", "elsewhere;Wet;0;1"]), "utf-8-sig")
    learnt = videos.learn_procedure("p", ["day2/r0", "r1"], steps=tmp_path / "s.csv")
    assert ([step.step for step in learnt.steps], learnt.marked_references) == (["Wet", "Soap", "Dry"], 1)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("r0,a,5,2", "line 2: 'a' must end after it starts"),
        ("r0,a,0,5\nr0,b,300,400", "line 3: 'b' starts at 300 s, but 'r0' lasts 15 s"),
        ("r0,a,0,", "both its start and its end"),
        ("r0,,0,5", "has no name"),
        ("other,a,0,5", "marks no step on any of the references: r0, r1"),
        ("r0,a,0,5\nr0,b,5,9\nr1,x,0,5\nr1,y,5,9", "fewer than two steps in common"),
    ],
)
def test_bad_marks_are_refused_with_their_line(videos, put, tmp_path, rows, words):
    put("f", {"r0": take("abc", 0), "r1": take("abc", 1)})
    (tmp_path / "s.csv").write_text(f"video_id,step,start_seconds,end_seconds\n{rows}")
    with pytest.raises(ReelseekError, match=words):
        videos.learn_procedure("p", ["r0", "r1"], steps=tmp_path / "s.csv")
    assert videos.procedures() == []


def test_a_procedure_is_kept_whole_and_outlives_its_references(videos, learn, check):
    learnt = learn(["abc"] * 3)
    with pytest.raises(ReelseekError, match="already has a procedure 'p'"):
        videos.learn_procedure("p", ["r0", "r1"])
    assert videos.learn_procedure("p", ["r0", "r1", "r0", "r2"], steps=marks(["abc"] * 3), overwrite=True) == learnt
    videos.remove("r0", "r1", "r2")
    assert (videos.procedures(), check("abc").same) == ([learnt], True)
    file = videos.path / "procedures/p.safetensors"
    file.write_bytes(file.read_bytes()[:-1] + b"\x55")
    with pytest.raises(ReelseekError, match="is damaged"):
        check("abc")


STEPS = ("red", "green", "blue", "yellow")


@pytest.fixture
def filmed(videos, tmp_path):
    """Three takes under a sparse feature and a dense one, and a table that marks the first."""
    for number in range(3):
        colour_video(tmp_path / f"takes/{number}.mp4", *((colour, 3 + number) for colour in STEPS))
    videos.extract(tmp_path / "takes", features="a=python:toy:Colours", frames=2)
    videos.extract(tmp_path / "takes", features=COLOURS_FEATURE)
    rows = [f"0.mp4,<b>{colour}</b>,{3 * n},{3 * n + 3}" for n, colour in enumerate(STEPS)]
    (tmp_path / "steps.csv").write_text("\n".join(["video_id,step,start_seconds,end_seconds", *rows]))
    return colour_video(tmp_path / "attempt.mp4", ("red", 4), ("blue", 4), ("yellow", 4))


def colour_of(address):
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2])))).mean((0, 1))
    return min(COLOURS, key=lambda name: np.abs(pixels - COLOURS[name]).sum())


@pytest.mark.slow
def test_the_commands_and_the_report(cli, filmed, tmp_path):
    learnt = cli("procedure", "p", "takes", "--steps", "steps.csv").stdout
    assert "on colours: 4 steps, marked on 1" in learnt
    assert cli("procedure").stdout == learnt
    assert "Did you mean 'p'" in cli("procedure", "pp", status=1).stderr
    wrong, right = cli("verify", filmed, "1.mp4", "--procedure", "p", "--report", "r.html", "--json").rows
    assert (wrong["verdict"], right["verdict"], right["b"]) == ("different", "same", "1.mp4")
    assert [step["status"] for step in wrong["steps"]] == ["done", "missing", "done", "done"]
    page = (tmp_path / "r.html").read_text()
    shown = [colour_of(address) for address in re.findall(r'src="([^"]*)"', page)]
    assert shown[:7] == ["red", "red", "green", "blue", "blue", "yellow", "yellow"]
    assert ("<b>" in page, "&lt;b&gt;green" in page, "http" in re.sub(r'src="[^"]*"|http-equiv', "", page)) == (
        False,
        True,
        False,
    )
    assert "already exists" in cli("verify", "1.mp4", "--procedure", "p", "--report", "r.html", status=1).stderr


def test_stored_videos_are_learnt_and_verified_without_torch(videos, put):
    put("f", {f"r{n}": take("abc", n) for n in range(3)})
    script = (
        f"import sys, reelseek, reelseek.server.verify_routes; v = reelseek.Collection({str(videos.path)!r});"
        "v.learn_procedure('p', ['r0', 'r1']);"
        "print(v.verify_attempts('r2', procedure='p')[0].same, v.verify('r0', 'r1').same, 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["True", "True", "False"]


def test_over_http(videos, filmed, tmp_path):
    videos.learn_procedure("p", tmp_path / "takes")
    client, upload = (
        TestClient(create_app(videos), base_url="http://localhost"),
        {"b": ("mine.mp4", filmed.read_bytes())},
    )
    [listed] = client.get("/api/procedures").json()["procedures"]
    assert (listed["name"], listed["references"], len(listed["steps"])) == ("p", ["0.mp4", "1.mp4", "2.mp4"], 4)
    assert client.get("/api/verify?procedure=p&b=1&model=").json()["verdict"] == "same"
    marked = [
        {"reference": 1, "step": c, "start_seconds": 3 * n, "end_seconds": 3 * n + 3} for n, c in enumerate(STEPS)
    ]
    files = {**upload, "a": ("first.mp4", (tmp_path / "takes/0.mp4").read_bytes())}
    answer = client.post(
        "/api/verify?reference=2&pictures=true", files=files, data={"steps": json.dumps(marked)}
    ).json()
    assert answer["verdict"] == "different", answer["distance"]
    [lacking] = answer["differences"]
    assert (answer["b"], answer["a"]) == ("mine.mp4", ["2.mp4", "first.mp4"][answer["a_index"]])
    assert (lacking["step"], colour_of(lacking["a_picture"]), lacking["b_picture"]) == ("green", "green", None)
    assert colour_of(answer["steps"][2]["b_picture"]) == "blue"
    report = client.post("/api/verify?reference=0&report=true", files=upload)
    assert (report.headers["content-type"][:9], report.text.count("<img")) == ("text/html", 7)
    for query, sent, expected in (
        ("reference=", {}, (400, "a", None)),
        ("reference=0&reference=nowhere", {}, (404, "a", 1)),
        ("reference=0&attempt=1", {}, (400, "b", None)),
        ("procedure=q", {}, (400, "procedure", None)),
        ("reference=0&model=m", {}, (400, "model", None)),
        ("reference=0", {"steps": "[{"}, (400, "steps", None)),
        ("reference=0", {"steps": json.dumps(marked)}, (400, "steps", 1)),
    ):
        refused = client.post(f"/api/verify?{query}", files=upload, data=sent)
        assert (refused.status_code, refused.json()["field"], refused.json()["index"]) == expected
    blank = client.post("/api/verify?reference=0", files={**upload, "a": ("", b"")})
    assert blank.json()["verdict"] == "different"
