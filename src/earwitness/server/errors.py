"""Errors in the format of OpenAI's API."""

import logging
import traceback
from collections.abc import Mapping

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from earwitness.errors import AudioError, EarwitnessError, ModelError, OptionError, TooLongError

logger = logging.getLogger(__name__)

CLIENT_DISCONNECTED_STATUS = 499  # as in nginx; it reaches only the log and the metrics
ROUTING_ERROR_MESSAGES = {
    404: "no such route; post to /v1/audio/transcriptions, and end a client's base URL with /v1",
    405: "this route takes another method; the Allow header names it",
}


class ApiError(EarwitnessError):
    """An error response.

    Args:
        status: The HTTP status.
        code: The machine-readable cause.
        message: One line with the cause and the remedy.
        param: The name of the invalid form field.
        headers: Additional response headers.
    """

    def __init__(
        self,
        status: int,
        code: str | None,
        message: str,
        param: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self._headers = status, headers
        client_error_type = "rate_limit_error" if status == 429 else "invalid_request_error"
        type_ = "server_error" if status >= 500 else client_error_type
        self.body = {"error": {"message": message, "type": type_, "param": param, "code": code}}

    def to_response(self) -> JSONResponse:
        """Return the error as an HTTP response."""
        return JSONResponse(self.body, self.status, self._headers)


def create_disconnect_error() -> ApiError:
    """Return the error that ends a request whose client has disconnected."""
    return ApiError(CLIENT_DISCONNECTED_STATUS, "client_left", "the client closed the connection")


def create_stopping_error() -> ApiError:
    """Return the error that ends a request at shutdown."""
    return ApiError(503, "stopping", "the server is stopping; send the request again later")


def to_api_error(error: Exception) -> ApiError:
    """Convert any exception to an `ApiError`, and log those that the client did not cause."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, HTTPException):
        return ApiError(
            error.status_code,
            None,
            ROUTING_ERROR_MESSAGES.get(error.status_code, error.detail),
            headers=error.headers,
        )
    if isinstance(error, OptionError):
        return ApiError(400, "invalid_value", str(error))
    if isinstance(error, AudioError):
        code = "audio_too_long" if isinstance(error, TooLongError) else "invalid_audio"
        api_error = ApiError(400, code, str(error), "file")
        if error.partial:
            api_error.body["error"]["partial_text"] = error.partial.text.strip()
        return api_error
    if isinstance(error, ModelError):
        logger.error("%s", error)  # It can contain a local path, so the client gets another.
        return ApiError(
            503,
            "model_unavailable",
            "the model cannot run now; try again later, or see the server's log",
        )
    # The exception's message is omitted, since it can quote a prompt or a transcript.
    stack_trace = "".join(traceback.format_tb(error.__traceback__))
    logger.error("%s at\n%s", type(error).__name__, stack_trace)
    return ApiError(500, "internal_error", "the server failed; its log says where")
