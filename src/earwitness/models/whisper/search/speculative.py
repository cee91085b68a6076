"""Speculative decoding: a draft model proposes tokens, and the target checks them in one step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from earwitness.arrays import Array, Float32Array
from earwitness.errors import ModelError, OptionError
from earwitness.models.whisper.backend import DecoderBatch, DecoderInput
from earwitness.models.whisper.config import ModelConfig
from earwitness.models.whisper.features import compute_log_mel
from earwitness.models.whisper.loading import WhisperModel
from earwitness.models.whisper.logit_processors import Prefix, TokenChoice, TokenSelector
from earwitness.models.whisper.search.greedy import GreedySearch, SearchConfig
from earwitness.models.whisper.token_merging import KeepRatios


@dataclass(frozen=True)
class DraftConfig:
    """The thresholds of drafting. Costs are CPU estimates, in steps of the target model."""

    min_target_block_count: int = 12  # turbo's four decoder blocks are nearly as fast as a draft
    min_speedup: float = 1.15  # for "auto", since the draft's encoder has a cost too
    extra_token_cost: float = 0.14  # of checking each token beyond the first
    step_overhead_weights: float = 15e6  # the fixed cost of any model's step, as a weight count
    max_fixed_length: int = 6
    length_factor: int = 4  # times the best fixed length, since `min_probability` ends a proposal
    min_probability: float = 0.5  # the draft's own, that all of its proposed tokens are right
    prior_accepted_count: float = 4.0
    prior_rejected_count: float = 1.0
    acceptance_decay: float = 0.9
    keep_ratios: tuple[float, ...] = (0.5, 0.5, 0.5, 0.25, 0.3)  # its errors cost only time


CONFIG = DraftConfig()


@dataclass(frozen=True)
class DraftModel:
    """A model that proposes tokens for a target model."""

    model: WhisperModel
    token_map: Array  # the draft's id for each of the target's tokens
    step_cost: float  # in steps of the target
    is_automatic: bool  # whether it is skipped where it would not be faster


def load_draft_model(name: str, target: WhisperModel) -> DraftModel | None:
    """Load the draft that `name` selects: "auto", "off" or a model.

    Raises:
        ModelError: If a named model cannot be loaded.
        OptionError: If a named model's vocabulary differs from that of `target`.
    """
    if name != "auto":
        return None if name == "off" else _pair_models(name, target, is_automatic=False)
    config = target.backend.config
    if config.decoder_block_count < CONFIG.min_target_block_count or target.runtime.torch_device:
        return None
    try:
        return _pair_models("tiny" if config.tokens.languages else "tiny.en", target, True)
    except ModelError, OptionError:  # a draft affects only speed, so "auto" does without one
        return None


class DraftProposer:
    """Proposes tokens for one sequence. It encodes `samples` when it is first needed."""

    def __init__(
        self,
        draft: DraftModel,
        batch: DecoderBatch,
        target_batch: DecoderBatch,
        selector: TokenSelector,
        samples: Float32Array,
    ) -> None:
        self._draft, self._batch, self._target_batch = draft, batch, target_batch
        self._selector, self._samples = selector, samples
        self._sequence_id: int | None = None
        self._cached_tokens: list[int] = []
        self._accepted, self._rejected = CONFIG.prior_accepted_count, CONFIG.prior_rejected_count

    def propose_tokens(
        self, config: SearchConfig, tokens: Sequence[int], max_count: int
    ) -> list[int]:
        """Return up to `max_count` tokens to follow `tokens`, under the target's constraints."""
        sequence, logprob = list(tokens), 0.0
        for _ in range(min(self._get_max_length(), max_count)):
            logits = self._compute_logits([*config.prompt, *sequence])
            (choice,) = self._selector.select_tokens(logits, [Prefix(sequence, config.constraints)])
            if choice.token == config.special.end_of_text:
                break  # the target scores it after the previous token
            sequence.append(choice.token)
            if (logprob := logprob + choice.logprob) < math.log(CONFIG.min_probability):
                break
        return sequence[len(tokens) :]

    def update_acceptance(self, accepted_count: int, proposed_count: int) -> None:
        """Record a step. Counts decay toward the prior, so drafting resumes after a hard span."""
        rate, was_rejected = 1 - CONFIG.acceptance_decay, accepted_count < proposed_count
        self._accepted += accepted_count - rate * (self._accepted - CONFIG.prior_accepted_count)
        self._rejected += was_rejected - rate * (self._rejected - CONFIG.prior_rejected_count)

    def close(self) -> None:
        """Free the draft's slot."""
        if self._sequence_id is not None:
            self._batch.remove_sequence(self._sequence_id)

    def _get_max_length(self) -> int:
        if self._sequence_id is None and self._batch.sequence_count == self._batch.capacity:
            return 0
        acceptance = self._accepted / (self._accepted + self._rejected)
        length, speedup = find_best_length(acceptance, self._draft.step_cost)
        # Sequences that step together already share the cost of reading the weights.
        is_slower = self._target_batch.sequence_count > 1 or speedup < CONFIG.min_speedup
        return 0 if self._draft.is_automatic and is_slower else CONFIG.length_factor * length

    def _compute_logits(self, tokens: list[int]) -> Float32Array:
        """Return the logits after `tokens`, of shape (1, the target's vocabulary)."""
        backend, token_map = self._draft.model.backend, self._draft.token_map
        if self._sequence_id is None:
            features = compute_log_mel(self._samples, backend.config.mel_bins)
            encoded = backend.encode(features, KeepRatios(*CONFIG.keep_ratios))
            self._sequence_id = self._batch.add_sequence(encoded)
        is_cached = [old == new for old, new in zip(self._cached_tokens, tokens[:-1], strict=False)]
        cached_count = [*is_cached, False].index(False)
        self._batch.truncate_sequence(self._sequence_id, cached_count)
        self._cached_tokens, new_tokens = tokens, token_map[tokens[cached_count:]].tolist()
        (output,) = self._batch.step([DecoderInput(self._sequence_id, new_tokens)])
        return output.logits.take(token_map, axis=1)


