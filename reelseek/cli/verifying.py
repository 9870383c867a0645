"""verify."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from reelseek.cli.options import Device, Json, K, Model, OneFeature, PrecisionOption, StoreOption, collection
from reelseek.core.console import clock, say, say_json, say_result, say_table

if TYPE_CHECKING:
    from reelseek.verify.verifier import Verdict


def _say_verdict(verdict: "Verdict") -> None:
    say(f"{verdict.summary}.")
    rows = [
        {
            "difference": each.kind.replace("_", " "),
            "in the reference": _span(each.a_start_seconds, each.a_end_seconds),
            "in the attempt": _span(each.b_start_seconds, each.b_end_seconds),
        }
        for each in verdict.differences
    ]
    say_table(rows, "  ")
    say(f"The threshold was fitted on {verdict.threshold_fitted_on}.")


def _span(start: float, end: float) -> str:
    return f"{clock(start)}-{clock(end)}" if end > start else f"at {clock(start)}"


def verify(
    videos: Annotated[
        list[str] | None,
        Argument(
            metavar="REFERENCE [ATTEMPT]...",
            help="Files or ids. Several attempts, or a folder, are ranked; with none, the store is searched.",
        ),
    ] = None,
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
    from reelseek.api.verifying import videos_in_folder

    if sum(bool(given) for given in (videos, pairs, fit)) != 1:
        raise typer.BadParameter("give videos, or --pairs FILE, or --fit FILE")
    is_pair = videos is not None and len(videos) == 2 and not videos_in_folder(videos[1])
    if picture and not is_pair:
        raise typer.BadParameter("--picture needs exactly two videos")
    stored = collection(store, device, precision)
    if fit:
        threshold = stored.fit_threshold(fit, model=model, feature=feature)
        summary = f"The threshold is now {threshold.value:.3f}, fitted on {threshold.fitted_on}."
        return say_result(threshold, summary, as_json=as_json)
    if videos and is_pair:
        verdict = stored.verify(videos[0], videos[1], model=model, feature=feature, picture=picture)
        return say_json(verdict) if as_json else _say_verdict(verdict)
    if pairs:
        from reelseek.verify.pair_lists import read_pair_list

        verdicts = stored.verify_pairs(read_pair_list(pairs)[0], model=model, feature=feature)
    else:
        reference, *attempts = videos or [""]
        verdicts = stored.rank_attempts(reference, attempts, k=k, model=model, feature=feature)
    if as_json:
        for verdict in verdicts:
            say_json(verdict)
        return None
    rows = [
        {
            "same": "yes" if v.same else "no",
            "distance": v.distance,
            "reference": v.a,
            "attempt": v.b,
            "differences": ", ".join(d.kind.replace("_", " ") for d in v.differences),
        }
        for v in verdicts
    ]
    return say_table(rows)
