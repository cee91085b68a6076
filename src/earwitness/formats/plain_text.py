"""Timestamp formatting and text sanitizing for all output formats."""

import re

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def format_timestamp(seconds: float, decimal: str = ".", always_hours: bool = False) -> str:
    """Format `seconds` as `[HH:]MM:SS.mmm`, with `decimal` as the decimal separator."""
    whole_seconds, milliseconds = divmod(round(seconds * 1000), 1000)
    minutes, whole_seconds = divmod(whole_seconds, 60)
    hours, minutes = divmod(minutes, 60)
    prefix = f"{hours:02}:" if hours or always_hours else ""
    return f"{prefix}{minutes:02}:{whole_seconds:02}{decimal}{milliseconds:03}"


def to_single_line(text: str) -> str:
    """Collapse whitespace and control characters to single spaces.

    The result can neither end a cue or a row, nor contain a terminal escape sequence.
    """
    return " ".join(_CONTROL_CHARACTER.sub(" ", text).split())


def escape_formula(text: str) -> str:
    """Return `text` as a single line that a spreadsheet does not evaluate."""
    text = to_single_line(text)
    return f"'{text}" if text.startswith(tuple("=+-@")) else text
