"""The "bag of hallucinations": a blocklist of sentences that Whisper often hallucinates."""

import re
from collections import Counter
from collections.abc import Iterable

from earwitness.evaluation.metrics import normalize_phrase
from earwitness.text.sentences import split_sentences
from earwitness.transcript import Word

MIN_CLIP_COUNT = 2
# Before whitespace, or before a letter that follows a non-ASCII character, since Chinese and
# Japanese put no space after their punctuation.
WORD_BOUNDARY = re.compile(r"(?=\s)|(?<=[^\x00-\x7f])(?=\w)")


def build_blocklist(hallucinations: Iterable[str]) -> frozenset[str]:
    """Return the normalized sentences that occur in the transcripts of several non-speech clips."""
    counts = Counter(
        phrase
        for text in hallucinations
        for phrase in set(map(normalize_phrase, _split_text(text)))
        if phrase
    )
    return frozenset(phrase for phrase, count in counts.items() if count >= MIN_CLIP_COUNT)


def apply_blocklist(text: str, blocklist: frozenset[str]) -> str:
    """Return `text` without the sentences that are in `blocklist`."""
    return "".join(
        sentence for sentence in _split_text(text) if normalize_phrase(sentence) not in blocklist
    ).strip()


def _split_text(text: str) -> list[str]:
    """Split `text` into sentences that concatenate to `text`."""
    words = [Word(piece, 0, 0, 1) for piece in WORD_BOUNDARY.split(text)]
    return ["".join(word.word for word in sentence) for sentence in split_sentences(words)]
