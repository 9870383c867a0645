"""What a text asks for: things in order, and things to leave out."""

import re
from dataclasses import dataclass

from reelseek.search.options import SearchOptions, as_texts

_BUT_NOT = re.compile(r"(?<=[^\s,;])[,;]?\s+but\s+(?:not|no|without)\s+(?=\S)", re.IGNORECASE)


@dataclass(frozen=True)
class Wish:
    """``text`` is as it was typed. A plain query has that as its one step."""

    text: str
    steps: list[str]
    unwanted: list[str]

    @classmethod
    def of(cls, text: str, options: SearchOptions) -> "Wish":
        # Within quotation marks, the words are a phrase that was said or shown.
        wanted, *unwanted = [text] if '"' in text else _BUT_NOT.split(text)
        then, exclude = (as_texts(given) if given else [] for given in (options.then, options.exclude))
        return cls(text, [wanted, *then], [*unwanted, *exclude])

    @property
    def texts(self) -> list[str]:
        return [*self.steps, *self.unwanted]
