"""The command `earwitness serve`."""

import logging
import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from earwitness.cli.arguments import model as shared
from earwitness.cli.console import logger
from earwitness.models.names import DEFAULT_MODEL, get_display_name
from earwitness.transcriber import Transcriber

DESCRIPTION = "Serve OpenAI's audio API, and a web page for uploads."


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's flags."""
    shared.add_model_arguments(parser, DEFAULT_MODEL)
    add = parser.add_argument_group("access").add_argument
    add("--host", default="127.0.0.1", help="any but loopback needs a key (default: %(default)s)")
    add(
        "--port",
        type=lambda text: shared.parse_int(text, 0, 65535),
        default=8000,
        help="0 takes a free one (default: %(default)s)",
    )
    add(
        "--api-key",
        metavar="KEY",
        help="what clients must send (default: $EARWITNESS_API_KEY, which `ps` does not show)",
    )
    add(
        "--allow-origin",
        action="append",
        default=[],
        type=_parse_origin,
        metavar="ORIGIN",
        help="a site whose pages may call, such as https://notes.example.org; repeatable",
    )
    limits = parser.add_argument_group("limits")
    for flag, unit, default, description in (
        ("--max-upload", "MB", 1000, "the size of a request"),
        ("--max-duration", "SECONDS", 4 * 3600, "the length of a recording"),
        ("--max-requests", "N", 32, "how many may be uploading, waiting or running"),
        ("--grace", "SECONDS", 25, "how long they may go on after Ctrl-C or SIGTERM"),
    ):
        limits.add_argument(
            flag,
            type=shared.parse_int,
            default=default,
            metavar=unit,
            help=f"{description} (default: {default})",
        )


def run_command(args: Namespace) -> bool:
    """Serve until a signal arrives."""
    with shared.require_extra("server"):
        from earwitness.server.auth import AccessPolicy
        from earwitness.server.lifecycle import Server, create_server_socket
        from earwitness.server.uploads import UploadLimiter

    access = AccessPolicy(
        (args.api_key or os.environ.get("EARWITNESS_API_KEY", "")).strip(), tuple(args.allow_origin)
    )
    uploads = UploadLimiter(args.max_requests, args.max_upload, args.max_duration)
    # The port is bound before a model is downloaded.
    with create_server_socket(args.host, args.port, access) as server_socket:
        transcriber = Transcriber(args.model, **shared.get_model_options(args))
        # From here on, the package's records and uvicorn's share one handler, with timestamps.
        logging.basicConfig(
            format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S", force=True
        )
        logger.handlers, logger.propagate = [], True
        Server(
            transcriber, get_display_name(args.model), access, uploads, args.grace
        ).serve_until_signal(server_socket)
    return True


def _parse_origin(text: str) -> str:
    origin = text.lower().removesuffix("/")
    scheme, _, site = origin.partition("://")
    if not scheme or not site or set(site) & set("/*"):
        raise ArgumentTypeError(f"{text!r} is not an origin; write it as https://notes.example.org")
    return origin
