"""The options of a request, validated against a model's capabilities before any work starts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypedDict

from earwitness.audio.selection import Selection
from earwitness.errors import OptionError
from earwitness.text.languages import get_language_code, is_traditional_chinese

TASKS = ("transcribe", "translate")
CHANNELS = ("mix", "split")
PROJECTING_GUARDS = frozenset({"gated", "always"})
_PUBLISHED_GUARDS = ("gated", "always", "repair", "sentences")


@dataclass(frozen=True)
class Capabilities:
    """What a model supports."""

    languages: tuple[str, ...]
    max_window_seconds: float
    can_translate: bool


class TranscribeKwargs(TypedDict, total=False):
    """The keyword arguments of a request. `Transcriber.transcribe` documents them."""

    language: str | Sequence[str] | None
    task: str
    initial_prompt: str | None
    hotwords: str | Sequence[str] | None
    track: int | str | None
    start: float | None
    end: float | None
    channels: str
    speakers: str | Sequence[str] | None
    max_duration: float | None


@dataclass(frozen=True)
class TranscribeOptions:
    """A validated request."""

    languages: tuple[str, ...]  # the candidates
    translate: bool = False
    initial_prompt: str = ""
    hotwords: tuple[str, ...] = ()
    selection: Selection = field(default_factory=Selection)
    speakers: tuple[str, ...] = ()
    traditional_chinese: bool = False  # write the candidate "zh" in Traditional characters

    def to_settings(self, capabilities: Capabilities) -> dict[str, object]:
        """Return the request's entries of `Transcript.settings`."""
        is_unrestricted = len(self.languages) == len(capabilities.languages) > 1
        tags = [
            ("zh-Hant" if c == "zh" and self.traditional_chinese else c) for c in self.languages
        ]
        return {
            "language": None if is_unrestricted else ",".join(tags),
            "task": TASKS[self.translate],
            "initial_prompt": self.initial_prompt or None,
            "hotwords": list(self.hotwords),
            "track": self.selection.track,
            "start": self.selection.start or None,
            "end": self.selection.end,
            "channels": CHANNELS[self.selection.split],
            "speakers": list(self.speakers),
        }


def validate_options(capabilities: Capabilities, kwargs: TranscribeKwargs) -> TranscribeOptions:
    """Validate and normalize the keyword arguments of a request.

    Raises:
        TypeError: If `kwargs` has an unknown key.
        OptionError: If a value is invalid, or not supported by `capabilities`.
    """
    if unknown := kwargs.keys() - TranscribeKwargs.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    language_names, supported = _parse_list(kwargs.get("language")), capabilities.languages
    languages = _parse_list([get_language_code(name) for name in language_names])
    if code := next((code for code in languages if code not in supported), None):
        raise OptionError(
            f"this model supports only en, got language {code!r}; use a model without .en"
            if supported == ("en",)
            else f"unknown language {code!r}; use its English name or a code: "
            + " ".join(sorted(supported))
        )
    task, channels = kwargs.get("task", TASKS[0]), kwargs.get("channels", CHANNELS[0])
    if task not in TASKS:
        raise OptionError(f"unknown task {task!r}; use {' or '.join(TASKS)}")
    if task == "translate" and not capabilities.can_translate:
        raise OptionError("this model was not trained to translate; use small, medium or large")
    if channels not in CHANNELS:
        raise OptionError(f"unknown channels {channels!r}; use {' or '.join(CHANNELS)}")
    if kwargs.get("speakers") and channels != "split":
        raise OptionError(f"speakers requires channels='split', got channels={channels!r}")
    if isinstance(track := kwargs.get("track"), str):
        track = int(track) if track.strip().isdecimal() else get_language_code(track.strip())
    start, end = kwargs.get("start") or 0.0, kwargs.get("end")
    return TranscribeOptions(
        languages=languages or supported,
        translate=task == "translate",
        initial_prompt=(kwargs.get("initial_prompt") or "").strip(),
        hotwords=_parse_list(kwargs.get("hotwords")),
        selection=Selection(track, start, end, channels == "split", kwargs.get("max_duration")),
        speakers=_parse_list(kwargs.get("speakers")),
        traditional_chinese=any(map(is_traditional_chinese, language_names)),
    )


def parse_guard(guard: str, has_projection_settings: bool = False) -> frozenset[str]:
    """Return the methods that `guard` names; the set is empty for "off".

    Raises:
        OptionError: If a method is unknown, or the combination is invalid.
    """
    methods = frozenset(_parse_list(guard))
    if methods not in ({"off"}, {"auto"}) and not (methods and methods <= set(_PUBLISHED_GUARDS)):
        raise OptionError(
            f"unknown guard {guard!r}; use auto, off, or any of {','.join(_PUBLISHED_GUARDS)}"
        )
    if methods >= PROJECTING_GUARDS:
        raise OptionError("gated and always are two modes of one method; choose one")
    if has_projection_settings and not methods & PROJECTING_GUARDS:
        raise OptionError(f"the guard {guard} has no projection to set; use gated or always")
    return methods - {"off"}


def _parse_list(value: str | Sequence[str] | None) -> tuple[str, ...]:
    """Return the unique, stripped, non-empty items of a sequence or a comma-separated string."""
    items = value.split(",") if isinstance(value, str) else value or ()
    return tuple(dict.fromkeys(item.strip() for item in items if item.strip()))
