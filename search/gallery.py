"""Hits as HTML with thumbnails, for notebooks."""

import base64
import html
import io
from collections.abc import Sequence
from pathlib import Path

from reelseek.core.console import clock
from reelseek.core.errors import ReelseekError
from reelseek.extract.media.preview import thumbnail
from reelseek.extract.sampling import Sampling
from reelseek.search.hits import Hit

_MOST_SHOWN = 24
_HEIGHT = 120


def _picture(hit: Hit) -> str:
    if hit.path is None:
        return ""
    buffer, middle = io.BytesIO(), (hit.start_seconds + hit.end_seconds) / 2
    try:
        thumbnail(Path(hit.path), middle, _HEIGHT, Sampling.folder_fps).save(buffer, "jpeg")
    except (ReelseekError, OSError):
        return ""
    return (
        f'<img alt="" height="{_HEIGHT}" src="data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}">'
    )


def gallery(hits: Sequence[Hit]) -> str:
    cards = [
        f'<figure style="margin:0;max-width:240px" title="{html.escape(hit.query)}">{_picture(hit)}<figcaption>'
        f"{hit.rank}. {html.escape(hit.video_id)}<br>{clock(hit.start_seconds)}–{clock(hit.end_seconds)}, "
        f"score {hit.score:.3f}</figcaption></figure>"
        for hit in hits[:_MOST_SHOWN]
    ]
    if len(hits) > _MOST_SHOWN:
        cards.append(f"<p>and {len(hits) - _MOST_SHOWN:,} more</p>")
    return f'<div style="display:flex;flex-wrap:wrap;gap:12px">{"".join(cards)}</div>'
