"""Decode a window and verify the result: detect issues, decode them again, and reconcile."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from earwitness.asr.language_prior import LanguagePrior
from earwitness.asr.recognizer import DecodingOptions, EncodedWindow, Hypothesis, Recognizer
from earwitness.asr.window import SpeechWindow
from earwitness.reasons import Reason
from earwitness.text import editing
from earwitness.text.sentences import split_sentences
from earwitness.text.words import normalize_word
from earwitness.transcript import LeftOut, Passage, Review, Word
from earwitness.vad.detector import VoiceActivityDetector
from earwitness.verification import detectors
from earwitness.verification.comparison import merge_number_fragments
from earwitness.verification.config import VerificationConfig
from earwitness.verification.issues import Issue, merge_issues
from earwitness.verification.reconciliation import reconcile_hypotheses
from earwitness.verification.redecoding import plan_redecoding, redecode_span
from earwitness.verification.sentence_filter import check_sentence

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verifier:
    """Transcribes windows of one language each, under the default guard.

    Attributes:
        recognizer: Runs both passes.
        vad: Has the final say on whether a span holds speech, since a recognizer repeats its
            hallucination on the same noise.
        prior: The recording's languages up to and including the window.
        can_change_language: Whether the request has several candidate languages.
        config: The thresholds.
    """

    recognizer: Recognizer
    vad: VoiceActivityDetector
    prior: LanguagePrior
    can_change_language: bool
    config: VerificationConfig = field(default_factory=VerificationConfig)

    async def transcribe(self, encoded: EncodedWindow, language: str) -> Passage:
        """Return the verified text of a window, what was removed from it, and what to review."""
        options = DecodingOptions(language, "text", is_complete=True, stabilize_script=True)
        hypothesis, window = await self._decode_with_punctuation(encoded, options), encoded.window
        logger.debug("%.2f-%.2f s: first pass %r", window.start, window.end, hypothesis.text)
        if self._is_guess(hypothesis.words) and self.vad.is_borderline(window):
            logger.debug("window removed: both the VAD and the recognizer are unsure")
            guess = editing.create_left_out(hypothesis.words, Reason.LOW_CONFIDENCE)
            review = Review(guess.start, guess.end, guess.reason)
            return Passage([], [guess, *hypothesis.left_out], [review])
        return await self._resolve_issues(hypothesis, window, options)

    async def _decode_with_punctuation(
        self, encoded: EncodedWindow, options: DecodingOptions
    ) -> Hypothesis:
        """Decode, and retry with a capital if the text is unpunctuated lower case."""
        first, config = await self.recognizer.decode(encoded, options), self.config.detectors
        is_unpunctuated = any(detectors.find_unpunctuated_words(first.words, config))
        if is_unpunctuated and first.text.lstrip()[0].islower():
            logger.debug("no punctuation in %r; decoding with a capital", first.text)
            second = await self.recognizer.decode(encoded, replace(options, capitalize=True))
            if second.words and not any(detectors.find_unpunctuated_words(second.words, config)):
                return second
        return first

    async def _resolve_issues(
        self, hypothesis: Hypothesis, window: SpeechWindow, options: DecodingOptions
    ) -> Passage:
        config, issues = self.config, self._find_issues(hypothesis, window)
        items, loops = editing.flatten_segments(hypothesis.segments), list(hypothesis.left_out)
        left_out: list[LeftOut] = []
        unresolved: list[Issue] = []
        for issue, frames in plan_redecoding(issues, hypothesis.words, window, config.redecoding):
            window, has_speech = self._recheck_speech(issue, window)
            logger.debug("%s: flagged, speech=%s", issue, has_speech)
            if not has_speech:
                removed = _select_words(items, issue.start, issue.end)
                if words := editing.get_words(items[removed]):
                    left_out.append(editing.create_left_out(words, Reason.WORDS_OUTSIDE_SPEECH))
                del items[removed]
                continue
            span = window[frames]
            second_pass = await self._redecode(issue, span, options)
            second = editing.flatten_segments(second_pass.segments)
            first = _select_words(items, span.start, span.end)
            result = reconcile_hypotheses(issue, items[first], second, window, config)
            items[first] = result.words
            items = merge_number_fragments(items, second, config.reconciliation)
            loops += second_pass.left_out
            left_out += result.left_out
            unresolved += result.unresolved
        items = editing.enforce_monotonic_times(items, window.start, window.end)
        passage = Passage(editing.build_segments(items))
        left_out += [loop for loop in loops if not _is_loop_restored(loop, passage.words)]
        left_out.sort(key=lambda item: item.start)
        return Passage(passage.segments, left_out, self._create_review(passage, window, unresolved))

    def _find_issues(self, hypothesis: Hypothesis, window: SpeechWindow) -> list[Issue]:
        sentence_issues = (
            check_sentence(
                sentence,
                segment,
                self.prior.get_ratio(segment.language),
                self.config.sentence_filter,
            )
            for segment in hypothesis.segments
            for sentence in split_sentences(segment.words)
        )
        issues = detectors.find_issues(hypothesis, window, self.config.detectors)
        return [*issues, *filter(None, sentence_issues)]

    def _recheck_speech(self, issue: Issue, window: SpeechWindow) -> tuple[SpeechWindow, bool]:
        """Return `window` with any missed speech at `issue` marked, and whether it has speech."""
        tolerance = self.config.word_time_tolerance_seconds
        frames = window.get_frame_slice(issue.start - tolerance, issue.end + tolerance)
        if not window.is_speech[frames].any() and (
            detectors.is_syllable(issue, window, self.config.detectors)
            or self.vad.contains_speech(window[frames])
        ):
            window = window.mark_speech(frames)
        return window, bool(window.is_speech[frames].any())

    async def _redecode(
        self, issue: Issue, span: SpeechWindow, options: DecodingOptions
    ) -> Passage:
        if Reason.FOREIGN_LANGUAGE in issue.reasons:
            options = replace(options, language=self.prior.main_language or options.language)
        use_prompt = Reason.PROMPT_ECHO not in issue.reasons
        options = replace(options, use_prompt=use_prompt, max_repair_count=1)
        passage = await redecode_span(self.recognizer, span, options, self.config)
        # The first pass may have skipped the speech because it is in another language.
        confidence = detectors.compute_confidence(passage.words) if passage.words else 0
        is_unsure = confidence < self.config.redecoding.language_check_confidence
        if Reason.UNTRANSCRIBED_SPEECH in issue.reasons and is_unsure and self.can_change_language:
            (encoded,) = await self.recognizer.encode([span])
            scores = await self.recognizer.detect_language(encoded)
            language = self.prior.select_language(scores, span, options.language)
            if language != options.language:
                options = replace(options, language=language)
                return await redecode_span(self.recognizer, span, options, self.config)
        return passage

    def _create_review(
        self, passage: Passage, window: SpeechWindow, unresolved: list[Issue]
    ) -> list[Review]:
        gaps = detectors.find_untranscribed_speech(passage.words, window, self.config.detectors)
        guesses = [
            Issue.from_words(segment.words, Reason.LOW_CONFIDENCE)
            for segment in passage.segments
            if segment.avg_logprob < self.config.guess_logprob and self._is_guess(segment.words)
        ]
        issues = merge_issues([*unresolved, *gaps, *guesses])
        for issue in issues:
            logger.debug("%s: added to review", issue)
        return [Review(issue.start, issue.end, issue.reason.value) for issue in issues]

    def _is_guess(self, words: Sequence[Word]) -> bool:
        return bool(words) and detectors.compute_confidence(words) < self.config.guess_confidence


def _select_words(items: Sequence[editing.SegmentWord], start: float, end: float) -> slice:
    return slice(editing.count_words_before(items, start), editing.count_words_before(items, end))


def _is_loop_restored(loop: LeftOut, words: Sequence[Word]) -> bool:
    """Return whether `words` contain most of the copies that loop repair removed."""
    removed = normalize_word(loop.text)
    following = "".join(normalize_word(word.word) for word in words if word.end > loop.start)
    return bool(removed) and removed[: len(removed) * 3 // 4 + 1] in following[: 2 * len(removed)]
