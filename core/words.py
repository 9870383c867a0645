"""What counts as a word, in scripts with spaces and without."""

import re
from collections.abc import Iterable

UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
)
"""The ranges, for a character class, of Thai, Lao, Burmese, Khmer, kana and Han."""

_WIDE_PUNCTUATION = "\u3001-\u3011\uff01-\uff5e"
_BREAK_WITHOUT_SPACE = f"(?<=[{UNSPACED}{_WIDE_PUNCTUATION}])\n(?=[{UNSPACED}{_WIDE_PUNCTUATION}])"

STOP_WORDS = frozenset(
    """a about above after again against ain all am an and any are aren as at be because been before being below
    between both but by can couldn d did didn do does doesn doing don down during each few for from further had hadn
    has hasn have haven having he her here hers herself him himself his how i if in into is isn it its itself just ll
    m ma me mightn more most mustn my myself needn no nor not now o of off on once only or other our ours ourselves
    out over own re s same shan she should shouldn so some such t than that the their theirs them themselves then
    there these they this those through to too under until up ve very was wasn we were weren what when where which
    while who whom why will with won wouldn y you your yours yourself yourselves""".split()  # noqa: SIM905
)


def joined(pieces: Iterable[str]) -> str:
    """Words or lines as one line, with a space between them where their script has spaces."""
    text = "\n".join(pieces)
    return (text if text.isascii() else re.sub(_BREAK_WITHOUT_SPACE, "", text)).replace("\n", " ")
