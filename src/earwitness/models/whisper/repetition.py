"""Detect a loop at the end of a token sequence, and compute where to roll back to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from earwitness.models.whisper.tokenizer import Tokenizer

# CrisperWhisper 2.0's thresholds: the period in tokens -> the consecutive copies that make a loop.
_PUBLISHED_COPY_COUNTS = {1: 8, 2: 8, 3: 4, 4: 3, 5: 3}
_COPY_COUNTS = _PUBLISHED_COPY_COUNTS | dict.fromkeys(range(6, 75), 3)  # 224 tokens hold 3 x 74


@dataclass(frozen=True)
class Loop:
    """The token indices `[start, end)` of the first copy, and the token that would repeat it."""

    start: int
    end: int
    banned_token: int


type LoopDetector = Callable[[Sequence[int]], Loop | None]


def find_token_loop(tokens: Sequence[int]) -> Loop | None:
    """Find consecutive copies of up to five token ids, as published."""
    if (suffix := _find_periodic_suffix(tokens, _PUBLISHED_COPY_COUNTS)) is None:
        return None
    start, period = suffix
    return Loop(start, start + period, tokens[start])


def find_text_loop(tokenizer: Tokenizer, end_token: int, tokens: Sequence[int]) -> Loop | None:
    """Find copies of any length, ignoring timestamps. The rollback splits no character."""
    indices = [index for index, token in enumerate(tokens) if token < end_token]
    text = [tokens[index] for index in indices]
    if tokens[-1] >= end_token or (suffix := _find_periodic_suffix(text, _COPY_COUNTS)) is None:
        return None
    start, period = suffix
    end = 0
    for _, token_count in tokenizer.split_on_unicode(text[: start + 2 * period]):
        if end >= start + period or end + token_count == start + 2 * period:
            break
        end += token_count
    end = max(end, 1)
    return Loop(indices[start], indices[end], text[end])


def _find_periodic_suffix(
    tokens: Sequence[int], copy_counts: dict[int, int]
) -> tuple[int, int] | None:
    """Return the start and period of the longest repeating suffix, with the shortest period."""
    return min(
        (
            (start, period)
            for period, copy_count in copy_counts.items()
            if (start := len(tokens) - period * copy_count) >= 0
            and tokens[-1] == tokens[-1 - period]
            and tokens[start:-period] == tokens[start + period :]
        ),
        default=None,
    )
