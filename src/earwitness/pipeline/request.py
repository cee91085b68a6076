"""One request's recordings, as a `TaskSource` for the scheduler."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from earwitness.audio.prefetch import Prefetcher
from earwitness.audio.reader import AudioSource
from earwitness.audio.units import SAMPLE_RATE
from earwitness.errors import AudioError
from earwitness.pipeline.events import Event, Resumed
from earwitness.pipeline.reading import OpenRecording, ReaderMessage, read_next_source
from earwitness.pipeline.recording import RecordingPipeline, RequestContext
from earwitness.pipeline.windowing.policy import Status
from earwitness.scheduling.tasks import Task

PREFETCH_SAMPLE_COUNT = 30 * SAMPLE_RATE
JOIN_TIMEOUT_SECONDS = 1.0
MAX_PENDING_RECORDINGS = 64  # results are delivered in order, so these wait behind a slow one


class RequestPipeline:
    """Opens `sources` one after another, and yields their events in the same order.

    `notify` is called on a reader thread whenever new input is available.
    """

    def __init__(
        self,
        sources: Iterable[AudioSource | Resumed],
        context: RequestContext,
        notify: Callable[[], None],
    ) -> None:
        self._sources, self._context, self._notify = iter(sources), context, notify
        self._recordings: deque[RecordingPipeline | AudioError] = deque()
        self._next_reader: Prefetcher[ReaderMessage] | None = None  # until its source is open
        self._closed_readers: list[Prefetcher[ReaderMessage]] = []
        self._error: Exception | None = None  # raised after the events of `_recordings`
        self._is_exhausted = self.is_closed = False
        self._start_next_reader()

    @property
    def is_finished(self) -> bool:
        """Whether `collect_events` has nothing more to yield or raise."""
        return self._is_exhausted and not self._recordings and not self._error

    @property
    def is_ready(self) -> bool:
        """Whether `prepare_task` has input to work on."""
        is_opened = self._next_reader is not None and self._next_reader.is_ready
        return is_opened or any(recording.is_ready for recording in self._get_pipelines())

    def prepare_task(self) -> Task[Any] | None:
        """Return a task of the earliest recording that has one."""
        if self._next_reader and self._next_reader.is_ready:
            self._add_recording(self._next_reader)
        recording = next((each for each in self._get_pipelines() if each.is_ready), None)
        task = recording.prepare_task() if recording else None
        self._start_next_reader()
        return task

    def collect_events(self) -> Iterator[Event]:
        """Yield the events that are ready, and then raise any error that ended the request."""
        while self._recordings:
            if isinstance(recording := self._recordings[0], AudioError):
                yield recording
            else:
                yield from recording.collect_events()
                if not recording.is_finished:
                    return
            self._recordings.popleft()
            self._start_next_reader()
        if self._error:
            raise self._error

    def close(self, error: Exception | None = None) -> None:
        """Cancel all work without waiting. `collect_events` then raises `error`, if given."""
        self._closed_readers += [self._next_reader] if self._next_reader else []
        for recording in self._get_pipelines():
            recording.cancel_tasks()
            self._closed_readers.append(recording.blocks)
        for reader in self._closed_readers:
            reader.close()
        self._recordings.clear()
        self._next_reader, self._error = None, error
        self._is_exhausted = self.is_closed = True

    def join_readers(self) -> None:
        """After `close`, wait until no thread reads a source, unless that read has stalled."""
        for reader in self._closed_readers:
            reader.join(JOIN_TIMEOUT_SECONDS)

    def _get_pipelines(self) -> list[RecordingPipeline]:
        return [each for each in self._recordings if isinstance(each, RecordingPipeline)]

    def _start_next_reader(self) -> None:
        """Take the next source once no open recording could use a slot by reading more audio."""
        if (
            self._next_reader
            or self._is_exhausted
            or len(self._recordings) >= MAX_PENDING_RECORDINGS
        ):
            return
        if all(r.is_flushed or r.status is Status.WAITS_FOR_JOB for r in self._get_pipelines()):
            messages = read_next_source(self._sources, self._context.options, self._context.digest)
            self._next_reader = Prefetcher(messages, PREFETCH_SAMPLE_COUNT, self._notify)

    def _add_recording(self, reader: Prefetcher[ReaderMessage]) -> None:
        self._next_reader = opened = None
        try:
            opened = reader.get()
            if isinstance(opened, OpenRecording):
                self._recordings.append(RecordingPipeline(opened, reader, self._context))
            elif isinstance(opened, AudioError):
                self._recordings.append(opened)
            self._is_exhausted = opened is None
        except Exception as error:
            reader.close()
            if isinstance(opened, OpenRecording) and isinstance(error, AudioError):
                self._recordings.append(AudioError(f"{opened.reader.name}: {error}"))
            else:  # as from `sources`; earlier recordings still finish
                self._error, self._is_exhausted = error, True
