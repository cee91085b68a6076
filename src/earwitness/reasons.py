"""The reason strings of `LeftOut` and `Review` items. The values are a stored format."""

from enum import StrEnum


class Reason(StrEnum):
    """Why a span was left out or flagged. Of several reasons, the first member is reported."""

    LOOP = "loop"
    PROMPT_ECHO = "echo of the prompt"
    REPETITION = "repetition"
    TOKEN_LIMIT = "token limit"
    UNTRANSCRIBED_SPEECH = "speech without words"
    WORDS_OUTSIDE_SPEECH = "words without speech"
    COMPRESSED_WORDS = "no room in the audio"
    FOREIGN_LANGUAGE = "foreign and unsure"
    ANOMALOUS_WORDS = "anomalous words"
    UNPUNCTUATED = "no punctuation"
    LOW_CONFIDENCE = "unsure words"
    NON_SPEECH = "sound without speech"
    NO_SPEECH_PROBABILITY = "no-speech probability"
    DAMAGED_AUDIO = "damaged audio"


def format_echo_reason(speaker: str) -> str:
    """Return the reason for text that is the acoustic echo of `speaker` on another channel."""
    return f"echo of {speaker}"
