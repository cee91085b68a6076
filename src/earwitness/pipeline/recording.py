"""One recording's path: reader thread -> a windowing policy per channel -> jobs -> assembler."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from earwitness.asr.options import TranscribeOptions
from earwitness.asr.recognizer import Recognizer
from earwitness.audio.prefetch import Prefetcher
from earwitness.audio.units import FRAME_SAMPLES, SAMPLE_RATE
from earwitness.errors import AudioError
from earwitness.pipeline.assembler import TranscriptAssembler
from earwitness.pipeline.events import Event
from earwitness.pipeline.reading import OpenRecording, ReaderMessage
from earwitness.pipeline.windowing.policy import PolicyFactory, Status, WindowResult
from earwitness.scheduling.tasks import Task

# Gaps finish without a slot, so without a limit, long non-speech would delay earlier windows.
MAX_PENDING_TASKS = 64
# A pipe is slow once it has kept the pipeline waiting this long in total. A piped file never does.
SLOW_INPUT_SECONDS = 1.0


@dataclass(frozen=True)
class RequestContext:
    """What all recordings of a request share."""

    recognizer: Recognizer
    options: TranscribeOptions
    create_policy: PolicyFactory
    settings: dict[str, object]  # for `Transcript.settings`
    digest: str  # for bookmarks


class RecordingPipeline:
    """Pushes prefetched blocks into each channel's policy, and passes the results on in order."""

    def __init__(
        self, opened: OpenRecording, blocks: Prefetcher[ReaderMessage], context: RequestContext
    ) -> None:
        self.blocks, self._reader, start_frame = blocks, opened.reader, opened.reader.start_frame
        self._end_sample = start_frame * FRAME_SAMPLES
        self._policies = [
            context.create_policy(context.recognizer, context.options, start_frame, each.checkpoint)
            for each in opened.state.channels
        ]
        self._assembler = TranscriptAssembler(opened, context.recognizer, context.settings)
        self._tasks: deque[tuple[int, Task[list[WindowResult]]]] = deque()  # with their channel
        self._error: Exception | None = None  # what ended the audio early
        self.is_flushed = self.is_finished = False

    @property
    def status(self) -> Status:
        """What the recording needs next. Audio is pushed only if no channel has work."""
        return min(self._get_statuses())

    @property
    def is_ready(self) -> bool:
        """Whether `prepare_task` has input to work on."""
        status = self.status
        can_push = status is Status.NEEDS_AUDIO and self.blocks.is_ready
        return (status is Status.HAS_JOB or can_push) and len(self._tasks) < MAX_PENDING_TASKS

    def prepare_task(self) -> Task[list[WindowResult]] | None:
        """Push a block if one is needed, and return any channel's next job. Requires `is_ready`."""
        if self.status is Status.NEEDS_AUDIO:
            self._push_next_block()
        if Status.HAS_JOB not in (statuses := self._get_statuses()):
            return None
        channel_index = statuses.index(Status.HAS_JOB)
        task = Task(self._policies[channel_index].create_job())
        self._tasks.append((channel_index, task))
        return task

    def collect_events(self) -> Iterator[Event]:
        """Yield the events of finished tasks, in the order in which the tasks were created."""
        while self._tasks and self._tasks[0][1].is_done:
            channel_index, task = self._tasks.popleft()
            for result in task.get_result():
                yield from self._assembler.add_result(channel_index, result)
        if not self._tasks and self.status is Status.FINISHED:
            if not isinstance(self._error, AudioError | None):
                raise self._error
            self.is_finished = True
            yield from self._assembler.finish(self._end_sample / SAMPLE_RATE, self._error)

    def cancel_tasks(self) -> None:
        """Cancel the unfinished tasks, which releases their slots."""
        for _, task in self._tasks:
            task.cancel()

    def _get_statuses(self) -> list[Status]:
        is_slow = self._reader.is_live and self.blocks.empty_seconds > SLOW_INPUT_SECONDS
        return [policy.get_status(is_slow) for policy in self._policies]

    def _push_next_block(self) -> None:
        with self._record_error():  # the audio before an error is still transcribed
            if isinstance(block := self.blocks.get(), np.ndarray):
                self._end_sample += block.shape[-1]
                for policy, samples in zip(self._policies, np.atleast_2d(block), strict=True):
                    policy.push(samples)
                return
        self.is_flushed = True
        self.blocks.close()
        for policy in self._policies:
            with self._record_error():
                if not policy.flush():
                    raise AudioError(
                        f"{self._reader.name} ends before its bookmark; "
                        "transcribe without the bookmark"
                    )

    @contextmanager
    def _record_error(self) -> Iterator[None]:
        """Keep the first error until the events before it have been collected."""
        try:
            yield
        except AudioError as error:  # callers keep these, and a traceback would keep the audio
            self._error = self._error or error.with_traceback(None)
        except Exception as error:
            self._error = self._error or error
