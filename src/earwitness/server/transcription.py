"""Convert one request's events from the inference thread into a body or server-sent events."""

import asyncio
import json
import sys
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AsyncExitStack
from dataclasses import dataclass

from sse_starlette.event import ServerSentEvent
from sse_starlette.sse import AppStatus, EventSourceResponse
from starlette.requests import Request

from earwitness.formats.review_page.audio_preview import encoding_step_runner
from earwitness.server.errors import CLIENT_DISCONNECTED_STATUS, to_api_error
from earwitness.server.inference_thread import PendingRequest
from earwitness.server.responses import JsonObject, build_body, build_delta_event, build_done_event
from earwitness.server.schemas import TranscriptionForm
from earwitness.server.uploads import restore_filename_in_errors
from earwitness.transcript import Progress, Transcript

PING_INTERVAL_SECONDS = 15  # Proxies close a connection after about 60 s without a byte.

# No request waits for a rendering thread. They start on demand, so --max-requests limits them.
_render_executor = ThreadPoolExecutor(sys.maxsize, "render")
# All review pages encode their audio on one thread. They alternate on it block by block, so
# together they use one core, and a short recording does not wait for a long one.
_encoding_executor = ThreadPoolExecutor(1, "encode")

# By default a signal would end every stream at once, instead of after --grace.
AppStatus.disable_automatic_graceful_drain()  # type: ignore[no-untyped-call]


@dataclass(frozen=True)
class Transcription:
    """One submitted request. `cleanup` is closed after its response has ended."""

    pending: PendingRequest
    form: TranscriptionForm
    cleanup: AsyncExitStack

    async def render_body(self) -> str:
        """Wait for the transcript, and return the body of an unstreamed response."""
        with restore_filename_in_errors(self.form.file):
            return await self._render(build_body, await self.pending.get_transcript())

    async def create_stream_response(self, request: Request) -> EventSourceResponse:
        """Stream the text by window. An error before the first event is raised, for its status."""
        events = self._generate_events()
        first_event = asyncio.ensure_future(anext(events))
        self.cleanup.callback(first_event.cancel)
        if (await asyncio.wait([first_event], timeout=PING_INTERVAL_SECONDS))[0]:
            first_event.result()

        async def serialize_events() -> AsyncIterator[str]:
            """Yield ASCII, since some clients also split lines at U+2028."""
            try:
                yield json.dumps(await first_event)
                async for event in events:
                    yield json.dumps(event)
                request.state.stream_status = 200
            except Exception as error:
                api_error = to_api_error(error)
                request.state.stream_status = api_error.status
                yield json.dumps(api_error.body)

        request.state.stream_status = CLIENT_DISCONNECTED_STATUS  # unless the body runs to its end
        return EventSourceResponse(
            serialize_events(),
            ping=PING_INTERVAL_SECONDS,
            sep="\n",
            ping_message_factory=lambda: ServerSentEvent(comment="working", sep="\n"),
        )

    async def _generate_events(self) -> AsyncIterator[JsonObject]:
        has_text = False
        with restore_filename_in_errors(self.form.file):
            while isinstance(event := await self.pending.get_event(), Progress):
                if text := event.passage.text if has_text else event.passage.text.lstrip():
                    has_text = True
                    yield build_delta_event(self.form, text, event)
            yield await self._render(build_done_event, event)

    async def _render[T](
        self, build: Callable[[TranscriptionForm, Transcript], T], transcript: Transcript
    ) -> T:
        """Run `build` on a thread. Raise as soon as the client disconnects or the server stops."""
        cancelled = threading.Event()

        def run_encoding_step(step: Callable[[], bool]) -> bool:
            if cancelled.is_set():
                raise CancelledError
            return _encoding_executor.submit(step).result()

        def build_with_step_runner() -> T:
            with encoding_step_runner.set(run_encoding_step):
                return build(self.form, transcript)

        future = asyncio.wrap_future(_render_executor.submit(build_with_step_runner))
        # In reverse order: cancel the thread, and wait for it before the upload is closed.
        self.cleanup.push_async_callback(lambda: asyncio.gather(future, return_exceptions=True))
        self.cleanup.callback(cancelled.set)
        # A disconnect or a shutdown arrives as an event, so the end of rendering is one too.
        future.add_done_callback(lambda _: self.pending.events.put_nowait(transcript))
        await self.pending.get_event()
        return future.result()
