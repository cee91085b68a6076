"""The one module that maps a model name to a model family. A new family is added here."""

import os
from typing import Any

from earwitness.asr.options import PROJECTING_GUARDS, Capabilities
from earwitness.asr.recognizer import RecognizerFactory
from earwitness.models.whisper.loading import WhisperModel, load_model, load_model_config
from earwitness.models.whisper.projection import Projection, ProjectionSettings
from earwitness.models.whisper.recognizer import WhisperRecognizerFactory
from earwitness.models.whisper.search.speculative import load_draft_model

__all__ = ["Model", "ProjectionSettings", "create_factory", "get_capabilities", "load_model"]

Model = WhisperModel  # the union of the families' loaded models


def get_capabilities(name: str | os.PathLike[str]) -> Capabilities:
    """Return what a model supports, without downloading or converting its weights."""
    return load_model_config(name).capabilities


def create_factory(
    model: Model,
    draft: str,
    guards: frozenset[str],
    calibration: str | os.PathLike[str] | None,
    projection_settings: ProjectionSettings,
) -> tuple[RecognizerFactory[Any], dict[str, object]]:
    """Return the recognizer factory of `model`, and its entries of `Transcript.settings`.

    The arguments are those of `Transcriber` that only the model's family can interpret.
    """
    draft_model = load_draft_model(draft, model)
    if not guards & PROJECTING_GUARDS:
        return WhisperRecognizerFactory(model, draft_model), {}
    projection = Projection.load(model, calibration).with_settings(projection_settings)
    factory = WhisperRecognizerFactory(
        model, draft_model, projection.create_no_speech_filter("gated" in guards)
    )
    return factory, {"projection": str(projection.config)}
