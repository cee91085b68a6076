"""Align the words of two decoding passes over the same span."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from earwitness.arrays import find_true_ranges
from earwitness.reasons import Reason
from earwitness.text.diff import compute_similarity, find_matching_blocks
from earwitness.text.editing import SegmentWord, count_words_before, get_words
from earwitness.text.words import normalize_word
from earwitness.transcript import Word
from earwitness.verification.config import ReconciliationConfig
from earwitness.verification.issues import Issue

type Words = Sequence[SegmentWord]


class DiffBlock(NamedTuple):
    """Words of the first pass; and, if `issue` flags them, the second pass's alternative."""

    first: Words
    second: Words = ()
    issue: Issue | None = None


def diff_hypotheses(
    issue: Issue, first: Words, second: Words, config: ReconciliationConfig
) -> Iterator[DiffBlock]:
    """Yield blocks that cover `first` in order. Unflagged words get blocks without an issue.

    The second pass includes some words around `issue`, and can omit or misrecognize those.
    """
    issue_start, issue_end = (count_words_before(first, time) for time in (issue.start, issue.end))
    tolerance = config.boundary_tolerance_seconds
    first_start = second_start = 0
    for first_end, second_end, size in _find_anchors(issue, first, second, config):
        # The words between two anchors: unflagged ones at both ends, and their alternatives.
        before = first[first_start : min(issue_start, first_end)]
        after = first[max(issue_end, first_start) : first_end]
        new = second[second_start:second_end]
        new_before = [w for w in new if before and w.word.end < before[-1].word.end + tolerance]
        new_after = [w for w in new if after and w.word.start > after[0].word.start - tolerance]
        # Unflagged words that lie over much more speech, or over other words, are flagged too.
        others, block_issue = [*second[:second_start], *second[second_end:]], None
        if is_much_longer(new_before, before, config) or _overlaps_words(before, others):
            block_issue, before, new_before = issue, [], []
        if is_much_longer(new_after, after, config) or _overlaps_words(after, others):
            block_issue, after, new_after = issue, [], []
        old = first[first_start + len(before) : first_end - len(after)]
        new = new[len(new_before) : len(new) - len(new_after)]
        yield DiffBlock(before)
        yield DiffBlock(old, new, block_issue or issue.filter_by_words(get_words([*old, *new])))
        yield DiffBlock(after)
        first_start, second_start = first_end + size, second_end + size
        pairs = zip(first[first_end:first_start], second[second_end:second_start], strict=True)
        yield DiffBlock([_merge_matching_words(issue, *pair) for pair in pairs])


def merge_number_fragments(
    words: Words, second: Words, config: ReconciliationConfig
) -> list[SegmentWord]:
    """Merge a word from `second` into an adjacent number of which it is a prefix or suffix.

    "105%" is two tokens but five spoken words, so its time can be too short, and the second pass
    then transcribes the remaining audio as "5%".
    """
    merged = list(words[:1])
    for right in words[1:]:
        left = merged[-1]
        is_adjacent = right.word.start - left.word.end < config.boundary_tolerance_seconds
        for whole, part, contains in ((left, right, str.endswith), (right, left, str.startswith)):
            number, digits = join_normalized_words([whole]), join_normalized_words([part])
            is_fragment = digits[:1].isdigit() and number != digits and contains(number, digits)
            if is_fragment and is_adjacent and part in second and whole not in second:
                merged[-1] = whole.replace_times(
                    left.word.start, max(left.word.end, right.word.end)
                )
                break
        else:
            merged.append(right)
    return merged


def normalize_repeated_words(copies: Words, second: Words, config: ReconciliationConfig) -> Words:
    """Give each run of `second` that resembles the repeated word its most common spelling.

    Short pieces count the `copies` of a word well, but lack the context to spell it.
    """
    if len({join_normalized_words([item]) for item in copies[:2]}) != 1:  # a repeated phrase
        return second
    is_similar = np.array([is_similar_text(copies[:1], [item], config) for item in second], bool)
    is_unsure = np.array([item.word.probability < config.min_confidence for item in second], bool)
    normalized = list(second)
    for start, end in find_true_ranges(is_similar | is_unsure):
        if is_similar[start:end].sum() < max((end - start) / 2, 2):
            continue
        texts = [item.word.word for item in (*copies, *second[start:end])]
        ((spelling, _),) = Counter(map(normalize_word, texts)).most_common(1)
        text = next(text for text in texts if normalize_word(text) == spelling)
        for index, item in enumerate(second[start:end], start):
            if normalize_word(item.word.word) != spelling:
                normalized[index] = item.replace_text(text)
    return normalized


def join_normalized_words(words: Words) -> str:
    """Return the text of `words` without case, spaces and punctuation."""
    return "".join(normalize_word(item.word.word) for item in words)


def is_similar_text(first: Words, second: Words, config: ReconciliationConfig) -> bool:
    """Return whether two texts have enough characters in common to sound alike."""
    similarity = compute_similarity(join_normalized_words(first), join_normalized_words(second))
    return similarity >= config.min_similarity


def is_much_longer(words: Words, other: Words, config: ReconciliationConfig) -> bool:
    """Return whether `words` has far more characters than `other`."""
    limit = config.length_ratio * len(join_normalized_words(other))
    return len(join_normalized_words(words)) > limit + config.length_margin_characters


def _find_anchors(
    issue: Issue, first: Words, second: Words, config: ReconciliationConfig
) -> Iterator[tuple[int, int, int]]:
    """Yield the matching blocks that are no coincidence. Two languages are never interleaved."""
    texts = ([normalize_word(item.word.word) for item in words] for words in (first, second))
    for first_index, second_index, size in find_matching_blocks(*texts):
        is_coincidence = size == 1 and _are_far_apart(
            first[first_index].word, second[second_index].word, config
        )
        if not size or not (is_coincidence or Reason.FOREIGN_LANGUAGE in issue.reasons):
            yield first_index, second_index, size


def _are_far_apart(first: Word, second: Word, config: ReconciliationConfig) -> bool:
    """Compare end times, unless the words overlap: a pass can extend a word over later speech."""
    overlap_seconds = min(first.end, second.end) - max(first.start, second.start)
    is_offset = abs(first.end - second.end) > config.max_anchor_offset_seconds
    return is_offset and overlap_seconds < config.boundary_tolerance_seconds


def _overlaps_words(words: Words, others: Words) -> bool:
    """Return whether at least three, and most, of `words` have their midpoint in `others`."""
    midpoints = [(item.word.start + item.word.end) / 2 for item in words]
    count = sum(any(o.word.start < midpoint < o.word.end for o in others) for midpoint in midpoints)
    return count > max(len(words) / 2, 2)


def _merge_matching_words(issue: Issue, first: SegmentWord, second: SegmentWord) -> SegmentWord:
    """Take the second pass's times, and its punctuation if the first is flagged for having none."""
    merged, text = first.replace_times(second.word.start, second.word.end), first.word.word
    word_issue = issue.filter_by_words([first.word])
    if word_issue and Reason.UNPUNCTUATED in word_issue.reasons and text[-1].isalnum():
        return merged.replace_text(text.removesuffix(text.lstrip()) + second.word.word.lstrip())
    return merged
