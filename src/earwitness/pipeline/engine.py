"""Run any number of requests on one model runner."""

import io
import os
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from earwitness.asr.options import Capabilities, TranscribeKwargs, validate_options
from earwitness.asr.recognizer import RecognizerFactory
from earwitness.audio.reader import AudioSource
from earwitness.pipeline.events import Resumed
from earwitness.pipeline.recording import RequestContext
from earwitness.pipeline.request import RequestPipeline
from earwitness.pipeline.resume_state import compute_request_digest
from earwitness.pipeline.windowing.policy import PolicyFactory
from earwitness.scheduling.scheduler import Scheduler

POLL_SECONDS = 0.1  # an unbounded wait would block Ctrl-C on Windows


@dataclass(frozen=True)
class EngineConfig:
    """A loaded model and its guard mode."""

    factory: RecognizerFactory[Any]
    capabilities: Capabilities
    fingerprint: str  # of the model's weights
    create_policy: PolicyFactory
    settings: dict[str, object]  # the model's entries of `Transcript.settings`


class BatchEngine:
    """Batches requests, and gives each equal time. Only `wake` can be called from other threads.

    The owner loops over `run_step`, and calls each request's `collect_events` after every step.
    """

    def __init__(self, config: EngineConfig, reserved_slot_count: int = 0) -> None:
        self._config, self._runner = config, config.factory.create_runner(reserved_slot_count)
        self._scheduler = Scheduler(self._runner, reserved_slot_count)
        self._has_input = threading.Event()

    def add_request(
        self, sources: Iterable[AudioSource | Resumed], kwargs: TranscribeKwargs, low_latency: bool
    ) -> RequestPipeline:
        """Validate a request and start reading it. The caller must close the result.

        With `low_latency`, the first text comes sooner and the last a little later.
        """
        if isinstance(sources, str | bytes | os.PathLike | io.IOBase):
            raise TypeError("sources is a single value; pass a list, or call transcribe()")
        config = self._config
        options = validate_options(config.capabilities, kwargs)
        settings = config.settings | options.to_settings(config.capabilities)
        recognizer = config.factory.create_recognizer(self._runner, options)
        digest = compute_request_digest(config.fingerprint, settings)
        context = RequestContext(recognizer, options, config.create_policy, settings, digest)
        request = RequestPipeline(sources, context, self._has_input.set)
        self._scheduler.add_request(request, low_latency)
        return request

    def run_step(self) -> bool:
        """Prepare one window or run one decoder step. Return False if all wait for input."""
        return self._scheduler.run_step()

    def wait_for_input(self) -> None:
        """Block until input has arrived since the previous call, or for `POLL_SECONDS`."""
        self._has_input.wait(POLL_SECONDS)
        self._has_input.clear()

    def wake(self) -> None:
        """End `wait_for_input`."""
        self._has_input.set()
