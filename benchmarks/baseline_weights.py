"""Convert the checkpoint that earwitness uses to each baseline's format."""

import json
import shutil
import struct
from pathlib import Path

import platformdirs
from huggingface_hub import hf_hub_download

from earwitness import Transcriber
from earwitness.models.names import resolve_model_name

CACHE_DIRECTORY = platformdirs.user_cache_path("earwitness-benchmarks")
OPENAI_TENSOR_NAMES = {
    "layers": "blocks",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "final_layer_norm": "mlp_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "embed_tokens": "token_embedding",
    "embed_positions.weight": "positional_embedding",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
}


def prepare_weights(name: str, model: str) -> str:
    """Return the path or id that the implementation `name` loads. Conversion is not measured."""
    if name.startswith("earwitness"):
        Transcriber(model, device="cpu")
    if name.startswith("faster-whisper"):
        return str(convert_to_ctranslate2(model))
    converters = {"whisper.cpp": convert_to_ggml, "openai-whisper": convert_to_openai}
    return str(converters.get(name, resolve_model_name)(model))


def convert_to_ctranslate2(model: str) -> Path:
    """Return a cached directory in faster-whisper's int8 format."""
    directory = CACHE_DIRECTORY / model
    if not (directory / "tokenizer.json").exists():
        from ctranslate2.converters import TransformersConverter

        repository = str(resolve_model_name(model))
        TransformersConverter(repository).convert(str(directory), quantization="int8", force=True)
        for name in ("preprocessor_config.json", "tokenizer.json"):
            shutil.copyfile(hf_hub_download(repository, name), directory / name)
    return directory


def convert_to_openai(model: str) -> Path:
    """Return a cached file in openai-whisper's format."""
    path = CACHE_DIRECTORY / f"{model}.pt"
    if not path.exists():
        import torch
        from safetensors.torch import load_file

        repository = str(resolve_model_name(model))
        config = json.loads(Path(hf_hub_download(repository, "config.json")).read_bytes())
        dims = {"n_vocab": config["vocab_size"]}
        for modality, module, context in (("audio", "encoder", 1500), ("text", "decoder", 448)):
            dims[f"n_{modality}_ctx"], dims[f"n_{modality}_state"] = context, config["d_model"]
            dims[f"n_{modality}_head"] = config[f"{module}_attention_heads"]
            dims[f"n_{modality}_layer"] = config[f"{module}_layers"]
        dims["n_mels"] = config["num_mel_bins"]
        weights = {}
        for name, values in load_file(hf_hub_download(repository, "model.safetensors")).items():
            name = name.removeprefix("model.")
            for transformers_name, openai_name in OPENAI_TENSOR_NAMES.items():
                name = name.replace(transformers_name, openai_name)
            weights[name] = values.half()
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        torch.save({"dims": dims, "model_state_dict": weights}, path)
    return path


def convert_to_ggml(model: str) -> Path:
    """Return a cached file in whisper.cpp's float16 format: sizes, filters, vocabulary, tensors."""
    path = CACHE_DIRECTORY / f"{model}.ggml"
    if path.exists():
        return path
    import torch
    import whisper

    dims, weights = torch.load(convert_to_openai(model)).values()
    filters = whisper.audio.mel_filters("cpu", dims["n_mels"]).numpy()
    encoding = whisper.tokenizer.get_tokenizer(dims["n_vocab"] >= 51865).encoding
    chunks = [struct.pack("14i", 0x67676D6C, *dims.values(), 1, *filters.shape), filters.tobytes()]
    chunks.append(struct.pack("i", encoding.eot_token))
    for token in map(encoding.decode_single_token_bytes, range(encoding.eot_token)):
        chunks += [struct.pack("i", len(token)), token]
    for name, tensor in weights.items():
        is_float16 = tensor.ndim > 1 and "positional" not in name
        values = tensor.numpy().astype("f2" if is_float16 else "f4")
        shape = (1, len(values)) if "conv" in name and values.ndim == 1 else values.shape[::-1]
        chunks.append(struct.pack(f"{3 + len(shape)}i", len(shape), len(name), is_float16, *shape))
        chunks += [name.encode(), values.tobytes()]
    path.write_bytes(b"".join(chunks))
    return path
