"""What a text asks for: things in order, and things to leave out."""

import re
from dataclasses import dataclass, field

from reelseek.search.options import SearchOptions, as_texts

_BUT_NOT = re.compile(r"(?<=[^\s,;])[,;]?\s+but\s+(?:not|no|without)\s+(?=\S)", re.IGNORECASE)


@dataclass(frozen=True)
class Wish:
    """``text`` is as it was typed. A plain query has that as its one step."""

    text: str
    steps: list[str]
    unwanted: list[str]
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, text: str, options: SearchOptions) -> "Wish":
        # Within quotation marks, the words are a phrase that was said or shown.
        wanted, *unwanted = [text] if '"' in text else _BUT_NOT.split(text)
        then, exclude = (as_texts(given) if given else [] for given in (options.then, options.exclude))
        steps, unwanted = [wanted, *then], [*unwanted, *exclude]
        both = [each for each in unwanted if _words_of(each) in map(_words_of, steps)]
        notes = [f"'{each}' is both asked for and excluded, so it is not excluded." for each in both]
        return cls(text, steps, [each for each in unwanted if each not in both], notes)

    @property
    def texts(self) -> list[str]:
        return [*self.steps, *self.unwanted]


def _words_of(text: str) -> list[str]:
    return text.casefold().split()
