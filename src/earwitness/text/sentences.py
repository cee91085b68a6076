"""Sentence boundaries."""

import re
from collections.abc import Iterator, Sequence

from earwitness.transcript import Word

SENTENCE_END = re.compile(r"""[.!?…。！？．؟।॥۔።][\s"'”’»)\]」』）]*$""")


def split_sentences(words: Sequence[Word]) -> Iterator[Sequence[Word]]:
    """Yield the words of each sentence. The last sentence needs no final punctuation."""
    start = 0
    for end, word in enumerate(words, 1):
        if end == len(words) or SENTENCE_END.search(word.word):
            yield words[start:end]
            start = end
