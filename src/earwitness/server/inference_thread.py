"""The thread that runs the model, and its interface to the event loop."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from earwitness.asr.options import TranscribeKwargs
from earwitness.audio.reader import AudioSource
from earwitness.audio.reference_clip import read_reference_samples
from earwitness.audio.units import SAMPLE_RATE
from earwitness.errors import AudioError, OptionError
from earwitness.pipeline.request import RequestPipeline
from earwitness.server.errors import ApiError, create_stopping_error, to_api_error
from earwitness.server.metrics import Metrics
from earwitness.transcriber import Transcriber
from earwitness.transcript import Progress, Transcript

STEP_TIMEOUT_SECONDS = 300  # a step is at most a few encoder passes
HEALTH_CHECK_CLIP_SECONDS = 2


class PendingRequest:
    """The state of one request that the event loop and the inference thread share.

    Only the event loop uses `events` and `is_released`, and only the thread sets `pipeline`.
    """

    def __init__(self, source: AudioSource, options: TranscribeKwargs, low_latency: bool) -> None:
        self.source, self.options, self.low_latency = source, options, low_latency
        self.pipeline: RequestPipeline | None = None
        self.is_cancelled = False
        self.is_released = asyncio.Event()  # set when the thread is done with `source`
        self.events: asyncio.Queue[Progress | Transcript | Exception] = asyncio.Queue()

    async def get_event(self) -> Progress | Transcript:
        """Return each `Progress` and then the `Transcript`, or raise what ended the request."""
        if isinstance(event := await self.events.get(), Exception):
            raise event
        return event

    async def get_transcript(self) -> Transcript:
        """Skip all `Progress` events, and return the `Transcript`."""
        while isinstance(event := await self.get_event(), Progress):
            pass
        return event


class InferenceThread:
    """Runs all requests in one `BatchEngine`. Call its methods on the event loop.

    The event loop only adds requests and marks them as cancelled, and then wakes the engine. The
    thread applies those changes between steps.
    """

    def __init__(self, transcriber: Transcriber, metrics: Metrics) -> None:
        self._engine, self._metrics = transcriber.create_engine(reserved_slot_count=1), metrics
        self._thread = threading.Thread(target=self._run, name="inference", daemon=True)
        self._requests: list[PendingRequest] = []  # iterate over a copy: both threads change it
        self._step_start_time = time.monotonic()
        self._test_samples = read_reference_samples()[: HEALTH_CHECK_CLIP_SECONDS * SAMPLE_RATE]
        self._is_stopped = self._is_model_verified = False

    def start(self) -> None:
        """Start the thread."""
        self._loop = asyncio.get_running_loop()
        self._thread.start()

    def stop(self) -> None:
        """Fail all current and later requests with 503, and let the thread exit."""
        self._is_stopped = True
        for request in self._requests.copy():
            request.events.put_nowait(create_stopping_error())
            request.is_cancelled = True
        self._engine.wake()

    async def join(self, timeout_seconds: float) -> None:
        """Wait for the thread, since the interpreter must not exit while it is in native code."""
        await asyncio.to_thread(self._thread.join, timeout_seconds)

    @asynccontextmanager
    async def submit_request(
        self, source: AudioSource, options: TranscribeKwargs, low_latency: bool = False
    ) -> AsyncIterator[PendingRequest]:
        """Start a request. On exit, cancel it and wait until `source` can be closed."""
        if self._is_stopped:
            raise create_stopping_error()
        self._requests.append(request := PendingRequest(source, options, low_latency))
        self._engine.wake()
        try:
            yield request
        finally:
            request.is_cancelled = True
            self._engine.wake()
            await request.is_released.wait()
            if request.pipeline:  # A slow read must block neither the model nor the event loop.
                await asyncio.to_thread(request.pipeline.join_readers)

    def is_unresponsive(self) -> bool:
        """Return whether the current step has exceeded its timeout. An idle thread steps too."""
        return time.monotonic() - self._step_start_time > STEP_TIMEOUT_SECONDS

    async def check_health(self) -> None:
        """Raise `ApiError` unless the model works.

        At start-up and after an internal error, this transcribes a test clip.
        """
        if self.is_unresponsive():
            raise ApiError(503, "stuck", "the model has stopped responding; restart the server")
        if self._is_stopped or not self._is_model_verified:
            try:
                async with self.submit_request(self._test_samples, {"language": "en"}) as request:
                    await request.get_transcript()
            except Exception as error:
                raise ApiError(503, "unhealthy", str(to_api_error(error))) from error
            self._is_model_verified = True

    def _run(self) -> None:
        try:
            while not self._is_stopped or self._requests:
                self._step_start_time = time.monotonic()
                # `run_step` clears the wake-up flag, so the requests must be read after it.
                has_worked = self._engine.run_step()
                for request in self._requests.copy():
                    self._update_request(request)
                if has_worked:
                    self._metrics.busy_seconds.inc(time.monotonic() - self._step_start_time)
                else:
                    self._engine.wait_for_input()
        finally:  # After an unexpected exception, no request may wait for this thread.
            self._loop.call_soon_threadsafe(self._abort_requests)

    def _update_request(self, request: PendingRequest) -> None:
        """Start `request` if it is new, forward its events, and release it once it is cancelled."""
        try:
            if not request.is_cancelled:
                request.pipeline = request.pipeline or self._engine.add_request(
                    [request.source], request.options, request.low_latency
                )
                for event in request.pipeline.collect_events():
                    self._send_event(request, event)
        except Exception as error:
            self._send_event(request, error)
            request.is_cancelled = True
        if request.is_cancelled:
            if request.pipeline:
                request.pipeline.close()
            self._requests.remove(request)
            self._loop.call_soon_threadsafe(request.is_released.set)

    def _send_event(
        self, request: PendingRequest, event: Progress | Transcript | Exception
    ) -> None:
        if isinstance(event, Transcript):
            self._metrics.record_transcript(event)
            # The source has been read, so the request's slot need not wait for another step.
            self._loop.call_soon_threadsafe(request.is_released.set)
        elif not isinstance(event, Progress | AudioError | OptionError):
            self._is_model_verified = False
        self._loop.call_soon_threadsafe(request.events.put_nowait, event)

    def _abort_requests(self) -> None:
        self.stop()
        for request in self._requests:
            request.is_released.set()
