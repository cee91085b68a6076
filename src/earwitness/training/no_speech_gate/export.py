"""Write the trained model as a standard Hugging Face directory, with a model card."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import ModelCardData
from safetensors import SafetensorError
from torch import nn
from transformers import (
    GenerationConfig,
    WhisperFeatureExtractor,
    WhisperForConditionalGeneration,
    WhisperTokenizer,
)

from earwitness.errors import FileError
from earwitness.evaluation.datasets import Dataset, split_by_class
from earwitness.evaluation.report import format_table
from earwitness.models.whisper.checkpoint import Checkpoint
from earwitness.training.no_speech_gate.comparison import (
    MetricComparison,
    format_comparisons,
    format_conclusion,
)
from earwitness.training.no_speech_gate.data_split import ValidationReport
from earwitness.training.no_speech_gate.gate import insert_gate_neurons

MODEL_CARD_TEMPLATE = """\
---
{metadata}
---

# Whisper with a no-speech gate

A fine-tune of {name} by `earwitness ground`.
A few neurons were added to the decoder, and trained to end the transcript immediately on audio
without speech. All other weights are unchanged. The licenses of that model and of the data below
apply.

It loads in earwitness and transformers, and converts for faster-whisper. openai-whisper and
whisper.cpp cannot load it, since they fix the width of the decoder's feed-forward layers. Its
generation config lets end-of-text come first; do not add that token to `begin_suppress_tokens`.

## Results

Greedy decoding with no guard, in earwitness. {conclusion}

{results}

The clips come from the same datasets as the training data, so expect more errors on other audio.
Faint speech, or an isolated word in long noise, may get an empty transcript.

## Training

{settings}

{data}

The examples were mixed from these clips, synthetic noise, and synthetic speech of the phrases that
Whisper often hallucinates. Clips labeled non-speech but excluded for having speech: {excluded}.

![The losses](loss.svg)
"""


def save_model(location: Path | str, gate: nn.Linear, directory: Path) -> None:
    """Write the model at `location` with `gate` inserted, in its original precision."""
    whisper: Any = WhisperForConditionalGeneration.from_pretrained(location, dtype="auto")
    checkpoint, dtype = Checkpoint(location), whisper.dtype
    special, generation_config = checkpoint.config.tokens, whisper.generation_config
    insert_gate_neurons(whisper.float(), gate, special.end_of_text)
    generation_config.begin_suppress_tokens = [
        token for token in special.suppressed_at_start if token != special.end_of_text
    ]
    # save_pretrained() rejects settings that fine-tunes often have, such as an unused temperature.
    whisper.generation_config = GenerationConfig()  # type: ignore[no-untyped-call]
    whisper.config.begin_suppress_tokens = None
    extractor: Any = WhisperFeatureExtractor.from_dict({"feature_size": checkpoint.config.mel_bins})
    try:
        whisper.to(dtype).save_pretrained(directory)
        generation_config.to_json_file(directory / "generation_config.json")
        WhisperTokenizer.from_pretrained(checkpoint.tokenizer_location).save_pretrained(directory)
        extractor.save_pretrained(directory)
    except (OSError, SafetensorError) as error:
        raise FileError(
            f"cannot write {directory} ({error}); free some space and resume"
        ) from error


def format_model_card(
    location: Path | str,
    settings: Mapping[str, int],
    datasets: Sequence[Dataset],
    report: ValidationReport,
    comparisons: Sequence[MetricComparison],
) -> str:
    """Return the model card. It may be published, so it contains no local path."""
    hub_id = location if isinstance(location, str) else None
    metadata = ModelCardData(
        base_model=hub_id,
        library_name="transformers",
        pipeline_tag="automatic-speech-recognition",
        tags=["whisper", "earwitness"],
    )
    rows = [
        (
            _quote_code(Path(each.name).name),
            *map(len, split_by_class(report.filter_clips(each.clips))),
        )
        for each in datasets
    ]
    return MODEL_CARD_TEMPLATE.format(
        metadata=metadata.to_yaml(),
        name=_quote_code(hub_id or Path(location).name),
        conclusion=format_conclusion(comparisons),
        results=format_comparisons(comparisons, "github"),
        settings=" ".join(f"`--{name} {value}`" for name, value in settings.items()),
        data=format_table(rows, ["Set", "Clips of speech", "Clips of non-speech"], "github"),
        excluded=len(report.speech_onsets),
    )


def _quote_code(text: str) -> str:
    """Return `text` as Markdown inline code that is safe in a table cell."""
    return "`{}`".format(" ".join(text.replace("`", " ").replace("|", " ").split()))
