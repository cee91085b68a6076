"""The line widths and the word boundaries of each writing system."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache

import budoux

from earwitness.text.words import UNSPACED, group_words, has_letters


@dataclass(frozen=True)
class WritingSystem:
    """The subtitle conventions of a script."""

    line_width: int  # in characters
    segmenter_name: str | None = None  # the BudouX model that finds its word boundaries
    is_wide: bool = False  # whether its characters are twice as wide as Latin letters


_SPACE_DELIMITED = WritingSystem(42)
_KOREAN = WritingSystem(16, is_wide=True)
_JAPANESE = WritingSystem(13, "japanese", is_wide=True)
_SIMPLIFIED_CHINESE = WritingSystem(16, "simplified_chinese", is_wide=True)
_TRADITIONAL_CHINESE = WritingSystem(16, "traditional_chinese", is_wide=True)
_THAI = WritingSystem(35, "thai")

_HAN = re.compile("[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]")
_KANA = re.compile("[\u3040-\u30ff]")
_HANGUL = re.compile("[\uac00-\ud7a3]")
_THAI_LETTERS = re.compile("[\u0e01-\u0e5b]")
_THAI_MARKS = re.compile("[\u0e31\u0e34-\u0e3a\u0e47-\u0e4e]")  # above or below their base
_SPACE_DELIMITED_TOKEN = re.compile(" ?[^ ]+")
_CLAUSE = re.compile("[^{0}\n]*[{0}]|.+".format("、。，！？；：,!?"))
# The Khmer and Myanmar signs that stack the next consonant stay with it.
_CHARACTER = re.compile("[\u17d2\u1039]?.")


def detect_writing_system(text: str, language: str) -> WritingSystem:
    """Classify `text` by its characters. `language` only tells Japanese from Chinese."""
    if text.isascii():
        return _SPACE_DELIMITED
    han, kana, hangul, thai = (len(s.findall(text)) for s in (_HAN, _KANA, _HANGUL, _THAI_LETTERS))
    # A wide character carries about as much information as three letters.
    if 3 * (han + kana + hangul) + thai <= len(text) - han - kana - hangul - thai:
        return _SPACE_DELIMITED
    if thai > han + kana + hangul:
        return _THAI
    if hangul > han + kana:
        return _KOREAN
    if kana or language == "ja":
        return _JAPANESE
    simplified_count = len("".join(_HAN.findall(text)).encode("gb2312", "ignore")) // 2
    return _SIMPLIFIED_CHINESE if simplified_count == han else _TRADITIONAL_CHINESE


def measure_width(text: str) -> int:
    """Count the characters of `text`, except Thai combining marks."""
    return len(text) - (0 if text.isalnum() or text.isascii() else len(_THAI_MARKS.findall(text)))


def measure_label_width(label: str, system: WritingSystem) -> int:
    """Measure a speaker label. In a wide writing system, an ASCII character counts as half."""
    return measure_width(label) - (sum(map(str.isascii, label)) // 2 if system.is_wide else 0)


def split_words(text: str, system: WritingSystem, max_width: int) -> tuple[list[str], set[int]]:
    """Split `text` at every position where a line may end.

    Returns:
        The pieces with their leading spaces, which concatenate to `text`; and the indices of the
        pieces that start inside a word, because that word is wider than `max_width`.
    """
    words: list[str] = []
    continuation_indices: set[int] = set()
    for token in _SPACE_DELIMITED_TOKEN.findall(text):
        is_unspaced = UNSPACED.search(token)
        for index, word in enumerate(_segment_token(token, system) if is_unspaced else [token]):
            continuations: list[str] = []
            if is_unspaced and len(word) > max_width and measure_width(word.strip()) > max_width:
                word, *continuations = _group_pieces(_CHARACTER.findall(word))
            is_attached = not index and words and _is_attached_punctuation(words[-1], word)
            if is_attached and measure_width((words[-1] + word).strip()) <= max_width:
                word = words.pop() + word
            words.append(word)
            for continuation in continuations:
                continuation_indices.add(len(words))
                words.append(continuation)
    return words, continuation_indices


def _segment_token(token: str, system: WritingSystem) -> list[str]:
    """Split a token without spaces into words, by BudouX and after punctuation."""
    name = system.segmenter_name
    phrases = _load_segmenter(name).parse(token) if name else [token]
    # A token contains no line feed, so that can separate its phrases.
    return _group_pieces(_CLAUSE.findall("\n".join(phrases)))


def _group_pieces(pieces: list[str]) -> list[str]:
    return [word for word, _ in group_words((piece, 1) for piece in pieces)]


@cache
def _load_segmenter(name: str) -> budoux.Parser:
    parser: budoux.Parser = getattr(budoux, f"load_default_{name}_parser")()
    return parser


def _is_attached_punctuation(before: str, after: str) -> bool:
    """Return whether one token is punctuation that belongs to the other, as in French "Quoi ?"."""
    if before[-1].isalnum() and after[-1].isalnum() and after[1:2] != "ๆ":
        return False
    first_character = after.lstrip()[0]
    return (
        first_character == "ๆ"  # the Thai repetition mark
        or (_is_opening_mark(before[-1]) and not has_letters(before))
        or not (has_letters(after) or _is_opening_mark(first_character))
    )


def _is_opening_mark(character: str) -> bool:
    return character in "¿¡$£" or unicodedata.category(character) in {"Ps", "Pi"}
