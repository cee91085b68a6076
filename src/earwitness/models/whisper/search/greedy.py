"""Greedy search for one sequence, with loop repair and the no-speech filter."""

import logging
from dataclasses import dataclass, field

from earwitness.arrays import Float32Array, softmax
from earwitness.models.whisper.backend import DecoderInput, LowRankUpdate
from earwitness.models.whisper.config import SpecialTokens
from earwitness.models.whisper.logit_processors import Prefix, TokenChoice, TokenConstraints
from earwitness.models.whisper.repetition import Loop, LoopDetector

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class NoSpeechFilter:
    """Applies `updates` from a no-speech probability of `gate`, and rejects above `threshold`."""

    updates: tuple[LowRankUpdate, ...]
    gate: float
    threshold: float


@dataclass(frozen=True)
class SearchConfig:
    """The inputs of a search."""

    special: SpecialTokens
    prompt: list[int]  # all tokens before the first generated one
    max_token_count: int
    constraints: TokenConstraints = field(default_factory=TokenConstraints)
    detect_loop: LoopDetector | None = None
    max_repair_count: int = 3
    stop_at_unrepaired_loop: bool = False
    no_speech_filter: NoSpeechFilter | None = None


@dataclass
class DecodedSequence:
    """The output of a search. A window that the no-speech filter rejects has no tokens."""

    no_speech_prob: float = 0.0
    tokens: list[int] = field(default_factory=list)  # including end-of-text, if it was reached
    choices: list[TokenChoice] = field(default_factory=list)  # one for each token
    rollbacks: list[tuple[Loop, list[int]]] = field(default_factory=list)  # and the removed tokens


class GreedySearch:
    """The state of one sequence. In each step, `DecoderRunner` calls its methods in this order."""

    def __init__(self, config: SearchConfig) -> None:
        self.config, self.result, self.is_finished = config, DecodedSequence(), False
        self.cached_token_count = 0  # the part of the key-value cache that is still valid
        self._banned_token: int | None = None
        self._filter = config.no_speech_filter
        self._updates = self._filter.updates if self._filter and not self._filter.gate else ()

    def create_input(self, sequence_id: int) -> DecoderInput:
        """Return the tokens that follow the cached ones: the prompt, or the latest token."""
        if self.cached_token_count:
            return DecoderInput(sequence_id, self.result.tokens[-1:], 1, self._updates)
        prompt = self.config.prompt
        scored_count = len(prompt) - prompt.index(self.config.special.start_of_transcript)
        return DecoderInput(sequence_id, prompt, scored_count, self._updates)

    def read_logits(self, logits: Float32Array) -> list[Float32Array]:
        """Return the rows of `logits` to select tokens from, in order; there may be none.

        The gate is evaluated on the prompt's own step, so it costs nothing while it is closed.
        """
        if not self.cached_token_count:
            probability = compute_no_speech_probability(logits[0], self.config.special)
            self.result.no_speech_prob, filter_ = probability, self._filter
            if filter_ and filter_.updates and not self._updates and probability >= filter_.gate:
                logger.debug("no_speech_prob=%.3f: the projection's gate opens", probability)
                self._updates = filter_.updates
                return []
            if filter_ and probability > filter_.threshold:
                logger.debug("no_speech_prob=%.3f: window rejected", probability)
                self.is_finished = True
                return []
        return [logits[-1]]

    def get_prefix(self) -> Prefix:
        """Return the logit processors' input for the next token."""
        return Prefix(self.result.tokens, self.config.constraints, self._banned_token)

    def append_token(self, choice: TokenChoice) -> bool:
        """Append a token and repair any loop. Return whether the next row of logits applies."""
        config, result = self.config, self.result
        result.tokens.append(choice.token)
        result.choices.append(choice)
        self.is_finished, self._banned_token = choice.token == config.special.end_of_text, None
        if not self.is_finished:
            self._repair_loop()
        self.is_finished |= len(result.tokens) >= config.max_token_count
        self.cached_token_count = len(config.prompt) + len(result.tokens) - 1
        return False

    def _repair_loop(self) -> None:
        """If the tokens end in a loop, roll back to one copy, and ban the token that repeats it."""
        config, result = self.config, self.result
        can_continue = len(result.rollbacks) < config.max_repair_count
        if not (config.detect_loop and (can_continue or config.stop_at_unrepaired_loop)):
            return
        if loop := config.detect_loop(result.tokens):
            logger.debug("loop: rolled back from %d to %d tokens", len(result.tokens), loop.end)
            result.rollbacks.append((loop, result.tokens[loop.end :]))
            del result.tokens[loop.end :], result.choices[loop.end :]
            self._banned_token, self.is_finished = loop.banned_token, not can_continue


def compute_no_speech_probability(logits: Float32Array, special: SpecialTokens) -> float:
    """Return the no-speech probability, from the logits at the start-of-transcript token."""
    return float(softmax(logits)[special.no_speech])
