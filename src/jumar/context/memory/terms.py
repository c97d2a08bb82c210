"""Turns text into search terms: word stems, and character pairs for scripts without spaces."""

import re
import unicodedata
from collections.abc import Iterator

VERSION = 1
"""Increase this when the terms of a text change, so that indexes are rebuilt."""

_ENGLISH = (
    "a about after all also am an and any are as at be because been before but by can could did do does for "
    "from get had has have how i if in into is it its just me must my no not of on only or our out please s "
    "should so some t than that the their them then there these they this those to up us was we were what "
    "when where which while who why will with would you your"
)
_FRENCH = (
    "à au aux avec c ça ce ces cet cette comment d dans de des doit dois du elle en est et être faire fait "
    "faut il ils j je l la le les leur lui m ma mais mes mon n ne nos notre nous ont ou où par pas peut plus "
    "pour pourquoi qu quand que quel quelle quelles quels qui quoi sa se ses si son sont sous sur tu un une "
    "vos votre vous y"
)
FUNCTION_WORDS = frozenset(f"{_ENGLISH} {_FRENCH}".split())
_FUNCTION_CHARACTERS = "的了吗呢吧啊是在和与或把被我你他它们这那哪什么怎请就都也个"
# Thai, kana, Han and Hangul. A regex with ranges this large is slow to compile.
_UNSPACED = (("\u0e00", "\u0e7f"), ("\u3040", "\u30ff"), ("\u3400", "\u9fff"), ("\uac00", "\ud7af"))


class TermExtractor:
    """Splits text into stemmed search terms, without function words."""

    def __init__(self) -> None:
        import Stemmer

        # A short text's language cannot be detected, so each word gets both stems.
        self._stemmers = [Stemmer.Stemmer(language) for language in ("english", "french")]

    def terms(self, text: str) -> list[str]:
        return [term for word in self.words(text) for term in word]

    def words(self, text: str) -> list[tuple[str, ...]]:
        """Return the terms of each content word."""
        found: list[tuple[str, ...]] = []
        for run in _runs(unicodedata.normalize("NFKC", text)):
            if is_unspaced(run[0]):
                found += [(single,) for single in run if single not in _FUNCTION_CHARACTERS]
                pairs = (run[at : at + 2] for at in range(len(run) - 1))
                found += [(pair,) for pair in pairs if not any(c in _FUNCTION_CHARACTERS for c in pair)]
                continue
            camel_parts = re.split("(?<=[a-z])(?=[A-Z])", run)
            for word in map(str.casefold, [run, *camel_parts] if len(camel_parts) > 1 else camel_parts):
                if word not in FUNCTION_WORDS:
                    stems = (_strip_accents(stemmer.stemWord(word)) for stemmer in self._stemmers)
                    found.append(tuple(dict.fromkeys(stems)))
        return found


def is_unspaced(character: str) -> bool:
    return character >= "\u0e00" and any(low <= character <= high for low, high in _UNSPACED)


def _runs(text: str) -> Iterator[str]:
    """Yield runs of letters and digits, split where a spaced script meets an unspaced one."""
    for run in re.findall(r"[^\W_]+", text):
        start = 0
        if not run.isascii():
            for at in range(1, len(run)):
                if is_unspaced(run[at]) != is_unspaced(run[at - 1]):
                    yield run[start:at]
                    start = at
        yield run[start:]


def _strip_accents(word: str) -> str:
    if word.isascii():
        return word
    return "".join(c for c in unicodedata.normalize("NFD", word) if not unicodedata.combining(c))
