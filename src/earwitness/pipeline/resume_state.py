"""The typed state of an interrupted recording, and its stored form: bookmark version 1.

The JSON keys are a stored format, so they are written out here and nowhere else.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from earwitness.asr.language_prior import LanguagePrior
from earwitness.errors import AudioError
from earwitness.transcript import Bookmark, Passage, Segment
from earwitness.vad.segmenter import SegmenterState

BOOKMARK_VERSION = 1


@dataclass(frozen=True)
class VadCheckpoint:
    """The state of `VadWindowing` after a window."""

    segmenter: SegmenterState
    prior: LanguagePrior


@dataclass(frozen=True)
class SequentialCheckpoint:
    """The state of `SequentialWindowing` after a window."""

    start_frame: int
    language: str
    word_counts: dict[str, int]  # by language


type Checkpoint = VadCheckpoint | SequentialCheckpoint


@dataclass
class ChannelState:
    """How far one channel has come.

    Attributes:
        checkpoint: Its latest checkpoint, if any.
        result_count: Its `WindowResult`s since then. A resumed run repeats and skips them.
        end_seconds: The time up to which its results are complete.
    """

    checkpoint: Checkpoint | None
    result_count: int
    end_seconds: float


@dataclass
class ResumeState:
    """How far a recording has come.

    Attributes:
        digests: Of the "audio" and of the "request"; a value is None where it is unknown.
        channels: The state of each channel.
        pending_segments: Segments of split channels that later speech may still overlap.
    """

    digests: dict[str, str | None]
    channels: list[ChannelState]
    pending_segments: list[Segment] = field(default_factory=list)

    def to_bookmark(self) -> Bookmark:
        """Return the state as JSON values."""
        return {
            "version": BOOKMARK_VERSION,
            "channels": [
                [_dump_checkpoint(each.checkpoint), each.result_count, each.end_seconds]
                for each in self.channels
            ],
            "held": Passage(self.pending_segments).to_dict(),
            "digests": self.digests,
        }

    @classmethod
    def from_bookmark(cls, bookmark: Bookmark) -> ResumeState | None:
        """Read the result of `to_bookmark`. Return None for another version."""
        if bookmark.get("version") != BOOKMARK_VERSION:
            return None
        channels = [
            ChannelState(_load_checkpoint(checkpoint), result_count, end_seconds)
            for checkpoint, result_count, end_seconds in bookmark["channels"]
        ]
        pending_segments = Passage.from_dict(bookmark["held"]).segments
        return cls(bookmark.get("digests", {}), channels, pending_segments)


def check_checkpoint[T](checkpoint: Checkpoint | None, expected_type: type[T]) -> T | None:
    """Return `checkpoint`. Raises `AudioError` if another guard mode's policy wrote it."""
    if checkpoint is None or isinstance(checkpoint, expected_type):
        return checkpoint
    raise AudioError("the bookmark is for another guard; transcribe without the bookmark")


def compute_request_digest(model_fingerprint: str, settings: Mapping[str, object]) -> str:
    """Hash the weights' fingerprint and a transcript's `settings`.

    Bookmarks store the result, so it must never change. Unset values are omitted, so that a new
    option does not change it, and so are file names, so that a file may be renamed.
    """
    values = {**settings, "model": model_fingerprint, "calibration": bool(settings["calibration"])}
    document = json.dumps({key: value for key, value in values.items() if value}, sort_keys=True)
    return hashlib.sha256(document.encode()).hexdigest()[:32]


def _dump_checkpoint(checkpoint: Checkpoint | None) -> dict[str, Any] | None:
    if isinstance(checkpoint, VadCheckpoint):
        return {
            "since": checkpoint.segmenter.start_frame,
            "cut": checkpoint.segmenter.cut_frame,
            "judged": checkpoint.segmenter.classified_frame,
            "heard": checkpoint.segmenter.scored_frame,
            "speech": [list(pair) for pair in checkpoint.segmenter.speech_ranges],
            "languages": [list(pair) for pair in checkpoint.prior.seconds.items()],
        }
    if isinstance(checkpoint, SequentialCheckpoint):
        return {
            "since": checkpoint.start_frame,
            "language": checkpoint.language,
            "words": checkpoint.word_counts,
        }
    return None


def _load_checkpoint(values: dict[str, Any] | None) -> Checkpoint | None:
    if values is None:
        return None
    if "words" in values:
        return SequentialCheckpoint(values["since"], values["language"], values["words"])
    segmenter = SegmenterState(
        start_frame=values["since"],
        cut_frame=values["cut"],
        classified_frame=values["judged"],
        scored_frame=values["heard"],
        speech_ranges=[(start, end) for start, end in values["speech"]],
    )
    return VadCheckpoint(segmenter, LanguagePrior(dict(values["languages"])))
