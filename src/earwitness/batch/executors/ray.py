"""Workers as actors on a Ray cluster."""

import logging
import os
import socket
import sys
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from dataclasses import replace
from functools import lru_cache, partial
from importlib import import_module
from importlib.metadata import version
from typing import Any
from unittest.mock import patch

from earwitness.batch.config import BatchConfig
from earwitness.batch.executors.pool import (
    IDLE,
    NodeUnavailableError,
    PoolMessage,
    RemoteWorker,
    WorkerHandle,
    run_pool,
)
from earwitness.batch.tasks import TaskQueue, WorkerMessage
from earwitness.errors import EarwitnessError, OptionError

DEFAULT_THREAD_COUNT = 2  # of a worker
NODE_POLL_SECONDS = 5.0
CONNECT_TIMEOUT_SECONDS = 10.0
MAX_LOAD_RETRIES = 5
_MIN_CPU_RATIO = 0.03  # of one core; above what Ray's own threads use in a blocked worker

type _Resources = dict[str, float]


def run_on_ray(address: str, config: BatchConfig, queue: TaskQueue) -> Generator[WorkerMessage]:
    """Run `queue` on the cluster at `address`, or on a new local one if that is "auto"."""
    if address != "auto":
        _check_address(address)
    with (
        # Under `uv run`, Ray would upload the current directory. It reads this on import.
        patch.dict(os.environ, RAY_ENABLE_UV_RUN_RUNTIME_ENV="0"),
        restrict_to_loopback() if address == "auto" else nullcontext(),
        redirect_stdout(sys.stderr),  # Ray prints its reports of lost workers
    ):
        import ray

        try:
            ray.init(
                "local" if address == "auto" else address,
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.ERROR,
            )
        except (ConnectionError, RuntimeError) as error:  # such as another token or version
            raise EarwitnessError(f"cannot join Ray at {address}: {error}") from error
        try:
            yield from _run_actors(ray, config, queue)
        finally:
            ray.shutdown()


@contextmanager
def restrict_to_loopback() -> Iterator[None]:
    """Make the Ray nodes that are started in the block contact only this machine's loopback.

    The first variable stops Ray from looking for its external address, and is read on import. Even
    with the dashboard and usage reports off, a head starts an API server that queries the cloud
    metadata addresses. No option stops that, and nothing here needs the server.
    """
    with patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0"):
        services = import_module("ray._private.services")
        if not hasattr(services, "start_api_server"):
            raise EarwitnessError(
                f"Ray {version('ray')} has no start_api_server to disable, so --ray auto cannot "
                "keep it off the network; install the Ray version that the `ray` extra requires"
            )
        with patch.object(services, "start_api_server", return_value=(None, None)):
            yield


class _ActorHandle(WorkerHandle):
    """An actor gets tasks only once it has loaded, so none waits for a node that never comes.

    Attributes:
        pending: The reference to its loading, and then the stream of its current batch.
    """

    load_error_hint = "see that every node has this version of earwitness, and enough memory"

    def __init__(self, ray: Any, actor_class: Any, config: BatchConfig, log_level: int) -> None:
        super().__init__(_MIN_CPU_RATIO)
        self._ray, self._actor = ray, actor_class.remote(config, log_level, os.getcwd())
        self.pending = self._actor.load_model.options(max_task_retries=MAX_LOAD_RETRIES).remote()

    @property
    def is_monitored(self) -> bool:
        return bool(self.batch)  # a loading actor may be waiting for a node

    def send_batch(self) -> None:
        # The queue retries, not Ray, which would start over and expect the same stream again.
        self.pending = self._actor.stream_messages.remote(self.batch)

    def receive_message(self) -> PoolMessage:
        try:
            reference = next(self.pending, None) if self.batch else self.pending
            message: PoolMessage | None = None if reference is None else self._ray.get(reference)
        except self._ray.exceptions.ActorUnavailableError as error:
            # Ray takes a while to notice that a node has gone, and to move its actors.
            return NodeUnavailableError(type(error).__name__)
        except self._ray.exceptions.RayError as error:
            if isinstance(cause := getattr(error, "cause", None), EarwitnessError):
                return cause
            return RuntimeError(repr(cause) if cause else type(error).__name__)
        return IDLE if message is None else message

    def kill(self) -> None:
        self._ray.kill(self._actor)


def _run_actors(ray: Any, config: BatchConfig, queue: TaskQueue) -> Iterator[WorkerMessage]:
    @lru_cache(maxsize=1)
    def list_nodes(_poll_index: float) -> list[_Resources]:
        return [node["Resources"] for node in ray.nodes() if node["Alive"]]

    def get_worker_count() -> int:
        nodes = list_nodes(time.monotonic() // NODE_POLL_SECONDS)
        capacity = sum(min(node.get(k, 0) // n for k, n in resources.items()) for node in nodes)
        return config.worker_count or int(capacity)

    def wait_for_messages(
        workers: Sequence[_ActorHandle], timeout_seconds: float
    ) -> list[_ActorHandle]:
        busy = {worker.pending: worker for worker in workers if not worker.is_idle}
        ray.wait(list(busy), timeout=timeout_seconds)
        # Return every ready actor, or the watchdog of a starved one would expire.
        ready, _ = ray.wait(list(busy), num_returns=max(len(busy), 1), timeout=0)
        return [busy[pending] for pending in ready]

    resources = _choose_resources(config, list_nodes(0))
    if not get_worker_count():
        raise OptionError(
            f"no Ray node has {' and '.join(f'{n} {kind}' for kind, n in resources.items())}; "
            "change --threads or --device, or give --workers to wait for an autoscaler's nodes"
        )
    limits = {"threads": resources["CPU"], "device": "cuda" if "GPU" in resources else "cpu"}
    worker_config = replace(
        config,
        model_options={**config.model_options, **limits},
        output=replace(config.output, directory=config.output.directory.absolute()),
    )
    actor_class = ray.remote(
        num_cpus=resources["CPU"], num_gpus=resources.get("GPU", 0), max_restarts=-1
    )(RemoteWorker)
    return run_pool(
        queue,
        get_worker_count,
        partial(_ActorHandle, ray, actor_class, worker_config),
        wait_for_messages,
    )


def _choose_resources(config: BatchConfig, nodes: Sequence[_Resources]) -> dict[str, int]:
    """Return the resources that one worker reserves."""
    device, threads = (
        config.model_options.get("device", "auto"),
        config.model_options.get("threads"),
    )
    if device == "cuda" or (device == "auto" and any(node.get("GPU") for node in nodes)):
        return {"CPU": threads or 1, "GPU": 1}
    core_counts = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1]
    return {"CPU": threads or min([DEFAULT_THREAD_COUNT, *core_counts])}


def _check_address(address: str) -> None:
    """Fail fast on a wrong address, which Ray itself would retry for many minutes."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) >= 2**16:
        raise OptionError(f"--ray must be auto or the head's HOST:PORT, got {address!r}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_TIMEOUT_SECONDS).close()
    except OSError as error:
        raise EarwitnessError(
            f"cannot reach Ray at {address} ({error}); start its head, or correct the address"
        ) from error
