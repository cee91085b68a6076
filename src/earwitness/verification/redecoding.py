"""The second pass: decode flagged spans in isolation, with other boundaries and no timestamps."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from earwitness.asr.recognizer import DecodingOptions, Recognizer
from earwitness.asr.window import SpeechWindow
from earwitness.audio.units import FRAME_RATE
from earwitness.transcript import Passage, Word
from earwitness.verification.config import RedecodingConfig, VerificationConfig
from earwitness.verification.detectors import (
    find_prompt_echoes,
    find_repetitions,
    find_untranscribed_speech,
)
from earwitness.verification.issues import Issue, merge_issues

logger = logging.getLogger(__name__)


def plan_redecoding(
    issues: Sequence[Issue], words: Sequence[Word], window: SpeechWindow, config: RedecodingConfig
) -> list[tuple[Issue, slice]]:
    """Return each issue with the frames of `window` to decode. Overlapping plans are merged."""
    plans: list[tuple[Issue, slice]] = []
    for issue in merge_issues(issues):
        while True:
            frames = _extend_to_pauses(issue, words, window, config)
            if not plans or window[frames].start >= window[plans[-1][1]].end:
                break
            issue = Issue.from_issues([plans.pop()[0], issue])
        plans.append((issue, frames))
    return plans


async def redecode_span(
    recognizer: Recognizer,
    span: SpeechWindow,
    options: DecodingOptions,
    config: VerificationConfig,
    is_repetition: bool = False,
) -> Passage:
    """Decode `span`; on failure retry without the prompt, and then recursively in halves.

    Halving also counts a repetition, since a model is reliable on one copy. It can write two
    copies as one, so if `is_repetition`, one untranscribed word is enough to split a piece.
    """
    limits, speech_indices = config.redecoding, np.flatnonzero(span.is_speech)
    if not len(speech_indices):
        return Passage()
    start, end = int(speech_indices[0]), int(speech_indices[-1]) + 1
    if end - start <= limits.max_piece_frames:
        piece = span[max(start - limits.margin_frames, 0) : end + limits.margin_frames]
        (encoded,) = await recognizer.encode([piece])
        hypothesis = await recognizer.decode(encoded, replace(options, timestamps=False))
        words, prompt = hypothesis.words, hypothesis.prompt
        min_frames = limits.min_word_frames if is_repetition else None
        has_copies = bool(hypothesis.left_out) or any(find_repetitions(words, config.detectors))
        has_failed = (
            has_copies
            or hypothesis.reached_token_limit
            or any(find_untranscribed_speech(words, piece, config.detectors, min_frames))
        )
        logger.debug(
            "%.2f-%.2f s: %r, failed=%s", piece.start, piece.end, hypothesis.text, has_failed
        )
        if prompt and (has_failed or any(find_prompt_echoes(words, prompt, config.detectors))):
            options = replace(options, use_prompt=False)
            return await redecode_span(recognizer, span, options, config, is_repetition)
        if not has_failed or end - start < limits.min_split_frames:
            return hypothesis
        is_repetition = is_repetition or has_copies
    quarter = (end - start) // 4
    split_index = span.find_split_frame(start + quarter, end - quarter)
    passage = Passage()
    for half in (span[:split_index], span[split_index:]):
        passage.extend(await redecode_span(recognizer, half, options, config, is_repetition))
    return passage


def _extend_to_pauses(
    issue: Issue, words: Sequence[Word], window: SpeechWindow, config: RedecodingConfig
) -> slice:
    """Return the frames of `issue`, extended to the best pause on each side and to whole words."""
    margin, extension = config.margin_frames, config.max_extension_frames
    left, right = window.get_frame_index(issue.start), window.get_frame_index(issue.end)
    # The pause can lie just inside an issue that has no words.
    inset = 0 if any(map(issue.contains, words)) else min(margin, (right - left) // 3)
    left = 0 if left <= margin else window.find_split_frame(max(left - extension, 0), left + inset)
    if right >= len(window) - margin:
        right = len(window)
    else:
        right = window.find_split_frame(right - inset, min(right + extension, len(window))) + 1
    start, end = (window.start + index / FRAME_RATE for index in (left, right))
    start = next((word.start for word in words if word.start < start < word.end), start)
    end = next((word.end for word in words if word.start < end < word.end), end)
    return window.get_frame_slice(start, end)
