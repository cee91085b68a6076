"""Errors that a user can correct. Each message is one line with the cause and the remedy."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from earwitness.transcript import Transcript

MODEL_HINT = (
    "name a size (tiny, base, small, medium, large, turbo), a Hugging Face id or a directory"
)


class EarwitnessError(Exception):
    """The base class of all expected errors."""


class AudioError(EarwitnessError):
    """An input is missing, or could not be decoded.

    Attributes:
        partial: The transcript of the audio before the error, if it contains any text.
    """

    partial: Transcript | None = None


class TooLongError(AudioError):
    """A recording or range is longer than `max_duration`, or than the default limit."""


class ModelError(EarwitnessError):
    """A model could not be found, downloaded or converted."""


class OptionError(EarwitnessError, ValueError):
    """An option has an invalid or unsupported value."""


class FileError(EarwitnessError):
    """A transcript or manifest could not be read, or an output could not be written."""


def summarize_error(error: Exception) -> str:
    """Return the first line of the message of `error`, or its type if it has no message."""
    return (str(error).splitlines() or [type(error).__name__])[0].rstrip(". ")
