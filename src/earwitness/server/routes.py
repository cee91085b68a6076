"""The FastAPI application and its routes."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from importlib.resources import files
from typing import Annotated

from fastapi import Depends, FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from earwitness.server.auth import AccessPolicy
from earwitness.server.connections import prevent_read_timeout
from earwitness.server.errors import ApiError, create_disconnect_error, to_api_error
from earwitness.server.inference_thread import InferenceThread, PendingRequest
from earwitness.server.metrics import Metrics, MetricsMiddleware
from earwitness.server.responses import MEDIA_TYPES, JsonObject
from earwitness.server.schemas import TranscriptionForm
from earwitness.server.transcription import Transcription
from earwitness.server.uploads import UploadLimiter, to_audio_source

OPENAI_MODEL_NAMES = (
    "whisper-1",
    "gpt-transcribe",
    "gpt-4o-transcribe",
    "gpt-4o-mini-transcribe",
    "gpt-4o-transcribe-diarize",
)
SNAPSHOT_DATE_PATTERN = re.compile(r"-\d{4}-\d\d-\d\d\Z")  # gpt-4o-mini-transcribe-2025-12-15
# The review page, in its iframe, inherits this policy.
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "connect-src 'self'; media-src blob: data:; img-src data:; frame-ancestors 'none'"
)


def create_app(
    model_name: str,
    inference_thread: InferenceThread,
    access_policy: AccessPolicy,
    limiter: UploadLimiter,
    metrics: Metrics,
) -> FastAPI:
    """Create the application. Only `/`, `/health` and `/v1/realtime` need no API key."""
    app = FastAPI(openapi_url=None, dependencies=[Depends(access_policy.check_origin)])
    app.add_exception_handler(HTTPException, lambda _, error: to_api_error(error).to_response())
    app.add_middleware(MetricsMiddleware, metrics)
    if access_policy.allowed_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=access_policy.allowed_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["Retry-After"],
        )
    with_api_key = [Depends(access_policy.check_api_key)]
    model_names = dict.fromkeys([model_name, *OPENAI_MODEL_NAMES])
    model_fields = {"object": "model", "created": int(time.time()), "owned_by": "earwitness"}

    @app.post("/v1/audio/transcriptions", dependencies=with_api_key)
    @app.post("/v1/audio/translations", dependencies=with_api_key)
    async def transcribe_upload(
        request: Request, cleanup: Annotated[AsyncExitStack, Depends(_open_cleanup_stack)]
    ) -> Response:
        task = "translate" if request.scope["route"].path.endswith("translations") else "transcribe"
        form = TranscriptionForm.parse_form(await limiter.receive_form(request, cleanup), task)
        await get_model(form.model)
        source, options = to_audio_source(form.file), form.to_options(limiter.max_audio_seconds)
        pending = await cleanup.enter_async_context(
            inference_thread.submit_request(source, options, low_latency=form.stream)
        )
        cleanup.callback(asyncio.create_task(_fail_on_disconnect(request, pending)).cancel)
        transcription = Transcription(pending, form, cleanup)
        if form.stream:
            return await transcription.create_stream_response(request)
        keep_alive = prevent_read_timeout(request, inference_thread.is_unresponsive)
        cleanup.callback(asyncio.create_task(keep_alive).cancel)
        return Response(
            await transcription.render_body(), media_type=MEDIA_TYPES[form.response_format]
        )

    @app.get("/v1/models", dependencies=with_api_key)
    async def list_models() -> JsonObject:
        return {"object": "list", "data": [await get_model(name) for name in model_names]}

    @app.get("/v1/models/{name:path}", dependencies=with_api_key)
    async def get_model(name: str) -> JsonObject:
        """Describe the model. `name` is only compared, so it cannot select a file or a download."""
        if name not in model_names and SNAPSHOT_DATE_PATTERN.sub("", name) not in model_names:
            raise ApiError(
                404,
                "model_not_found",
                f"this server has no such model; use one of {', '.join(model_names)}",
                "model",
            )
        return {"id": name, **model_fields}

    @app.get("/metrics", dependencies=with_api_key)
    async def get_metrics() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.api_route("/health", methods=["GET", "HEAD"])
    async def get_health() -> JsonObject:
        await inference_thread.check_health()
        return {"status": "ok"}

    @app.get("/")
    async def get_upload_page() -> Response:
        return Response(
            files(__package__).joinpath("page.html").read_bytes(),
            headers={"Content-Security-Policy": CONTENT_SECURITY_POLICY},
            media_type=MEDIA_TYPES["html"],
        )

    @app.api_route("/v1/realtime{path:path}", methods=["GET", "POST"])
    async def reject_realtime() -> None:
        raise ApiError(
            404,
            "unsupported_route",
            "this server has no Realtime API; post to /v1/audio/transcriptions with stream=true",
        )

    return app


async def _open_cleanup_stack() -> AsyncIterator[AsyncExitStack]:
    """Yield a stack that FastAPI closes after the response's last byte, also that of a stream."""
    async with AsyncExitStack() as stack:
        yield stack


async def _fail_on_disconnect(request: Request, pending: PendingRequest) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    pending.events.put_nowait(create_disconnect_error())
