"""Whisper's implementation of the `Recognizer` and `RecognizerFactory` protocols."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from operator import lt

import numpy as np

from earwitness.arrays import softmax
from earwitness.asr.options import TranscribeOptions
from earwitness.asr.recognizer import DecodingOptions, EncodedWindow, Hypothesis, LanguageScores
from earwitness.asr.window import SpeechWindow
from earwitness.errors import OptionError
from earwitness.models.whisper.features import compute_log_mel
from earwitness.models.whisper.hypothesis import HypothesisBuilder, WordTokens
from earwitness.models.whisper.loading import WhisperModel
from earwitness.models.whisper.logit_processors import TokenConstraints
from earwitness.models.whisper.prompt import PromptContext, build_prompt
from earwitness.models.whisper.repetition import find_text_loop, find_token_loop
from earwitness.models.whisper.runner import DecoderRunner
from earwitness.models.whisper.search.greedy import NoSpeechFilter, SearchConfig
from earwitness.models.whisper.search.speculative import DraftModel
from earwitness.models.whisper.token_merging import UNMERGED, KeepRatios, get_keep_ratios
from earwitness.reasons import Reason
from earwitness.transcript import LeftOut, Word


class WhisperRecognizer:
    """Implements `Recognizer`, which documents the methods."""

    def __init__(
        self,
        runner: DecoderRunner,
        options: TranscribeOptions,
        no_speech_filter: NoSpeechFilter | None = None,
    ) -> None:
        self._runner, self._options, self._no_speech_filter = runner, options, no_speech_filter
        self._model, self._config = runner.model, runner.model.backend.config
        self._heads = [(head.block, head.index) for head in self._model.alignment_heads]
        self._context = PromptContext(
            self._model.tokenizer, options, self._config.context_length // 2 - 1
        )
        self.capabilities, self.tokenize = self._config.capabilities, self._model.tokenizer.encode
        self.notes = [*self._model.runtime.notes, *self._context.notes]

    async def encode(
        self, windows: Sequence[SpeechWindow], is_lossy: bool = False, language: str | None = None
    ) -> list[EncodedWindow]:
        """Run the encoder, with token merging if `is_lossy`."""
        encoded = []
        for window in windows:
            features = compute_log_mel(window.samples, self._config.mel_bins)
            keep_ratios = self._get_keep_ratios(window, language) if is_lossy else UNMERGED
            output = self._model.backend.encode(features, keep_ratios)
            encoded.append(EncodedWindow(window, output, is_lossy, language))
        return encoded

    async def detect_language(
        self, encoded: EncodedWindow, frames: slice | None = None
    ) -> LanguageScores:
        """Score the language tokens that follow the start-of-transcript token."""
        special, candidates = self._config.tokens, self._options.languages
        if len(candidates) == 1:
            return {candidates[0]: 0.0}
        output = encoded.encoder_output
        with self._runner.open_sequence(output.select_frames(frames) if frames else output) as id_:
            (logits,) = self._runner.score_tokens(id_, [special.start_of_transcript])
        probabilities = softmax(logits[[special.languages[code] for code in candidates]])
        return dict(zip(candidates, np.log(probabilities + 1e-12).tolist(), strict=True))

    async def decode(self, encoded: EncodedWindow, options: DecodingOptions) -> Hypothesis:
        """Generate tokens, and time their words by the cross-attention of the same pass."""
        await self._undo_excess_merging(encoded, options.language)
        window, context = encoded.window, []
        if options.use_prompt:
            context = self._context.get_tokens(options.language, options.stabilize_script)
        config = self._create_search_config(window, options, context)
        with self._runner.open_sequence(encoded.encoder_output, self._heads) as sequence_id:
            decoded = await self._runner.generate(sequence_id, config, window.samples)
            if not decoded.tokens:
                reason = Reason.NO_SPEECH_PROBABILITY.value
                return Hypothesis(left_out=[LeftOut(window.start, window.end, "", reason)])
            attention = self._runner.batch.get_cross_attention(sequence_id)
        attention = attention[:, len(config.prompt) - 1 :]
        builder = HypothesisBuilder(self._model, window, decoded.tokens, attention)
        hypothesis = builder.build_hypothesis(decoded, options.language)
        return replace(hypothesis, prompt=self._model.tokenizer.decode(context))

    async def align(
        self, encoded: EncodedWindow, words: Sequence[str], language: str
    ) -> list[Word]:
        """Teacher-force `words` in one decoder pass, and time them by its cross-attention."""
        await self._undo_excess_merging(encoded, language)
        special, pieces = self._config.tokens, [self.tokenize(word) for word in words]
        prompt = [*build_prompt(special, language), special.first_timestamp]
        tokens = [token for piece in pieces for token in piece]
        if not all(pieces) or len(prompt + tokens) > self._config.context_length:
            limit = self._config.context_length - len(prompt)
            raise OptionError(
                f"each of words must be non-empty, and all must fit in {limit} tokens"
            )
        with self._runner.open_sequence(encoded.encoder_output, self._heads) as sequence_id:
            logits = self._runner.score_tokens(sequence_id, prompt + tokens)[len(prompt) - 1 : -1]
            attention = self._runner.batch.get_cross_attention(sequence_id)[:, len(prompt) - 1 :]
        probabilities = softmax(logits[:, : special.end_of_text])[np.arange(len(tokens)), tokens]
        ranges = pairwise(accumulate(map(len, pieces), initial=0))
        word_tokens = [WordTokens(w, range(*pair)) for w, pair in zip(words, ranges, strict=True)]
        builder = HypothesisBuilder(self._model, encoded.window, tokens, attention)
        return builder.build_words(word_tokens, probabilities.tolist())

    def _get_keep_ratios(self, window: SpeechWindow, language: str | None) -> KeepRatios:
        if self._model.runtime.exact or self._model.runtime.torch_device:  # neither merges
            return UNMERGED
        return get_keep_ratios(self._model.fingerprint, len(window), language)

    async def _undo_excess_merging(self, encoded: EncodedWindow, language: str) -> None:
        """Encode again if the expected language allowed more merging than `language` does."""
        used = self._get_keep_ratios(encoded.window, encoded.expected_language)
        allowed = self._get_keep_ratios(encoded.window, language)
        if encoded.is_lossy and any(map(lt, used, allowed, strict=True)):
            (again,) = await self.encode([encoded.window], is_lossy=True, language=language)
            encoded.encoder_output, encoded.expected_language = again.encoder_output, language

    def _create_search_config(
        self, window: SpeechWindow, options: DecodingOptions, context: list[int]
    ) -> SearchConfig:
        special, max_length = self._config.tokens, self._config.context_length
        translate = self._options.translate
        prompt = build_prompt(special, options.language, translate, options.timestamps, context)
        constraints = TokenConstraints(options.timestamps, capitalize=options.capitalize)
        if options.is_complete:
            speech_end = int(np.flatnonzero(window.is_speech).max(initial=-1)) + 1
            constraints = replace(
                constraints, speech_frame_count=speech_end, frame_count=len(window)
            )
        detect_text_loop = partial(find_text_loop, self._model.tokenizer, special.end_of_text)
        return SearchConfig(
            special,
            prompt,
            max_token_count=min(max_length // 2, max_length - len(prompt)),
            constraints=constraints,
            detect_loop=(
                detect_text_loop
                if options.loop_repair == "text"
                else options.loop_repair and find_token_loop
            ),
            max_repair_count=options.max_repair_count,
            stop_at_unrepaired_loop=options.loop_repair == "text",
            no_speech_filter=self._no_speech_filter,
        )


@dataclass(frozen=True)
class WhisperRecognizerFactory:
    """Implements `RecognizerFactory`."""

    model: WhisperModel
    draft: DraftModel | None = None
    no_speech_filter: NoSpeechFilter | None = None

    def create_runner(self, extra_slot_count: int) -> DecoderRunner:
        """Allocate the key-value caches of the model and of its draft."""
        capacity = self.model.backend.batch_size + extra_slot_count
        return DecoderRunner(self.model, capacity, self.draft)

    def create_recognizer(
        self, runner: DecoderRunner, options: TranscribeOptions
    ) -> WhisperRecognizer:
        """Create one request's recognizer."""
        return WhisperRecognizer(runner, options, self.no_speech_filter)
