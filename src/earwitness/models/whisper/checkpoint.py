"""Read a Whisper checkpoint in Hugging Face's layout, from a directory or from the hub."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from earwitness.errors import MODEL_HINT, ModelError
from earwitness.models.whisper.config import ModelConfig, SpecialTokens
from earwitness.runtime.hub import Weights, fetch_files

_CONFIG_FILE_NAMES = ["config.json", "generation_config.json", "tokenizer.json"]
# The key in config.json for each field of `ModelConfig`.
_DIMENSION_KEYS = {
    "mel_bins": "num_mel_bins",
    "width": "d_model",
    "encoder_block_count": "encoder_layers",
    "decoder_block_count": "decoder_layers",
    "context_length": "max_target_positions",
}
# The vocabulary entry for each field of `SpecialTokens`.
_SPECIAL_TOKEN_TEXTS = {
    "end_of_text": "<|endoftext|>",
    "start_of_transcript": "<|startoftranscript|>",
    "translate": "<|translate|>",
    "transcribe": "<|transcribe|>",
    "start_of_previous": "<|startofprev|>",
    "no_timestamps": "<|notimestamps|>",
}
# Training runs often save no tokenizer.json. The vocabulary size identifies the one that they used.
_TOKENIZER_LOCATIONS = {
    51864: "openai/whisper-base.en",
    51865: "openai/whisper-tiny",
    51866: "openai/whisper-large-v3-turbo",
}


class Checkpoint:
    """A checkpoint's configuration and tokenizer. Its weights are not downloaded.

    Attributes:
        tokenizer_location: The directory or hub id that has all of the tokenizer's files.
        tokenizer_path: The local copy of its tokenizer.json.

    Raises:
        ModelError: If a file cannot be downloaded, is damaged, or is not Whisper's.
    """

    def __init__(self, location: Path | str) -> None:
        directory = fetch_files(location, _CONFIG_FILE_NAMES)
        values = _read_json(directory / "config.json")
        required_keys = {*_DIMENSION_KEYS.values(), "vocab_size"}
        if values.get("model_type") != "whisper" or required_keys - values.keys():
            raise ModelError(f"{location} has no config.json of a Whisper model; {MODEL_HINT}")
        self.tokenizer_location, self.tokenizer_path = location, directory / "tokenizer.json"
        if not self.tokenizer_path.exists():
            self.tokenizer_location = _TOKENIZER_LOCATIONS.get(values["vocab_size"], location)
            if self.tokenizer_location == location:
                raise ModelError(f"{location} has no tokenizer.json; save its tokenizer there")
            tokenizer_directory = fetch_files(self.tokenizer_location, _CONFIG_FILE_NAMES)
            self.tokenizer_path = tokenizer_directory / "tokenizer.json"
        generation_values = values | _read_json(directory / "generation_config.json")
        self.config = ModelConfig(
            **{field: values[key] for field, key in _DIMENSION_KEYS.items()},
            tokens=_read_special_tokens(self.tokenizer_path, generation_values),
        )


def compute_fingerprint(weights: Weights) -> str:
    """Return a digest that depends neither on sharding nor on storage in float32 or float16."""
    digest = hashlib.sha256()
    for name in sorted(weights):
        if name.startswith(("encoder.", "decoder.")):  # not the tied output matrix
            digest.update(weights[name].astype(np.float16).tobytes())
    return digest.hexdigest()


def _read_special_tokens(tokenizer_path: Path, config_values: dict[str, Any]) -> SpecialTokens:
    try:
        vocabulary = tokenizers.Tokenizer.from_file(str(tokenizer_path)).get_vocab()
    except Exception as error:  # tokenizers raises nothing narrower
        raise ModelError(f"{tokenizer_path} is damaged; fetch or save it again") from error
    if any(text not in vocabulary for text in _SPECIAL_TOKEN_TEXTS.values()):
        raise ModelError(f"{tokenizer_path} is not a Whisper tokenizer; replace it")
    ids = {field: vocabulary[text] for field, text in _SPECIAL_TOKEN_TEXTS.items()}
    texts = {id_: text for text, id_ in vocabulary.items()}
    is_multilingual = config_values["vocab_size"] >= 51865
    language_ids = (
        range(ids["start_of_transcript"] + 1, ids["translate"]) if is_multilingual else ()
    )
    control_ids = {ids["start_of_transcript"], *range(ids["translate"], ids["no_timestamps"])}
    return SpecialTokens(
        **ids,
        languages={texts[id_].strip("<|>"): id_ for id_ in language_ids},
        suppressed=sorted(control_ids.union(config_values.get("suppress_tokens") or [])),
        suppressed_at_start=config_values.get("begin_suppress_tokens") or [],
    )


def _read_json(path: Path) -> dict[str, Any]:
    """Return the object in a JSON file, or an empty one if the file is missing."""
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (TypeError, ValueError) as error:
        raise ModelError(f"{path} is not valid JSON; fetch or save it again") from error
