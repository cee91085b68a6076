"""Choose between two decoding passes over a flagged span. These functions need no model."""

import logging
from dataclasses import dataclass, field

from earwitness.asr.window import SpeechWindow
from earwitness.reasons import Reason
from earwitness.text.editing import SegmentWord, create_left_out, get_words
from earwitness.transcript import LeftOut
from earwitness.verification.comparison import (
    Words,
    diff_hypotheses,
    is_much_longer,
    is_similar_text,
    join_normalized_words,
    normalize_repeated_words,
)
from earwitness.verification.config import ReconciliationConfig, VerificationConfig
from earwitness.verification.detectors import (
    compute_confidence,
    is_below_min_duration,
    is_on_speech,
)
from earwitness.verification.issues import Issue

logger = logging.getLogger(__name__)
_REPETITION_REASONS = {Reason.LOOP, Reason.REPETITION}


@dataclass
class Reconciliation:
    """The chosen words, the removed ones, and the issues that a person must review."""

    words: list[SegmentWord] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    unresolved: list[Issue] = field(default_factory=list)


def reconcile_hypotheses(
    issue: Issue, first: Words, second: Words, window: SpeechWindow, config: VerificationConfig
) -> Reconciliation:
    """Merge two passes over the same span, which contains `issue`, block by block."""
    thresholds, result = config.reconciliation, Reconciliation()
    for part in issue.parts or [issue]:
        if part.reasons & _REPETITION_REASONS:
            copies = [item for item in first if part.contains(item.word)]
            second = normalize_repeated_words(copies, second, thresholds)
    for old, new, block_issue in diff_hypotheses(issue, first, second, thresholds):
        if block_issue is None or block_issue.reasons == {Reason.UNPUNCTUATED}:
            result.words += old
            continue
        reason = block_issue.reason
        if not block_issue.filter_by_words(get_words(second)) and _is_supported(
            old, window, config
        ):
            use_second, rule, needs_review = False, "the second pass has no words here", True
        else:
            use_second, rule = select_pass(block_issue, old, new, window, config)
            kept = new if use_second else old
            needs_review = (
                _get_confidence(kept) < thresholds.min_confidence if kept else not use_second
            )
        first_text, second_text = ("".join(w.word for w in get_words(each)) for each in (old, new))
        logger.debug(
            "%s: first=%r, second=%r, use_second=%s, review=%s: %s",
            *(block_issue, first_text, second_text, use_second, needs_review, rule),
        )
        kept, dropped = (new, old) if use_second else (old, () if old else new)
        result.words += kept
        result.left_out += [create_left_out(get_words(dropped), reason)] if dropped else []
        if needs_review:
            result.unresolved.append(Issue.from_words(get_words(kept or dropped), reason))
    return result


def select_pass(
    issue: Issue, old: Words, new: Words, window: SpeechWindow, config: VerificationConfig
) -> tuple[bool, str]:
    """Return whether `new` replaces `old`, and the name of the first rule that applied."""
    thresholds, reasons = config.reconciliation, issue.reasons
    min_confidence = thresholds.min_confidence
    if new and not _is_supported(new, window, config):
        return False, "the audio does not support the second pass"
    if reasons & {*_REPETITION_REASONS, Reason.TOKEN_LIMIT}:
        return True, "the first pass failed, or cannot count"
    if not old:  # where the VAD found speech, a guess under review is better than a gap
        is_expected = Reason.UNTRANSCRIBED_SPEECH in reasons or _is_phrase(new, thresholds)
        return _get_confidence(new) >= min_confidence / (2 if is_expected else 1), "insertion"
    if not _is_supported(old, window, config):
        return True, "the audio does not support the first pass"
    if not new:
        is_invented = bool(reasons & {Reason.PROMPT_ECHO, Reason.COMPRESSED_WORDS})
        return is_invented and _is_phrase(old, thresholds), "deletion"
    old_confidence, new_confidence = _get_confidence(old), _get_confidence(new)
    is_similar = is_similar_text(old, new, thresholds)
    is_old_longer = is_much_longer(old, new, thresholds)
    is_better = new_confidence > old_confidence + thresholds.min_confidence_margin
    if Reason.FOREIGN_LANGUAGE in reasons:  # a dissimilar second pass is a translation
        return is_similar and new_confidence >= old_confidence, "language change"
    if is_much_longer(new, old, thresholds):
        return new_confidence >= min_confidence, "the second pass is much longer"
    if is_similar:  # the first pass had more context for the spelling
        is_garbled = _is_phrase(old, thresholds) and old_confidence < min_confidence
        may_change = not is_old_longer and Reason.PROMPT_ECHO not in reasons
        return is_garbled and is_better and may_change, "similar text"
    if _is_phrase(old, thresholds) and Reason.PROMPT_ECHO in reasons:
        return True, "prompt echo"
    if Reason.COMPRESSED_WORDS in reasons and is_old_longer:
        return new_confidence >= min_confidence, "the first pass is compressed"
    return is_better, "confidence margin"


def _is_phrase(words: Words, config: ReconciliationConfig) -> bool:
    """Return whether `words` is too long for chance. Either pass can add or omit a short word."""
    is_long = len(join_normalized_words(words)) >= config.min_phrase_characters
    return is_long and len(words) >= config.min_phrase_word_count


def _is_supported(items: Words, window: SpeechWindow, config: VerificationConfig) -> bool:
    """Return whether `items` lie on speech, and have enough time to be spoken."""
    words = get_words(items)
    has_speech = any(is_on_speech(word, window, config.detectors) for word in words)
    return has_speech and not is_below_min_duration(words, config.detectors)


def _get_confidence(items: Words) -> float:
    return compute_confidence(get_words(items))
