"""Speech-to-text with Whisper that aims to add no words and to drop none.

A transcript lists what was left out of it and what a person should check. Start with `Transcriber`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from earwitness.errors import (
        AudioError,
        EarwitnessError,
        FileError,
        ModelError,
        OptionError,
        TooLongError,
    )
    from earwitness.formats.render import render, render_all
    from earwitness.formats.speakers import rename_speakers
    from earwitness.formats.subtitles.layout import SubtitleLayout
    from earwitness.models.registry import ProjectionSettings
    from earwitness.pipeline.events import Resumed
    from earwitness.transcriber import Transcriber
    from earwitness.transcript import LeftOut, Passage, Progress, Review, Segment, Transcript, Word

__all__ = [
    "AudioError",
    "EarwitnessError",
    "FileError",
    "LeftOut",
    "ModelError",
    "OptionError",
    "Passage",
    "Progress",
    "ProjectionSettings",
    "Resumed",
    "Review",
    "Segment",
    "SubtitleLayout",
    "TooLongError",
    "Transcriber",
    "Transcript",
    "Word",
    "rename_speakers",
    "render",
    "render_all",
]

# The modules that define the names in __all__, in the order in which they are searched.
_MODULES = (
    *("errors", "transcript", "formats.subtitles.layout", "formats.speakers", "formats.render"),
    *("pipeline.events", "models.registry", "transcriber"),
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import a public name on first use, so that the CLI can handle Ctrl-C during imports."""
        for module_name in _MODULES if name in __all__ else ():
            if hasattr(module := import_module(f"{__name__}.{module_name}"), name):
                return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
