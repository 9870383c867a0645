"""A whole extraction, from sources to a store."""

import time
from collections.abc import Sequence

from reelseek.core.hardware import Hardware
from reelseek.core.progress import task
from reelseek.extract.outcome import Outcome
from reelseek.extract.planning import plan
from reelseek.extract.recipes import Recipe
from reelseek.extract.sources import Found
from reelseek.store.store import Store


def extract_videos(
    store: Store,
    found: Sequence[Found],
    recipes: Sequence[Recipe],
    hardware: Hardware,
    *,
    retry: bool = False,
    part: tuple[int, int] = (0, 1),
    ray: str | None = None,
) -> Outcome:
    """Extract what the store lacks. With nothing to do, no model is loaded."""
    planned = plan(store, found, [recipe.name for recipe in recipes], retry=retry, part=part)
    outcome = Outcome(skipped=planned.skipped, moved=planned.moved)
    if not planned.work:
        return outcome
    needed = {name for item in planned.work for name in item.features}
    recipes = [recipe for recipe in recipes if recipe.name in needed]
    if ray:
        from reelseek.extract.cluster import Cluster

        run = Cluster(ray, store, recipes, hardware).run
    else:
        from reelseek.extract.extractor import Extractor

        run = Extractor(store, recipes, hardware).run
    started, rows_read = time.monotonic(), 0
    with task("Extracting", len(planned.work), "videos") as advance:

        def on_progress(share: float, rows: int) -> None:
            nonlocal rows_read
            rows_read += rows
            advance(share, f"{rows_read / (time.monotonic() - started):,.0f} frames/s")

        outcome.absorb(run(planned.work, on_progress))
    outcome.seconds = time.monotonic() - started
    return outcome
