"""The limits of subtitle layout."""

import math
from dataclasses import dataclass

from earwitness.errors import OptionError


@dataclass(frozen=True)
class SubtitleLayout:
    """The limits and the style of subtitle cues.

    Attributes:
        max_line_width: Characters per line. By default 42; or 16 for Chinese and Korean, 13 for
            Japanese and 35 for Thai.
        max_line_count: Lines per cue.
        max_cue_words: Words per cue. By default, unlimited.
        max_cue_seconds: The longest time for which a cue is displayed.
        min_cue_seconds: The shortest time for which a cue is displayed, if the next cue allows.
        max_pause: A pause longer than this many seconds always ends the cue.
        linger: Seconds for which a cue stays after its last word.
        highlight_words: Whether to underline each word while it is spoken.
        speaker_labels: Whether a cue starts with its speaker's name, if it has one.

    Raises:
        OptionError: If a value is out of range.
    """

    max_line_width: int | None = None
    max_line_count: int = 2
    max_cue_words: int | None = None
    max_cue_seconds: float = 7.0
    min_cue_seconds: float = 5 / 6
    max_pause: float = 1.5
    linger: float = 0.5
    highlight_words: bool = False
    speaker_labels: bool = True

    def __post_init__(self) -> None:
        for name in ("max_line_width", "max_line_count", "max_cue_words"):
            is_unset = (value := getattr(self, name)) is None and name != "max_line_count"
            if not is_unset and not (isinstance(value, int) and value >= 1):
                raise OptionError(f"{name} must be an integer >= 1, got {value!r}")
        for name in ("max_cue_seconds", "min_cue_seconds", "max_pause", "linger"):
            if not (
                isinstance(value := getattr(self, name), int | float) and 0 <= value < math.inf
            ):
                raise OptionError(f"{name} must be a finite number of seconds >= 0, got {value!r}")
        if self.max_cue_seconds < max(self.min_cue_seconds, 0.1):
            raise OptionError(
                "max_cue_seconds must be >= 0.1 and >= min_cue_seconds "
                f"({self.min_cue_seconds:.2f}), got {self.max_cue_seconds!r}"
            )
