"""The flags for the model, labeled data and the projection, which several commands share."""

import os
import re
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import signature
from pathlib import Path
from typing import Any, cast

from earwitness.cli.console import logger
from earwitness.errors import EarwitnessError
from earwitness.evaluation.datasets import has_labels
from earwitness.models.registry import ProjectionSettings
from earwitness.runtime.device import DEVICES
from earwitness.transcriber import Transcriber


def add_model_arguments(parser: ArgumentParser, default: str | None) -> None:
    """Add --model, and a group of the flags that decide how it runs."""
    parser.add_argument(
        "--model",
        default=default,
        help="tiny, base, small, medium, large or turbo, a Hugging Face id, or a directory; "
        "downloaded and converted on first use" + (" (default: %(default)s)" if default else ""),
    )
    add = parser.add_argument_group("performance").add_argument
    add("--threads", type=_parse_threads, metavar="N", help="CPU threads (default: one per core)")
    add(
        "--device",
        type=_parse_device,
        choices=DEVICES,
        default="auto",
        help="default: cuda if it is available",
    )
    add("--exact", action="store_true", help="float32 on full 30 s windows: the slow reference")


def get_model_options(args: Namespace) -> dict[str, Any]:
    """Return the values in `args` that are keyword arguments of `Transcriber`."""
    names = (vars(args).keys() & signature(Transcriber).parameters.keys()) - {"model"}
    return {name: getattr(args, name) for name in names}


def add_data_arguments(parser: ArgumentParser) -> None:
    """Add the flags that name labeled audio. They collect their paths in `args.data`."""
    add = parser.add_argument_group("data").add_argument
    data_action = add(
        "--data",
        nargs="+",
        action="extend",
        type=_parse_labeled_path,
        required=True,
        metavar="PATH",
        help="JSON Lines or CSV manifests; or ESC-50, UrbanSound8K, FSD50K or LibriSpeech as "
        "downloaded",
    )

    class ExtendData(Action):
        def __call__(self, _: object, args: Namespace, paths: Any, __: object = None) -> None:
            args.data = [*(args.data or []), *paths]
            data_action.required = False

    add(
        "--non-speech",
        dest="data",
        nargs="+",
        action=ExtendData,
        type=Path,
        metavar="DIRECTORY",
        help="directories in which no recording has speech; with or instead of --data",
    )
    add(
        "--limit",
        type=parse_int,
        metavar="N",
        help="take at most N clips from each, evenly spaced",
    )


def add_projection_arguments(parser: ArgumentParser, title: str) -> None:
    """Add the flags of `get_projection_settings` as the group `title`."""
    add = parser.add_argument_group(title).add_argument
    add(
        "--layer",
        dest="layers",
        type=_parse_layers,
        metavar="N",
        help="counted from 1; or two: 9,10",
    )
    add("--rank", type=int, metavar="N", help="how many directions to remove")
    add("--strength", type=float, metavar="X", help="how much of them: 1 is all")
    add("--gate", type=float, metavar="P", help="no-speech probability from which gated applies")
    add(
        "--no-speech-threshold",
        dest="threshold",
        type=float,
        metavar="P",
        help="no-speech probability above which a window is rejected",
    )


def get_projection_settings(args: Namespace) -> ProjectionSettings:
    """Return the projection settings that were given."""
    values = {name: getattr(args, name) for name in ProjectionSettings.__annotations__}
    return cast(ProjectionSettings, {k: value for k, value in values.items() if value is not None})


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Turn a failed import in the block into an error that names the optional dependency."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise EarwitnessError(
            f"this needs {error.name}; install earwitness with its `{extra}` extra"
        ) from error


def parse_int(text: str, minimum: int = 1, maximum: int | None = None) -> int:
    """Parse an argument that must be an integer from `minimum` to `maximum`."""
    if not text.isdecimal() or int(text) < minimum or (maximum and int(text) > maximum):
        bounds = f"from {minimum} to {maximum}" if maximum else f">= {minimum}"
        raise ArgumentTypeError(f"expected an integer {bounds}, got {text!r}")
    return int(text)


def _parse_threads(text: str) -> int | None:
    """Parse a thread count. As in openai-whisper, 0 selects the default."""
    return None if text == "0" else parse_int(text)


def _parse_device(text: str) -> str:
    """Translate a PyTorch device name, as openai-whisper accepts it, to one of `DEVICES`."""
    if text in {"mps", "xpu"}:
        logger.warning("--device %s is not supported; using the CPU", text)
        return "cpu"
    if not (match := re.fullmatch(r"cuda:(\d+)", text)):
        return text
    if index := int(match[1]):  # the backend uses the first visible GPU
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        selected = [str(index)] if visible is None else visible.split(",")[index:]
        if not selected:
            raise ArgumentTypeError(f"CUDA_VISIBLE_DEVICES={visible} has no device {index}")
        os.environ["CUDA_VISIBLE_DEVICES"] = selected[0]
    return "cuda"


def _parse_labeled_path(text: str) -> Path:
    if os.path.isdir(text) and not has_labels(Path(text)):
        raise ArgumentTypeError(
            f"{text} has no manifest and is not a known data set; "
            "add a manifest, or pass it with --non-speech if none of its recordings has speech"
        )
    return Path(text)


def _parse_layers(text: str) -> tuple[int, ...]:
    return tuple(parse_int(part.strip()) for part in text.split(","))
