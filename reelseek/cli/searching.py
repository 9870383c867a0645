"""demo, search, duplicates, index and serve."""

import itertools
import textwrap
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from reelseek.cli.options import (
    Device,
    Features,
    Folder,
    Glob,
    Json,
    K,
    Model,
    OneFeature,
    Plain,
    PrecisionOption,
    StoreOption,
    collection,
    counted,
)
from reelseek.core.console import clock, say, say_json, say_result, say_table, warn
from reelseek.search.options import SearchOptions, as_texts

if TYPE_CHECKING:
    from reelseek.search.hits import Hit, Hits


def _row_of(hit: "Hit", *, with_note: bool) -> dict[str, object]:
    span = f"{clock(hit.start_seconds)}-{clock(hit.end_seconds)}"
    row: dict[str, object] = {"rank": hit.rank, "score": hit.score, "moment": span, "video": hit.path or hit.video_id}
    if with_note:
        row["note"] = ", ".join(mark for mark, applies in (("weak", hit.weak), ("missing", hit.missing)) if applies)
    if hit.words:
        row["words"] = textwrap.shorten(hit.words, 100, placeholder="...")
    return row


def _say_hits(hits: "Hits", as_json: bool, *, headed: bool) -> None:
    if as_json:
        for hit in hits:
            say_json(hit)
    else:
        firsts = [place for place, hit in enumerate(hits) if hit.rank == 1]
        for first, stop in itertools.pairwise([*firsts, len(hits)]):
            if headed and first:
                say()
            if headed:
                say(f'"{hits[first].query}"')
            with_note = any(hit.weak or hit.missing for hit in hits[first:stop])
            say_table([_row_of(hit, with_note=with_note) for hit in hits[first:stop]], "  " if headed else "")
    for note in hits.notes:
        warn(note)


def demo(
    folder: Annotated[Path, Option(help="Where to put the clips.")] = Path("reelseek-demo"),
    store: Annotated[Path | None, Option(metavar="DIR", help="Default: 'store' in the demo's folder.")] = None,
    device: Device = "auto",
    precision: PrecisionOption = "auto",
    as_json: Json = False,
) -> None:
    """Make six clips from photographs, extract them and search them."""
    from reelseek.api.demo import QUERIES, make_clips

    videos = collection(store or folder / "store", device, precision)
    warn(f"Making clips in {folder / 'videos'} and extracting CLIP. The first run downloads 600 MB of weights.")
    make_clips(folder / "videos")
    videos.extract(folder / "videos", features="clip")
    _say_hits(videos.search(list(QUERIES), k=2), as_json, headed=True)
    warn(f"To see them in a browser: reelseek serve --store {store or folder / 'store'}")


def search(
    words: Annotated[list[str] | None, Argument(metavar="TEXT", help="What to look for.")] = None,
    like: Annotated[str | None, Option(metavar="FILE", help="Search by a video, an image or a stored id.")] = None,
    at: Annotated[
        str | None, Option(metavar="START[-END]", help="With --like: only this moment of it, such as 1:05-1:12.")
    ] = None,
    queries: Annotated[
        Path | None, Option(metavar="FILE", help="A query on each line, or a table with a query column.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option("--not", metavar="TEXT", help='What hits should not show. Or type "X but not Y".')
    ] = None,
    then: Annotated[list[str] | None, Option(metavar="TEXT", help="What must follow, within a minute or so.")] = None,
    within: Annotated[
        Literal["pictures", "words"] | None, Option("--in", help="Only what is seen, or only what is said and written.")
    ] = None,
    k: K = 10,
    model: Model = None,
    plain: Plain = False,
    features: Features = "",
    folder: Folder = None,
    glob: Glob = None,
    after: Annotated[
        str | None, Option(metavar="DATE", help="Only videos recorded from then on: 2024, 2024-07 or 2024-07-31.")
    ] = None,
    before: Annotated[str | None, Option(metavar="DATE", help="Only videos recorded before then.")] = None,
    all_moments: Annotated[bool, Option("--all-moments", help="List every matching moment of a video.")] = False,
    exact: Annotated[bool, Option("--exact", help="Score every video, bypassing an approximate index.")] = False,
    cut: Annotated[Path | None, Option(metavar="FOLDER", help="Also write each hit as an MP4 clip.")] = None,
    timeline: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the hits for an editor: .otio, .edl or .xml.")
    ] = None,
    pad: Annotated[float, Option(metavar="SECONDS", help="Widen each clip by this much at both ends.")] = 0,
    store: StoreOption = None,
    device: Device = "auto",
    precision: PrecisionOption = "auto",
    as_json: Json = False,
) -> None:
    """Find videos, and the moments in them, by text or by example."""
    text = " ".join(words) if words else None
    if sum(given is not None for given in (text, like, queries)) != 1:
        raise typer.BadParameter("give one of TEXT, --like FILE or --queries FILE")
    if at is not None and like is None:
        raise typer.BadParameter("--at goes with --like")
    if pad and not (cut or timeline):
        raise typer.BadParameter("--pad goes with --cut or --timeline")
    if timeline:
        from reelseek.search.timelines import check_timeline_file

        check_timeline_file(timeline)  # Now, so that a bad name leaves no cuts behind.
    videos = collection(store, device, precision)
    options = SearchOptions(
        k=k,
        model=model,
        plain=plain,
        features=features,
        exclude=exclude or (),
        then=then or (),
        within=within,
        folder=folder,
        glob=glob,
        after=after,
        before=before,
        all_moments=all_moments,
        exact=exact,
    )
    if like is not None:
        hits = videos.searcher.by_example(like, options, at)
    else:
        from reelseek.search.query_bank import read_queries

        hits = videos.searcher.by_text(as_texts(read_queries(queries) if queries else text or ""), options)
    _say_hits(hits, as_json, headed=queries is not None)
    if cut:
        warn(f"Wrote {counted(len(videos.cut(hits, cut, pad=pad)), 'clip')} to {cut}.")
    if timeline:
        warn(f"Wrote {videos.timeline(hits, timeline, pad=pad)}.")


