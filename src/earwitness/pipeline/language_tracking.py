"""Detect a window's language, and code-switching in it, which would be translated or skipped."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from earwitness.arrays import find_true_ranges
from earwitness.asr.language_prior import LanguageConfig, LanguagePrior
from earwitness.asr.recognizer import EncodedWindow, LanguageScores, Recognizer
from earwitness.asr.window import SpeechWindow


@dataclass(frozen=True)
class LanguageSpan:
    """A part of a window in one language, with its encoding if it is the whole window."""

    window: SpeechWindow
    language: str
    encoded: EncodedWindow | None = None


async def split_by_language(
    recognizer: Recognizer, encoded: EncodedWindow, prior: LanguagePrior
) -> list[LanguageSpan]:
    """Return the consecutive spans of a window that are each in one language.

    Scores on parts of the existing encoding are cheap, but biased toward the window's language.
    They only select suspect phrases, which are then encoded and scored in isolation.
    """
    window = encoded.window
    main_language = prior.select_language(await recognizer.detect_language(encoded), window)
    phrases = _split_phrases(window, prior.config)
    if len(phrases) == 1:
        return [LanguageSpan(window, main_language, encoded)]
    scores = [await recognizer.detect_language(encoded, frames) for frames in phrases]
    labeled = []
    candidates = find_language_candidates(scores, main_language, prior.config)
    for candidate, frames in _merge_adjacent(list(zip(candidates, phrases, strict=True))):
        language = main_language
        if candidate:
            (isolated,) = await recognizer.encode([window[frames]])
            isolated_scores = await recognizer.detect_language(isolated)
            language = prior.select_language(isolated_scores, window[frames], main_language)
        labeled.append((language, frames))
    spans = _merge_adjacent(labeled)
    whole = encoded if len(spans) == 1 else None
    return [LanguageSpan(window[frames], language, whole) for language, frames in spans]


def find_language_candidates(
    phrases: Sequence[LanguageScores], language: str, config: LanguageConfig
) -> Iterator[str | None]:
    """Yield for each phrase None if it is in `language`, or else its likely language or "?"."""
    is_confident_elsewhere = max(scores[language] for scores in phrases) > config.confident_logprob
    for scores in phrases:
        best = max(scores, key=scores.__getitem__)
        is_outscored = scores[best] - scores[language] > config.min_logprob_margin
        if is_outscored or (is_confident_elsewhere and scores[language] < config.uncertain_logprob):
            yield best if scores[best] > config.uncertain_logprob else "?"
        else:
            yield None


def _split_phrases(window: SpeechWindow, config: LanguageConfig) -> list[slice]:
    """Split `window` in the middle of its pauses, the longest pause first."""
    min_level_db = np.percentile(window.levels_db, 95) - config.voiced_range_db
    is_voiced = (window.speech_logits > 0) & (window.levels_db > min_level_db)
    cuts = [0, len(window)]
    for start, end in sorted(find_true_ranges(~is_voiced), key=lambda pause: pause[0] - pause[1]):
        middle = (start + end) // 2
        voiced_count = min(is_voiced[min(cut, middle) : max(cut, middle)].sum() for cut in cuts)
        if end - start >= config.min_pause_frames and voiced_count >= config.min_phrase_frames:
            cuts.append(middle)
    return [slice(*pair) for pair in pairwise(sorted(cuts))]


def _merge_adjacent[T](labeled: Sequence[tuple[T, slice]]) -> list[tuple[T, slice]]:
    """Merge consecutive frame ranges that have the same label."""
    groups = (list(group) for _, group in groupby(labeled, lambda pair: pair[0]))
    return [(group[0][0], slice(group[0][1].start, group[-1][1].stop)) for group in groups]
