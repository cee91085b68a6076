"""Start-up and graceful shutdown."""

import asyncio
import logging
import os
import signal
import socket
from types import FrameType

import prometheus_client
import uvicorn

from earwitness.errors import EarwitnessError, OptionError
from earwitness.server.auth import AccessPolicy, is_loopback
from earwitness.server.connections import HttpProtocol
from earwitness.server.inference_thread import InferenceThread
from earwitness.server.metrics import Metrics
from earwitness.server.routes import create_app
from earwitness.server.uploads import UploadLimiter
from earwitness.transcriber import Transcriber

logger = logging.getLogger(__name__)

SHUTDOWN_TIMEOUT_SECONDS = 30  # after the grace period, for the last step and slow connections
KEEP_ALIVE_TIMEOUT_SECONDS = 75  # longer than those of clients and proxies, so they close first


def create_server_socket(host: str, port: int, access_policy: AccessPolicy) -> socket.socket:
    """Return a listening socket. A `host` that is not loopback requires an API key."""
    try:
        family, _, _, _, address = min(
            socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        )  # IPv4 first
        if not access_policy.api_key and not is_loopback(str(address[0])):
            raise OptionError(
                f"other machines can reach {host}, so it needs an API key; "
                "set EARWITNESS_API_KEY or --api-key"
            )
        server_socket = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise EarwitnessError(
            f"cannot listen on {host}, port {port} ({error}); choose another --host or --port"
        ) from error
    # Nagle's algorithm would delay small responses by 40 ms.
    server_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return server_socket


class Server(uvicorn.Server):
    """Serves one model. At shutdown, requests in progress have `grace_seconds` to finish."""

    def __init__(
        self,
        transcriber: Transcriber,
        model_name: str,
        access_policy: AccessPolicy,
        limiter: UploadLimiter,
        grace_seconds: int,
    ) -> None:
        metrics = Metrics(lambda: len(limiter.active_requests))
        self._inference_thread, self._limiter = InferenceThread(transcriber, metrics), limiter
        self._model_name, self._grace_seconds = model_name, grace_seconds
        super().__init__(
            uvicorn.Config(
                create_app(model_name, self._inference_thread, access_policy, limiter, metrics),
                http=HttpProtocol,
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,
                server_header=False,
                timeout_keep_alive=KEEP_ALIVE_TIMEOUT_SECONDS,
                timeout_graceful_shutdown=grace_seconds + SHUTDOWN_TIMEOUT_SECONDS,
            )
        )

    def serve_until_signal(self, server_socket: socket.socket) -> None:
        """Serve until SIGINT or SIGTERM. This changes the process's logging and signal handlers."""
        logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # It quotes requests.
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        # uvicorn raises the signal again after shutdown, which would give a nonzero exit status.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        self.run([server_socket])

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Exit immediately on a second Ctrl-C. The server has no files to flush or remove."""
        super().handle_exit(sig, frame)
        if self.force_exit:
            os._exit(128 + signal.SIGINT)  # A normal exit would wait for the inference thread.

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Verify and warm up the model, and then accept connections."""
        self._inference_thread.start()
        await self._inference_thread.check_health()
        await super().startup(sockets)
        for host, port, *_ in (each.getsockname() for each in sockets or []):
            url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
            logger.info("serving %s at %s (the API is under /v1)", self._model_name, url)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Wait for the requests in progress, and fail those that exceed the grace period."""
        logger.info(
            "stopping; requests in progress have %d s to finish (Ctrl-C exits now)",
            self._grace_seconds,
        )
        for stop in (self._limiter.stop, self._inference_thread.stop):
            asyncio.get_running_loop().call_later(self._grace_seconds, stop)
        await super().shutdown(sockets)
        self._inference_thread.stop()
        await self._inference_thread.join(SHUTDOWN_TIMEOUT_SECONDS)
