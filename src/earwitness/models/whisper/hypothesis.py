"""Turn generated tokens into segments with timed words."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple

from earwitness.arrays import Float32Array
from earwitness.asr.recognizer import Hypothesis
from earwitness.asr.window import SpeechWindow
from earwitness.models.whisper.loading import WhisperModel
from earwitness.models.whisper.repetition import Loop
from earwitness.models.whisper.search.greedy import DecodedSequence
from earwitness.models.whisper.word_timestamps import align_words
from earwitness.reasons import Reason
from earwitness.text.editing import replace_words
from earwitness.text.words import group_words, has_letters
from earwitness.transcript import LeftOut, Segment, Word


class WordTokens(NamedTuple):
    """A word's text, and the indices of its tokens in the sequence."""

    text: str
    indices: Sequence[int]


@dataclass(frozen=True)
class HypothesisBuilder:
    """Builds the result for one sequence.

    Attributes:
        model: The model that produced the sequence.
        window: The audio.
        tokens: The sequence without its prompt.
        attention: (alignment heads, tokens, frames), from the step that predicted each token.
    """

    model: WhisperModel
    window: SpeechWindow
    tokens: list[int]
    attention: Float32Array

    def build_hypothesis(self, decoded: DecodedSequence, language: str) -> Hypothesis:
        """Split the tokens into segments and words, and time the words."""
        special, ranges = self.model.backend.config.tokens, self._split_segments()
        groups = [self._group_words(indices) for indices in ranges]
        word_tokens = [word for group in groups for word in group]
        words = self.build_words(word_tokens, [each.text_probability for each in decoded.choices])
        text = self._decode_text(self.tokens).strip().encode()
        template = Segment(
            *(self.window.start, self.window.end, "", language),
            seek=2 * self.window.start_frame,
            avg_logprob=round(sum(each.logprob for each in decoded.choices) / len(self.tokens), 4),
            compression_ratio=round(len(text) / len(zlib.compress(text)), 4),
            no_speech_prob=decoded.no_speech_prob,
        )
        word_ranges = pairwise(accumulate(map(len, groups), initial=0))
        last_tokens = self.tokens[ranges[-1]]
        is_closed = len(last_tokens) > 1 and last_tokens[-1] > special.end_of_text
        return Hypothesis(
            segments=[
                replace(replace_words(template, words[start:end]), tokens=self.tokens[indices])
                for indices, (start, end) in zip(ranges, word_ranges, strict=True)
                if end > start
            ],
            left_out=[self._report_loop(*each, word_tokens, words) for each in decoded.rollbacks],
            reached_token_limit=self.tokens[-1] != special.end_of_text,
            decoded_frame_count=(
                None
                if len(ranges) == 1 or is_closed
                else self.tokens[ranges[-1].start - 1] - special.first_timestamp
            ),
            is_last_segment_open=bool(groups[-1]) and last_tokens[-1] < special.end_of_text,
        )

    def build_words(
        self, word_tokens: Sequence[WordTokens], probabilities: Sequence[float]
    ) -> list[Word]:
        """Time the words, and average the `probabilities` of each word's tokens."""
        spoken = [self._drop_punctuation(word.indices) for word in word_tokens]
        spans = align_words(self.attention, self.model.alignment_heads, spoken, self.window)
        return [
            Word(word.text, *span, round(fmean(probabilities[index] for index in indices), 4))
            for word, span, indices in zip(word_tokens, spans, spoken, strict=True)
        ]

    def _split_segments(self) -> list[slice]:
        """Return each segment's token indices. A new segment starts between two timestamps."""
        special = self.model.backend.config.tokens
        token_count = len(self.tokens) - (self.tokens[-1] == special.end_of_text)
        is_timestamp = [token >= special.first_timestamp for token in self.tokens]
        cuts = [i for i in range(1, token_count) if is_timestamp[i - 1] and is_timestamp[i]]
        return [slice(*pair) for pair in pairwise([0, *cuts, token_count])]

    def _group_words(self, segment: slice) -> list[WordTokens]:
        end_token = self.model.backend.config.tokens.end_of_text
        indices = [i for i in range(segment.start, segment.stop) if self.tokens[i] < end_token]
        words = group_words(
            self.model.tokenizer.split_on_unicode([self.tokens[i] for i in indices])
        )
        ranges = pairwise(accumulate((token_count for _, token_count in words), initial=0))
        return [
            WordTokens(text, indices[start:end])
            for (text, _), (start, end) in zip(words, ranges, strict=True)
            if text.strip()
        ]

    def _drop_punctuation(self, indices: Sequence[int]) -> Sequence[int]:
        """Keep the spoken tokens: punctuation has no bearing on a word's time or probability."""
        texts = {index: self.model.tokenizer.decode([self.tokens[index]]) for index in indices}
        return [i for i, text in texts.items() if not text.strip() or has_letters(text)] or indices

    def _report_loop(
        self, loop: Loop, removed: list[int], word_tokens: list[WordTokens], words: list[Word]
    ) -> LeftOut:
        """Return the `removed` copies, at the time of the copy that was kept."""
        kept = [
            word
            for word, (_, indices) in zip(words, word_tokens, strict=True)
            if indices[-1] >= loop.start and indices[0] < loop.end
        ]
        start, end = (kept[0].start, kept[-1].end) if kept else (self.window.start, self.window.end)
        return LeftOut(start, end, self._decode_text(removed), Reason.LOOP.value)

    def _decode_text(self, tokens: Sequence[int]) -> str:
        end_token = self.model.backend.config.tokens.end_of_text
        return self.model.tokenizer.decode([token for token in tokens if token < end_token])
