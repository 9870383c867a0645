"""From text to the terms that are indexed and compared: folded, stemmed, and a sign each in unspaced scripts."""

import re
import unicodedata
from functools import cache, lru_cache

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

from reelseek.core.words import STOP_WORDS, UNSPACED

_CODES = {
    "arabic": "ar ara",
    "danish": "da dan",
    "dutch": "nl nld dut",
    "finnish": "fi fin",
    "french": "fr fra fre",
    "german": "de deu ger",
    "greek": "el ell gre",
    "hungarian": "hu hun",
    "italian": "it ita",
    "norwegian": "no nb nn nor nob",
    "portuguese": "pt por",
    "romanian": "ro ron rum",
    "russian": "ru rus",
    "spanish": "es spa",
    "swedish": "sv swe",
    "tamil": "ta tam",
    "turkish": "tr tur",
}
_LANGUAGES = {code: language for language, codes in _CODES.items() for code in (language, *codes.split())}
_LONGEST_TERM_BYTES = 120
# Korean has spaces, but joins its particles to the word before.
_ONE_SIGN = f"([{UNSPACED}\uac00-\ud7a3])"
_VOWEL_POINTS = "[\u0591-\u05bd\u05bf-\u05c7\u064b-\u065f\u0670]"
_QUOTED = re.compile('["“”„«»「]([^"“”„«»「」]*)["“”«»」]')


@lru_cache(1024)
def language_of(track: bytes) -> str:
    """Whose stemmer a track gets. English stands in where the language is unknown or has none."""
    return _LANGUAGES.get(re.split(r"[\W_]", track.decode(errors="ignore"))[0].lower(), "english")


@cache
def _analyser(language: str) -> TextAnalyzer:
    builder = TextAnalyzerBuilder(Tokenizer.simple()).filter(Filter.remove_long(_LONGEST_TERM_BYTES))
    return builder.filter(Filter.lowercase()).filter(Filter.ascii_fold()).filter(Filter.stemmer(language)).build()


def terms_of(text: str, language: str) -> list[str]:
    if not text.isascii():
        text = re.sub(_ONE_SIGN, r" \1 ", re.sub(_VOWEL_POINTS, "", unicodedata.normalize("NFKC", text).casefold()))
    return _analyser(language).analyze(text)


@cache
def stop_terms(language: str) -> frozenset[str]:
    """In other languages, a word counts for little only by being common in the store."""
    return frozenset(terms_of(" ".join(STOP_WORDS), language) if language == "english" else ())


def quoted_phrases(text: str) -> list[str]:
    """Quotation marks are the only syntax that a query has. One without a partner is punctuation."""
    return [phrase for phrase in _QUOTED.findall(text) if any(map(str.isalnum, phrase))]
