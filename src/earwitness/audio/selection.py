"""The part of a recording to read."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from earwitness.errors import OptionError


@dataclass(frozen=True)
class Selection:
    """A track, a time range and a channel mode.

    Attributes:
        track: A number from 1, or a language code. By default, a media player's choice.
        start: The start of the range in seconds.
        end: The end of the range in seconds. By default, the end of the recording.
        split: Whether to keep the channels separate instead of mixing them down.
        max_duration: The longest range to accept in seconds, instead of the default limit.
    """

    track: int | str | None = None
    start: float = 0.0
    end: float | None = None
    split: bool = False
    max_duration: float | None = None

    def __post_init__(self) -> None:
        """Validate the fields, and convert NumPy scalars to built-in numbers, as JSON requires."""
        if isinstance(self.track, Integral) and int(self.track) >= 1:
            object.__setattr__(self, "track", int(self.track))
        elif not isinstance(self.track, str | None):
            raise OptionError(f"track must be an integer >= 1 or a language, got {self.track!r}")
        for name in ("start", "end", "max_duration"):
            if isinstance(value := getattr(self, name), Real) and 0 <= float(value) < math.inf:
                object.__setattr__(self, name, float(value))
            elif value is not None:
                raise OptionError(f"{name} must be a finite number of seconds >= 0, got {value!r}")
        if self.max_duration == 0:
            raise OptionError("max_duration must be > 0 seconds, got 0")
        if self.end is not None and self.end <= self.start:
            raise OptionError(f"end must be > start, got start={self.start:g} and end={self.end:g}")
