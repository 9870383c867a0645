"""procedure and verify."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from reelseek.cli.options import Device, Json, K, Model, OneFeature, PrecisionOption, StoreOption, collection, counted
from reelseek.core.console import clock, say, say_json, say_result, say_table, warn
from reelseek.core.errors import abridge, unknown
from reelseek.verify.verdict import Verdict, stretch

if TYPE_CHECKING:
    from reelseek.verify.learned.procedure import ProcedureSummary


def _say_each(results: Sequence[Any], say_one: Callable[[Any], None], as_json: bool) -> None:
    for number, result in enumerate(results):
        if as_json:
            say_json(result)
            continue
        if number:
            say()
        say_one(result)


def _say_procedure(learnt: "ProcedureSummary") -> None:
    source = f"marked on {learnt.marked_references}" if learnt.marked_references else "discovered"
    references = counted(len(learnt.references), "reference")
    say(f"Learnt '{learnt.name}' from {references}, on {learnt.feature}: {len(learnt.steps)} steps, {source}.")
    rows = []
    for step in learnt.steps:
        notes = [] if step.required else ["optional"]
        if step.any_order_with:
            notes.append(f"before or after {abridge(step.any_order_with, 3)}")
        if step.looks_like:
            notes.append(f"cannot be told from {', '.join(name or 'a pause' for name in step.looks_like)}")
        shown = stretch(step.start_seconds, step.end_seconds)
        rows.append({"step": step.step, "usual length": clock(step.seconds), "seen at": shown, "": "; ".join(notes)})
    say_table(rows, "  ")
    say(f"Times are in {learnt.typical}.")
    if not learnt.distances:
        say("One reference cannot show how much good takes differ. Three or more give surer verdicts.")
        return
    odd = [name for name, far in zip(learnt.references, learnt.distances, strict=True) if far > learnt.threshold]
    passing = f"{len(learnt.references) - len(odd)} of {references} pass"
    say(f"Judged by the others, {passing}, and {learnt.frames_right:.0f}% of single frames show their step.")
    if not learnt.marked_references:
        say("Marking the steps on one reference, with --steps, gives them names and surer verdicts.")
    if odd:
        say(f"More good takes would help with {abridge(odd)}.")


def procedure(
    name: Annotated[str | None, Argument(help="What to call it. Alone, it shows that procedure.")] = None,
    references: Annotated[
        list[str] | None, Argument(help="Good recordings: files, ids or a folder. Three are enough.")
    ] = None,
    steps: Annotated[
        Path | None,
        Option(metavar="FILE", help="A table of video_id, step, start_seconds, end_seconds. Default: discover steps."),
    ] = None,
    feature: OneFeature = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a procedure of that name.")] = False,
    store: StoreOption = None,
    device: Device = "auto",
    precision: PrecisionOption = "auto",
    as_json: Json = False,
) -> None:
    """Learn a procedure from a few good recordings, or show those that the store has."""
    videos = collection(store, device, precision)
    if name and references:
        shown = [videos.learn_procedure(name, references, steps=steps, feature=feature, overwrite=overwrite)]
    elif steps or feature or overwrite:
        raise typer.BadParameter("to learn a procedure, give its name and some good recordings")
    else:
        known = {each.name: each for each in videos.procedures()}
        if name and name not in known:
            raise unknown("procedure", name, known, where="the store")
        shown = [known[name]] if name else list(known.values())
        if not shown:
            warn("The store has no procedures yet. Learn one with `reelseek procedure NAME TAKE1 TAKE2 TAKE3`.")
    _say_each(shown, _say_procedure, as_json)


def _say_doubt(verdict: Verdict) -> None:
    if verdict.doubt:
        say(f"{verdict.doubt.cause} {verdict.doubt.remedy}")


def _say_verdict(verdict: Verdict) -> None:
    say(f"{verdict.summary}.")
    rows = [
        {
            "difference": each.kind.replace("_", " "),
            "in the reference": stretch(each.a_start_seconds, each.a_end_seconds),
            "in the attempt": stretch(each.b_start_seconds, each.b_end_seconds),
        }
        for each in verdict.differences
    ]
    say_table(rows, "  ")
    _say_doubt(verdict)
    say(f"{verdict.b} against {verdict.a}. The threshold was fitted on {verdict.threshold_fitted_on}.")


def _say_checklist(verdict: Verdict) -> None:
    say(f"{verdict.b}: {verdict.summary}.")
    lines: list[tuple[str, str, str]] = [
        (each.step, each.status, stretch(each.start_seconds, each.end_seconds)) for each in verdict.steps
    ]
    for each in verdict.differences:
        if each.kind == "extra":
            lines.append(("(no step)", "extra", stretch(each.b_start_seconds, each.b_end_seconds)))
    say_table([{"step": step, "status": status.replace("_", " "), "when": when} for step, status, when in lines], "  ")
    _say_doubt(verdict)


def _say_ranking(verdicts: Sequence[Verdict]) -> None:
    rows = [
        {
            "same": {"same": "yes", "different": "no", "unsure": "unsure"}[verdict.verdict],
            "distance": verdict.distance,
            "reference": verdict.a,
            "attempt": verdict.b,
            "differences": ", ".join(each.kind.replace("_", " ") for each in verdict.differences),
        }
        for verdict in verdicts
    ]
    say_table(rows)
    for doubt in dict.fromkeys(verdict.doubt for verdict in verdicts if verdict.doubt):
        say(f"Unsure: {doubt.cause} {doubt.remedy}")


def verify(
    videos: Annotated[
        list[str] | None,
        Argument(
            metavar="REFERENCE [ATTEMPT]...",
            help="Files or ids. Several attempts, or a folder, are ranked; with none, the store is searched. "
            "With --procedure, all are attempts.",
        ),
    ] = None,
    procedure: Annotated[
        str | None, Option(metavar="NAME", help="Check each step of a procedure that `reelseek procedure` learnt.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a page with a timeline and pictures of each step.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Let --report replace an existing file.")] = False,
    pairs: Annotated[
        Path | None, Option(metavar="FILE", help="Verify each pair in a table of first and second.")
    ] = None,
    fit: Annotated[
        Path | None, Option(metavar="FILE", help="Refit the threshold to a table of first, second and same.")
    ] = None,
    picture: Annotated[Path | None, Option(metavar="FILE", help="Draw two videos' alignment, with frames.")] = None,
    k: K = 10,
    model: Model = None,
    feature: OneFeature = None,
    store: StoreOption = None,
    device: Device = "auto",
    precision: PrecisionOption = "auto",
    as_json: Json = False,
) -> None:
    """Check that videos show the same steps in the same order."""
    from reelseek.verify.pair_lists import read_pair_list
    from reelseek.verify.recordings import videos_in_folder

    if procedure is not None and (not videos or any((pairs, fit, picture, model, feature))):
        raise typer.BadParameter("--procedure takes attempts, and not --pairs, --fit, --picture, --model or --feature")
    if [bool(videos), bool(pairs), bool(fit)].count(True) != 1:
        raise typer.BadParameter("give videos, or --pairs FILE, or --fit FILE")
    names = videos or []
    is_pair = procedure is None and len(names) == 2 and not videos_in_folder(names[1])
    if picture and not is_pair:
        raise typer.BadParameter("--picture needs exactly two videos")
    if fit and report:
        raise typer.BadParameter("--fit writes no --report")
    stored = collection(store, device, precision)
    if fit:
        threshold = stored.fit_threshold(fit, model=model, feature=feature)
        summary = f"The threshold is now {threshold.value:.3f}, fitted on {threshold.fitted_on}."
        say_result(threshold, summary, as_json=as_json)
        return
    options: dict[str, Any] = {"model": model, "feature": feature, "report": report, "overwrite": overwrite}
    if procedure is not None:
        verdicts = stored.verify_attempts(names, procedure=procedure, report=report, overwrite=overwrite)
    elif is_pair:
        verdicts = [stored.verify(names[0], names[1], picture=picture, **options)]
    elif pairs:
        verdicts = stored.verify_pairs(read_pair_list(pairs)[0], **options)
    else:
        verdicts = stored.rank_attempts(names[0], names[1:], k=k, **options)
    if as_json or is_pair or procedure is not None:
        _say_each(verdicts, _say_verdict if is_pair else _say_checklist, as_json)
    else:
        _say_ranking(verdicts)
