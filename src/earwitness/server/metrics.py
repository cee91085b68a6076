"""Prometheus metrics and the request log. Neither contains anything that a client sent."""

import logging
import time
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from earwitness.server.errors import to_api_error
from earwitness.transcript import Transcript

logger = logging.getLogger(__name__)

LATENCY_BUCKETS_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)


class Metrics:
    """The metrics of one server, in their own registry."""

    def __init__(self, count_active_requests: Callable[[], int]) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

        def create_counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(name, description, labels, "earwitness", registry=self.registry)

        self.requests = create_counter("requests", "Finished requests", "route", "status")
        self.busy_seconds = create_counter("busy_seconds", "Time spent in inference")
        self._audio_seconds = create_counter("audio_seconds", "Duration of the transcribed audio")
        self._left_out = create_counter("left_out", "Spans left out of transcripts")
        self._review = create_counter("review", "Spans marked for review")
        self.request_seconds = Histogram(
            "earwitness_request_seconds",
            "Time from the first byte of a request to the last byte of its response",
            ["route"],
            registry=self.registry,
            buckets=LATENCY_BUCKETS_SECONDS,
        )
        Gauge(
            "earwitness_requests_in_progress",
            "Requests that are uploading, waiting or being transcribed",
            registry=self.registry,
        ).set_function(count_active_requests)

    def record_transcript(self, transcript: Transcript) -> None:
        """Add a finished transcript to the counters."""
        self._audio_seconds.inc(transcript.duration)
        self._left_out.inc(len(transcript.left_out))
        self._review.inc(len(transcript.review))


class MetricsMiddleware:
    """Records every request's status and latency, after converting any exception to a response."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle an HTTP request. The server enables no other type of `scope`."""
        start_time, status = time.monotonic(), 0

        async def send_and_record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, send_and_record_status)
        except Exception as error:
            api_error = to_api_error(error)
            if not status:
                await api_error.to_response()(scope, receive, send)
            status = api_error.status
        # A stream has already sent 200 when it fails, so it stores its final status here.
        status = scope["state"].get("stream_status", status)
        route, seconds = getattr(scope.get("route"), "path", "other"), time.monotonic() - start_time
        self._metrics.requests.labels(route, status).inc()
        self._metrics.request_seconds.labels(route).observe(seconds)
        if status >= 400 or scope["method"] == "POST":
            logger.info("%s %d in %.2f s", route, status, seconds)
