"""The thresholds of the VAD and of the segmenter. A frame is 20 ms; logits are log-odds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class VadConfig:
    """How frames are scored and classified."""

    chunk_frames: int = 500
    chunk_context_frames: int = 25  # scored on each side of a chunk, and then dropped
    silence_db: float = -95  # below one bit of 16-bit audio
    merge_gap_frames: int = 20  # candidate regions that are closer are classified as one
    max_span_frames: int = 250  # the span classifier is fitted on up to 5 s
    span_margin_frames: int = 20
    # A region with this many frames above this logit is speech without the span classifier.
    certain_logit: float = 6.0
    certain_frames: int = 40
    weak_candidate_logit: float = -2.5  # below it, the span classifier never confirms speech
    decision_logit: float = 3.0  # keeps both error rates under 1% on the test sets
    # The peak logit of clear speech: of one second or more, and of a single word.
    clear_phrase_logit: float = 9.0
    clear_word_logit: float = 2.0


@dataclass(frozen=True)
class SegmenterConfig:
    """How classified frames are cut into windows."""

    margin_frames: int = 20  # kept on each side of speech, for soft onsets and endings
    max_gap_frames: int = 100  # a gap of this length ends the window, so no word can land in it
    split_range: tuple[float, float] = (0.6, 0.95)  # of the maximum window length
    # Non-speech is reported if enough frames exceed the noise floor by `sound_margin_db`, with
    # that threshold clipped to `sound_threshold_range_db`.
    min_sound_frames: int = 5
    sound_margin_db: float = 12
    sound_threshold_range_db: tuple[float, float] = (-80, -50)
    # Recognizers are rarely trained on speech below `min_speech_db`, so it is amplified.
    min_speech_db: float = -50
    amplified_speech_db: float = -30
