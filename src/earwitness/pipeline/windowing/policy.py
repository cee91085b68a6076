"""The interface of a windowing policy, which is all that differs between the guard modes."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Protocol

from earwitness.arrays import Float32Array
from earwitness.asr.options import TranscribeOptions
from earwitness.asr.recognizer import Recognizer
from earwitness.pipeline.resume_state import Checkpoint
from earwitness.scheduling.tasks import Job
from earwitness.transcript import Passage


@dataclass(frozen=True)
class WindowResult:
    """The final text of a channel up to `end_seconds`, and any checkpoint to resume from."""

    passage: Passage
    end_seconds: float
    checkpoint: Checkpoint | None = None


class Status(IntEnum):
    """What a policy needs next. A recording's status is the minimum over its channels."""

    HAS_JOB = auto()
    WAITS_FOR_JOB = auto()  # its next window depends on the result of a running job
    NEEDS_AUDIO = auto()
    FINISHED = auto()  # it has been flushed, and has created all of its jobs


class WindowPolicy(Protocol):
    """Cuts one channel's pushed audio into windows, and creates a job for each."""

    def get_status(self, is_input_slow: bool) -> Status:
        """Return what it needs next. If `is_input_slow`, no complete window waits for more."""

    def push(self, samples: Float32Array) -> None:
        """Append audio."""

    def flush(self) -> bool:
        """End the audio, and return whether it reached the checkpoint to resume from."""

    def create_job(self) -> Job[list[WindowResult]]:
        """Return the next job. Requires `Status.HAS_JOB`."""


# The arguments after the options are the channel's first frame, and a checkpoint to resume from.
type PolicyFactory = Callable[[Recognizer, TranscribeOptions, int, Checkpoint | None], WindowPolicy]
