"""Resolve a model name to a directory or a Hugging Face id."""

import os
from pathlib import Path

from earwitness.errors import MODEL_HINT, ModelError

DEFAULT_MODEL = "turbo"
_ALIASES = {"turbo": "large-v3-turbo", "large": "large-v3", "large-v1": "large"}
_SIZES = (
    *("tiny", "tiny.en", "base", "base.en", "small", "small.en", "medium", "medium.en"),
    *("large-v2", "large-v3", "large-v3-turbo", *_ALIASES),
)


def resolve_model_name(model: str | os.PathLike[str]) -> Path | str:
    """Return the directory or the Hugging Face id that `model` names.

    A size takes precedence, so a directory called `base` must be given as `./base`.

    Raises:
        ModelError: If `model` is not a size, an existing directory or a well-formed id.
    """
    if isinstance(model, str) and model in _SIZES:
        return f"openai/whisper-{_ALIASES.get(model, model)}"
    if os.path.isdir(path := os.path.expanduser(model)):
        return Path(path).resolve()
    if isinstance(model, str) and model.count("/") == 1 and model[0].isalnum():
        return model
    raise ModelError(f"unknown model {os.fspath(model)!r}; {MODEL_HINT}")


def get_display_name(model: str | os.PathLike[str]) -> str:
    """Return a name without a local path: a directory's base name, or a size or hub id as given."""
    location = resolve_model_name(model)
    return location.name if isinstance(location, Path) else os.fspath(model)
