"""uvicorn's HTTP/1.1 protocol, with a header timeout and `102 Processing` responses."""

import asyncio
from collections.abc import Callable

import h11
from starlette.requests import Request
from uvicorn.protocols.http.h11_impl import H11Protocol

MIN_PROCESSING_INTERVAL_SECONDS = 0.1
PROCESSING_RESPONSE = h11.InformationalResponse(status_code=102, headers=[], reason="Processing")


class HttpProtocol(H11Protocol):
    """Closes a connection that completes no request header within `timeout_keep_alive`."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Start the header timer, and expose `send_processing` to the application."""
        super().connection_made(transport)
        # ASGI has no message for an interim response. uvicorn copies this to `request.state`.
        self.app_state = self.app_state | {"send_processing": self._send_processing}
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )

    def data_received(self, data: bytes) -> None:
        """Leave the timer running: `handle_events` cancels it once a header is complete."""
        self.conn.receive_data(data)
        self.handle_events()

    def _send_processing(self) -> None:
        is_writable = not (self.transport.is_closing() or self.flow.write_paused)
        if is_writable and self.conn.our_state is h11.SEND_RESPONSE:
            self.transport.write(self.conn.send(PROCESSING_RESPONSE))


async def prevent_read_timeout(request: Request, is_unresponsive: Callable[[], bool]) -> None:
    """Send `102 Processing` after each half of the client's read timeout, while the model responds.

    Unlike padding in the body, this leaves the status and the body of the response open. Only
    OpenAI's Python client gets it: that client declares its timeout and skips interim responses,
    whereas `http.client` would take a 102 for the final response. HTTP/1.0 has none.
    """
    try:
        timeout_seconds = float(request.headers["x-stainless-read-timeout"])
    except KeyError, ValueError:
        return
    while request.scope["http_version"] == "1.1":
        await asyncio.sleep(max(MIN_PROCESSING_INTERVAL_SECONDS, timeout_seconds / 2))
        if not is_unresponsive():
            request.state.send_processing()