def find_best_length(acceptance: float, step_cost: float) -> tuple[int, float]:
    """Return the proposal length with the highest expected speedup, and that speedup."""
    lengths = np.arange(1, CONFIG.max_fixed_length + 1)
    costs = 1 + lengths * (step_cost + CONFIG.extra_token_cost)
    speedups = (1 + np.cumsum(acceptance**lengths)) / costs
    return int(lengths[speedups.argmax()]), float(speedups.max())


def create_token_map(target: ModelConfig, draft: ModelConfig) -> Array:
    """Return the draft's id for each target token. large-v3's extra language shifts later ids."""
    token_map, languages = np.arange(target.tokens.vocabulary_size), draft.tokens.languages
    token_map[target.tokens.translate :] += draft.tokens.translate - target.tokens.translate
    for code, token in target.tokens.languages.items():
        token_map[token] = languages.get(code, languages["zh"])  # the extra language is Cantonese
    return token_map


def _pair_models(name: str, target: WhisperModel, is_automatic: bool) -> DraftModel:
    model = target.load_auxiliary_model(name)
    config, target_config = model.backend.config, target.backend.config
    if config.tokens.end_of_text != target_config.tokens.end_of_text:
        raise OptionError(
            f"{model.name} and {target.name} have different vocabularies; "
            "draft with an .en model for an .en model, and otherwise with a multilingual one"
        )
    step_cost = _count_step_weights(config) / _count_step_weights(target_config)
    return DraftModel(model, create_token_map(target_config, config), step_cost, is_automatic)


def _count_step_weights(config: ModelConfig) -> float:
    row_count = 14 * config.width * config.decoder_block_count + config.tokens.vocabulary_size
    return row_count * config.width + CONFIG.step_overhead_weights


class SpeculativeSearch(GreedySearch):
    """Selects the same tokens as `GreedySearch`, in fewer steps of the target model."""

    def __init__(self, config: SearchConfig, proposer: DraftProposer) -> None:
        super().__init__(config)
        self._proposer = proposer
        self._draft_tokens: list[int] = []
        self._accepted_count = 0

    def create_input(self, sequence_id: int) -> DecoderInput:
        """Return the greedy input, followed by draft tokens."""
        config, tokens = self.config, self.result.tokens
        # Proposals are wasted if the filter repeats the prompt's step, or a token is banned.
        is_wasted = self._banned_token is not None or (self._filter and not tokens)
        max_count = 0 if is_wasted else config.max_token_count - len(tokens) - 1
        draft_tokens = self._proposer.propose_tokens(config, tokens, max_count)
        self._draft_tokens, self._accepted_count = draft_tokens, 0
        greedy = super().create_input(sequence_id)
        scored_count = greedy.scored_count + len(draft_tokens)
        return replace(greedy, tokens=[*greedy.tokens, *draft_tokens], scored_count=scored_count)

    def read_logits(self, logits: Float32Array) -> list[Float32Array]:
        """Return the greedy row, followed by the row after each draft token."""
        draft_start = len(logits) - len(self._draft_tokens)
        return [*super().read_logits(logits[:draft_start]), *logits[draft_start:]]

    def append_token(self, choice: TokenChoice) -> bool:
        """Append the target's token, and return whether the draft had proposed it."""
        super().append_token(choice)
        is_match = self._draft_tokens[self._accepted_count :][:1] == [choice.token]
        if is_match and not self.is_finished and self._banned_token is None:
            self._accepted_count += 1
            return True
        self._proposer.update_acceptance(self._accepted_count, len(self._draft_tokens))
        return False