def duplicates(
    overlap: Annotated[float, Option(help="The share of the shorter video that the other must also show.")] = 0.8,
    feature: OneFeature = None,
    folder: Folder = None,
    glob: Glob = None,
    store: StoreOption = None,
    device: Device = "auto",
    precision: PrecisionOption = "auto",
    as_json: Json = False,
) -> None:
    """List near-duplicate videos."""
    pairs = collection(store, device, precision).duplicates(overlap=overlap, feature=feature, folder=folder, glob=glob)
    if as_json:
        for pair in pairs:
            say_json(pair)
    elif pairs:
        say_table([vars(pair) for pair in pairs])
    else:
        say("No near-duplicates.")


def index(
    model: Model = None,
    recall: Annotated[float, Option(help="The share of the true ten best to find.")] = 0.98,
    query_bank: Annotated[
        str | None, Option(metavar="FILE", help="Typical queries, kept for later searches; or 'builtin'.")
    ] = None,
    factory: Annotated[str | None, Option(help="A FAISS factory string, such as HNSW32.")] = None,
    plain: Plain = False,
    features: Features = "",
    partition_size: Annotated[
        int | None, Option(metavar="SEGMENTS", help="The most in one partition. Default: about a million.")
    ] = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Build the partitions on this Ray cluster, or a 'local' one.")
    ] = None,
    store: StoreOption = None,
    device: Device = "auto",
    precision: PrecisionOption = "auto",
    as_json: Json = False,
) -> None:
    """Rebuild, tune and measure the index. Search does without this."""
    videos = collection(store, device, precision)
    report = videos.index(
        model=model,
        plain=plain,
        features=features,
        recall=recall,
        factory=factory,
        query_bank=query_bank,
        partition_size=partition_size,
        ray=ray,
    )
    if report.recall < recall:
        warn(f"{report.kind} cannot reach a recall of {recall} here. `--factory Flat` is exact.")
    spread = f" in {report.partitions} partitions" if report.partitions > 1 else ""
    summary = f"{report.kind}: {counted(report.segments, 'segment')}{spread}, {report.bytes / 1e6:,.1f} MB."
    say_result(
        report, f"{summary} Recall@10 {report.recall:.3f} at {report.latency_ms:.2f} ms a query.", as_json=as_json
    )


def serve(
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    host: Annotated[str, Option(help="Anything but loopback needs a token.")] = "127.0.0.1",
    token: Annotated[
        str | None, Option(envvar="REELSEEK_TOKEN", help="A secret that every request must carry.")
    ] = None,
    model: Model = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Hold the index's partitions on this Ray cluster, or a 'local' one.")
    ] = None,
    store: StoreOption = None,
    device: Device = "auto",
    precision: PrecisionOption = "auto",
    as_json: Json = False,
) -> None:
    """Serve the search page and the HTTP API."""
    from reelseek.server.running import serve as run

    def announce(url: str) -> None:
        say_result({"url": url}, f"Serving at {url}" + ("/?token=YOUR_TOKEN" if token else ""), as_json=as_json)

    videos = collection(store, device, precision)
    with videos.on_ray(ray) if ray else nullcontext():
        run(videos, host=host, port=port, token=token, model=model, on_ready=announce)
