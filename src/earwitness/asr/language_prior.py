"""Combine a recognizer's language scores with the languages of the recording so far."""

import logging
import math
from dataclasses import dataclass, field

from earwitness.asr.recognizer import LanguageScores
from earwitness.asr.window import SpeechWindow

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LanguageConfig:
    """The thresholds of language detection. A frame is 20 ms."""

    unit_weight_seconds: float = 1.5  # of speech, at which the scores have a weight of 1
    max_weight: float = 3.0
    max_prior_seconds: float = 20.0  # more speech does not strengthen the prior
    unseen_seconds: float = 1.0  # so a new language needs odds of 20 to 1 against a known one
    # The first decision uses the first window with this much speech among this many items.
    min_opening_seconds: float = 4.0
    max_lookahead_item_count: int = 12
    # Code-switching inside a window.
    min_pause_frames: int = 8
    min_phrase_frames: int = 60  # a shorter phrase is weak evidence of its language
    voiced_range_db: float = 40
    min_logprob_margin: float = 1.0
    confident_logprob: float = -0.1
    uncertain_logprob: float = -0.5


@dataclass(frozen=True)
class LanguagePrior:
    """The seconds of speech by language so far, which weak evidence cannot overrule."""

    seconds: dict[str, float] = field(default_factory=dict)
    config: LanguageConfig = field(default_factory=LanguageConfig)

    @property
    def main_language(self) -> str | None:
        """The language with the most speech, or None before any speech."""
        return max(self.seconds, key=self.seconds.__getitem__, default=None)

    def get_ratio(self, language: str) -> float:
        """Return how much of the speech is in `language`, from 0 to 1."""
        return self.seconds.get(language, 0) / max(sum(self.seconds.values()), 1e-9)

    def add_speech(self, language: str, seconds: float) -> LanguagePrior:
        """Return a prior with `seconds` more of `language`."""
        total = self.seconds.get(language, 0.0) + seconds
        return LanguagePrior(self.seconds | {language: total}, self.config)

    def select_language(
        self, scores: LanguageScores, span: SpeechWindow, context_language: str | None = None
    ) -> str:
        """Return the most probable language of `span`, weighting `scores` by its speech duration.

        `context_language`, the language of the surrounding speech, gets the strongest prior.
        """
        config = self.config
        weight = min(max(span.speech_seconds, 0.1) / config.unit_weight_seconds, config.max_weight)
        prior_seconds = min(sum(self.seconds.values()), config.max_prior_seconds)

        def compute_posterior(code: str) -> float:
            is_context = code == context_language
            seconds = (
                config.max_prior_seconds if is_context else prior_seconds * self.get_ratio(code)
            )
            return weight * scores[code] + math.log(seconds + config.unseen_seconds)

        language = max(scores, key=compute_posterior)
        logger.debug(
            "%.2f-%.2f s: %s, logprob=%.2f", span.start, span.end, language, scores[language]
        )
        return language
