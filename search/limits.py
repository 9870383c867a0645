"""What a search may ask for."""

from collections.abc import Sequence

from reelseek.core.errors import ReelseekError

MOST_HITS = 10_000
LONGEST_QUERY = 2000


def check_request(texts: Sequence[str], k: int) -> None:
    if not 1 <= k <= MOST_HITS:
        raise ReelseekError(f"k must be from 1 to {MOST_HITS:,}, not {k}.")
    for text in texts:
        if not text.strip():
            raise ReelseekError("The query is empty. Say what to look for.")
        if len(text) > LONGEST_QUERY:
            raise ReelseekError(f"A query is {len(text):,} characters long, over the limit of {LONGEST_QUERY:,}.")
        if not text.isascii() and any("\ud800" <= character <= "\udfff" for character in text):
            raise ReelseekError("A query holds bytes that are not UTF-8 text.")
