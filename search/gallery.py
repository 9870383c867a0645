"""Hits as HTML with thumbnails, for notebooks."""

import base64
import html
import io
from collections.abc import Sequence
from pathlib import Path

from reelseek.core.console import clock
from reelseek.core.errors import ReelseekError
from reelseek.extract.media.preview import still
from reelseek.extract.originals import original_of
from reelseek.search.hits import Hit
from reelseek.store.store import Store

_MOST_SHOWN = 24
_HEIGHT = 120


def _picture(hit: Hit, store: Store | None) -> str:
    if store is None:
        return ""
    buffer, middle = io.BytesIO(), (hit.start_seconds + hit.end_seconds) / 2
    try:
        still(original_of(store, hit.video_id), middle, _HEIGHT).save(buffer, "jpeg")
    except (ReelseekError, OSError):
        return ""
    return (
        f'<img alt="" height="{_HEIGHT}" src="data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}">'
    )


def gallery(hits: Sequence[Hit], notes: Sequence[str], root: Path | None) -> str:
    store = Store(root) if root else None
    cards = [
        f'<figure style="margin:0;max-width:240px" title="{html.escape(hit.query)}">{_picture(hit, store)}'
        "<figcaption>"
        f"{hit.rank}. {html.escape(hit.video_id)}<br>{clock(hit.start_seconds)}–{clock(hit.end_seconds)}, "
        f"score {hit.score:.3f}{', weak' if hit.weak else ''}</figcaption></figure>"
        for hit in hits[:_MOST_SHOWN]
    ]
    if len(hits) > _MOST_SHOWN:
        cards.append(f"<p>and {len(hits) - _MOST_SHOWN:,} more</p>")
    said = "".join(f"<p>{html.escape(note)}</p>" for note in notes)
    return f'{said}<div style="display:flex;flex-wrap:wrap;gap:12px">{"".join(cards)}</div>'
