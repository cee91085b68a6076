"""The sentence filter that the Imprint project published in its decision record 0181."""

import logging
from collections.abc import Mapping, Sequence
from itertools import groupby

from earwitness.reasons import Reason
from earwitness.text.editing import create_left_out, replace_words
from earwitness.text.sentences import split_sentences
from earwitness.text.words import has_letters
from earwitness.transcript import Passage, Segment, Word
from earwitness.verification.config import SentenceFilterConfig
from earwitness.verification.issues import Issue

logger = logging.getLogger(__name__)


def filter_sentences(
    passage: Passage, word_counts: Mapping[str, int], config: SentenceFilterConfig
) -> Passage:
    """Remove each flagged sentence, and split its segment around it.

    `word_counts` holds the recording's number of words by language.
    """
    filtered = Passage(left_out=list(passage.left_out))
    for segment in passage.segments:
        language_ratio = word_counts[segment.language] / max(sum(word_counts.values()), 1)
        checked = [
            (sentence, check_sentence(sentence, segment, language_ratio, config))
            for sentence in split_sentences(segment.words)
        ]
        if not checked:  # a segment without word times
            filtered.segments.append(segment)
        for issue, group in groupby(checked, lambda pair: pair[1]):
            words = [word for sentence, _ in group for word in sentence]
            if issue:
                logger.debug("%s: sentence removed", issue)
                filtered.left_out.append(create_left_out(words, issue.reason))
            else:
                filtered.segments.append(replace_words(segment, words))
    filtered.left_out.sort(key=lambda item: item.start)
    return filtered


def check_sentence(
    sentence: Sequence[Word], segment: Segment, language_ratio: float, config: SentenceFilterConfig
) -> Issue | None:
    """Flag a sentence with anomalous words, or an unsure one in a rare language.

    `language_ratio` is how much of the recording is in the language of `segment`.
    """
    reasons = set()
    if compute_anomaly_score(sentence, config) >= config.min_anomaly_score:
        reasons.add(Reason.ANOMALOUS_WORDS)
    if language_ratio < config.min_language_ratio and segment.avg_logprob < config.min_logprob:
        reasons.add(Reason.FOREIGN_LANGUAGE)
    return Issue(sentence[0].start, sentence[-1].end, frozenset(reasons)) if reasons else None


def compute_anomaly_score(words: Sequence[Word], config: SentenceFilterConfig) -> float:
    """Return the mean of openai-whisper's word anomaly score over a sentence's first words."""
    scored = [word for word in words if has_letters(word.word)][: config.scored_word_count]
    total = sum(
        (word.probability < 0.15)
        + 15 * max(0.133 - (word.end - word.start), 0)
        + max(word.end - word.start - 2, 0)
        for word in scored
    )
    return total / max(len(scored), 1)
