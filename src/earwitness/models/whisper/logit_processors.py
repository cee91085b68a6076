"""Whisper's logit processors and greedy token selection, over a batch of sequences."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from earwitness.arrays import Float32Array
from earwitness.models.whisper.config import SpecialTokens
from earwitness.models.whisper.tokenizer import Tokenizer

MAX_INITIAL_TIMESTAMP_FRAMES = 50  # as in openai-whisper
TIMESTAMP_TOLERANCE_FRAMES = 25


@dataclass(frozen=True)
class TokenConstraints:
    """What the logit processors enforce on one sequence. The defaults are openai-whisper's.

    Attributes:
        timestamps: Whether timestamp tokens delimit segments, or are all banned.
        speech_frame_count: A segment that opens well before this frame cannot be empty. Whisper
            would stop there, expecting to decode it in a next window.
        frame_count: A timestamp from this frame on ends the sequence.
        capitalize: Whether the first text token cannot be lower case.
    """

    timestamps: bool = True
    speech_frame_count: int = 0
    frame_count: float = math.inf
    capitalize: bool = False


class Prefix(NamedTuple):
    """The tokens that a sequence has generated, and the constraints on its next one."""

    tokens: Sequence[int]
    constraints: TokenConstraints
    banned_token: int | None = None


class TokenChoice(NamedTuple):
    """A selected token."""

    token: int
    logprob: float
    text_probability: float  # among the text tokens only; 0 for any other token


class TokenSelector:
    """Applies the logit processors in place, and selects the most probable tokens."""

    def __init__(self, special: SpecialTokens, tokenizer: Tokenizer) -> None:
        self._special, self._tokenizer = special, tokenizer
        control_tokens = range(special.end_of_text + 1, special.first_timestamp)
        self._suppressed_tokens = np.array([*special.suppressed, *control_tokens])

    def select_tokens(self, logits: Float32Array, prefixes: Sequence[Prefix]) -> list[TokenChoice]:
        """Return the next token of each of `prefixes`, from `logits` (prefixes, vocabulary)."""
        self._suppress_tokens(logits, prefixes)
        self._apply_timestamp_rules(logits, prefixes)
        self._prefer_timestamps(logits)
        self._capitalize_first_word(logits, prefixes)
        end, tokens = self._special.end_of_text, logits.argmax(axis=1)
        weights = np.exp(logits - np.take_along_axis(logits, tokens[:, None], axis=1))
        sums = (part.sum(axis=1).tolist() for part in (weights[:, :end], weights[:, end:]))
        return [
            TokenChoice(
                token, -math.log(text_sum + other_sum), 1 / text_sum if token < end else 0.0
            )
            for token, text_sum, other_sum in zip(tokens.tolist(), *sums, strict=True)
        ]

    def _suppress_tokens(self, logits: Float32Array, prefixes: Sequence[Prefix]) -> None:
        logits[:, self._suppressed_tokens] = -np.inf
        for row, prefix in zip(logits, prefixes, strict=True):
            if not prefix.tokens:
                row[self._special.suppressed_at_start] = -np.inf
            if prefix.banned_token is not None:
                row[prefix.banned_token] = -np.inf

    def _apply_timestamp_rules(self, logits: Float32Array, prefixes: Sequence[Prefix]) -> None:
        end, first_timestamp = self._special.end_of_text, self._special.first_timestamp
        ban_text, ban_end, min_frame, max_frame = map(
            np.array, zip(*map(self._get_timestamp_limits, prefixes), strict=True)
        )
        logits[ban_text, :end] = logits[ban_end, end] = -np.inf
        timestamps = logits[:, first_timestamp:]
        frames = np.arange(timestamps.shape[1])
        timestamps[(frames < min_frame[:, None]) | (frames > max_frame[:, None])] = -np.inf

    def _get_timestamp_limits(self, prefix: Prefix) -> tuple[bool, bool, int, float]:
        """Return whether text and end-of-text are banned, and the range of allowed timestamps.

        The grammar is (opening timestamp, text, closing timestamp), repeated. A segment can open
        where the previous one closed, but must close later than it opened.
        """
        tokens, constraints, first_timestamp = *prefix[:2], self._special.first_timestamp
        if not constraints.timestamps:
            return False, False, 0, -1
        if not tokens:
            return True, True, 0, MAX_INITIAL_TIMESTAMP_FRAMES
        frame = max(tokens) - first_timestamp
        if tokens[-1] < first_timestamp:  # inside a segment
            return False, False, frame + 1, math.inf
        if len(tokens) == 1:
            return False, False, 0, -1
        if frame >= constraints.frame_count:
            return True, False, 0, -1
        if tokens[-2] < first_timestamp:  # a segment has just closed
            return True, False, frame, math.inf
        return False, frame + TIMESTAMP_TOLERANCE_FRAMES < constraints.speech_frame_count, 0, -1

    def _prefer_timestamps(self, logits: Float32Array) -> None:
        """Force a timestamp where all timestamps together outweigh the best other token."""
        first_timestamp = self._special.first_timestamp
        timestamps = logits[:, first_timestamp:]
        best = timestamps.max(axis=1)
        with np.errstate(invalid="ignore"):  # NaN, which compares false, if all are banned
            total = best + np.log(np.exp(timestamps - best[:, None]).sum(axis=1))
        logits[total > logits[:, :first_timestamp].max(axis=1), :first_timestamp] = -np.inf

    def _capitalize_first_word(self, logits: Float32Array, prefixes: Sequence[Prefix]) -> None:
        end, decode = self._special.end_of_text, self._tokenizer.decode
        for row, (tokens, constraints, _) in zip(logits, prefixes, strict=True):
            if constraints.capitalize and min(tokens, default=end) >= end:
                while (best := int(row.argmax())) < end and decode([best]).lstrip()[:1].islower():
                    row[best] = -np.inf
