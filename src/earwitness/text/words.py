"""Word boundaries and word normalization."""

import re
import unicodedata
from collections.abc import Iterable

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han are written without spaces.
UNSPACED = re.compile(
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\U00020000-\U0003ffff]"
)
# Thai and Lao vowels written before their consonant, and the marks that open a Spanish sentence.
_JOINS_NEXT = re.compile("[\u0e40-\u0e44\u0ec0-\u0ec4\u00bf\u00a1]")
# Thai and Lao vowels written after their consonant, repetition and length marks, and small kana.
_JOINS_PREVIOUS = re.compile(
    "[\u0e30\u0e32\u0e33\u0e45\u0e46\u0eb0\u0eb2\u0eb3々ーぁぃぅぇぉっゃゅょァィゥェォッャュョ]"
)
_OPENING_CATEGORIES = {"Ps", "Pi"}  # opening brackets and quotation marks


def group_words(pieces: Iterable[tuple[str, int]]) -> list[tuple[str, int]]:
    """Join (text, token count) pieces into words with their punctuation. No text is changed.

    In scripts without spaces a word can be a single token, but marks stay with their base.
    """
    words: list[tuple[str, int]] = []
    for text, count in pieces:
        if words and not _is_word_boundary(words[-1][0], text):
            text, count = words[-1][0] + text, words.pop()[1] + count
        words.append((text, count))
    merged: list[tuple[str, int]] = []
    for text, count in words:  # punctuation between spaces, as in French, is not a word
        if merged and not (has_letters(text) and has_letters(merged[-1][0])):
            text, count = merged[-1][0] + text, merged.pop()[1] + count
        merged.append((text, count))
    return merged


def has_letters(text: str) -> bool:
    """Return whether `text` contains a letter or a digit."""
    return text.isalnum() or any(map(str.isalnum, text))


def normalize_word(text: str) -> str:
    """Return the case-folded letters, marks and digits of `text`."""
    return "".join(c for c in text.casefold() if unicodedata.category(c)[0] in "LMN")


def _is_word_boundary(before: str, after: str) -> bool:
    if not after or not before.strip():
        return False
    if after[0].isspace():
        return True
    left, right = before[-1], after[0]
    if _JOINS_NEXT.match(left) or unicodedata.category(left) in _OPENING_CATEGORIES:
        return False
    is_opening = unicodedata.category(right) in _OPENING_CATEGORIES
    if not (right.isalnum() or is_opening) or _JOINS_PREVIOUS.match(right):
        return False
    is_wide_mark = not left.isalnum() and unicodedata.east_asian_width(left) in {"W", "F"}
    return bool(UNSPACED.match(left) or UNSPACED.match(right) or is_wide_mark)
