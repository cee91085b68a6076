"""Sentence boundaries."""

from earwitness import Word
from earwitness.text.sentences import split_sentences


def test_sentences_end_at_the_punctuation_of_any_script():
    words = [Word(text, 0, 1, 1) for text in ("你好。", "吗？」", " 3.5", " है।", " so", " on")]
    assert [len(sentence) for sentence in split_sentences(words)] == [1, 1, 2, 2]
