"""The thresholds of verification. A frame is 20 ms; a confidence is a mean word probability."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class DetectorConfig:
    """When a span is flagged."""

    clear_speech_logit: float = 2.0
    min_untranscribed_frames: int = 20  # of clear speech: two or three quick words
    word_margin_frames: int = 4  # a word accounts for this much speech on each side
    skip_probability: float = 0.3  # the word after a skipped phrase scores about 0.1
    # A slow speaker's word takes one syllable plus this much for each of its characters.
    max_letter_frames: int = 6
    max_syllable_frames: int = 20  # for a digit or a Chinese character
    max_speech_distance_seconds: float = 0.2  # a word this close to speech counts as spoken
    # A sound is a syllable if it is this short, this close to speech, and nearly as loud.
    max_syllable_seconds: float = 0.7
    max_syllable_drop_db: float = 20
    ngram_word_count: int = 3  # for compressed words and for prompt echoes
    min_word_seconds: float = 0.07  # fast speech averages 0.15 s per word
    min_copy_count: int = 3
    max_phrase_word_count: int = 4  # of the repeated unit
    max_clause_word_count: int = 40


@dataclass(frozen=True)
class RedecodingConfig:
    """How a flagged span is cut for the second pass."""

    max_extension_frames: int = 50  # how far a span grows to reach a pause
    margin_frames: int = 15
    max_piece_frames: int = 600
    min_split_frames: int = 36
    min_word_frames: int = 8  # untranscribed speech that splits a piece of a repetition
    language_check_confidence: float = 0.8  # below it, recovered speech may be in another language


@dataclass(frozen=True)
class ReconciliationConfig:
    """How two passes are compared."""

    min_confidence: float = 0.5
    min_confidence_margin: float = 0.25
    min_similarity: float = 0.5  # the ratio of common characters of texts that sound alike
    # A text is much longer if it exceeds `length_ratio` times the other plus `length_margin`.
    length_ratio: float = 1.5
    length_margin_characters: int = 5
    min_phrase_word_count: int = 3
    min_phrase_characters: int = 10
    boundary_tolerance_seconds: float = 0.1
    max_anchor_offset_seconds: float = 0.3  # a lone common word further apart is a coincidence


@dataclass(frozen=True)
class SentenceFilterConfig:
    """The published thresholds of the sentence filter."""

    scored_word_count: int = 8
    min_anomaly_score: float = 0.65
    min_language_ratio: float = 0.15
    min_logprob: float = -0.5


@dataclass(frozen=True)
class VerificationConfig:
    """All thresholds, as tuned for Whisper's word probabilities."""

    detectors: DetectorConfig = field(default_factory=DetectorConfig)
    redecoding: RedecodingConfig = field(default_factory=RedecodingConfig)
    reconciliation: ReconciliationConfig = field(default_factory=ReconciliationConfig)
    sentence_filter: SentenceFilterConfig = field(default_factory=SentenceFilterConfig)
    word_time_tolerance_seconds: float = 0.1
    guess_confidence: float = 0.5
    guess_logprob: float = -1.0  # openai-whisper's threshold for a failed window
