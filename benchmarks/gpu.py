"""Time one stream in the PyTorch backend and in transformers, on the same device.

The weights are random, in large-v2's shape, and each window is decoded for a fixed token count.
Usage: python benchmarks/gpu.py [--device cuda] [--blocks 32] [--windows 10]
"""

import argparse
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from proxy import Proxy
from transformers import WhisperConfig, WhisperForConditionalGeneration

from earwitness.models.whisper.loading import WhisperModel, load_model_with_runtime
from earwitness.models.whisper.logit_processors import TokenConstraints
from earwitness.models.whisper.prompt import build_prompt
from earwitness.models.whisper.runner import DecoderRunner
from earwitness.models.whisper.search.greedy import SearchConfig
from earwitness.runtime.device import Runtime
from earwitness.scheduling.tasks import run_blocking

TOKEN_COUNT = 100  # about 30 s of English


def create_models(
    device: str, block_count: int
) -> tuple[WhisperModel, WhisperForConditionalGeneration]:
    """Return the same random weights in earwitness and in transformers."""
    settings = {"d_model": 1280, "suppress_tokens": None, "begin_suppress_tokens": None}
    for module in ("encoder", "decoder"):
        settings |= {f"{module}_layers": block_count, f"{module}_attention_heads": 20}
        settings[f"{module}_ffn_dim"] = 5120
    dtype = torch.float16 if device == "cuda" else torch.float32
    with torch.device(device):
        baseline = WhisperForConditionalGeneration(WhisperConfig(**settings)).eval().to(dtype)
    with (
        tempfile.TemporaryDirectory() as directory,
        mock.patch.dict(os.environ, EARWITNESS_CACHE=directory),
    ):
        baseline.save_pretrained(path := Path(directory, "random"))
        return load_model_with_runtime(Runtime(torch_device=device), path), baseline


def suppress_end_of_text(model: WhisperModel) -> WhisperModel:
    """Return `model` with a configuration under which decoding reaches its token limit."""
    special = model.backend.config.tokens
    special = replace(special, suppressed=[*special.suppressed, special.end_of_text])
    config = replace(model.backend.config, tokens=special)
    return replace(model, backend=Proxy(model.backend, config=config))


def main() -> None:
    """Time both implementations alternately."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--blocks", type=int, default=32)
    parser.add_argument("--windows", type=int, default=10)
    args = parser.parse_args()
    model, baseline = create_models(args.device, args.blocks)
    runner, special = DecoderRunner(suppress_end_of_text(model), 1), model.backend.config.tokens
    features = np.random.default_rng(0).normal(0, 0.3, (80, 3000)).astype(np.float32)
    prompt = build_prompt(special, "en", timestamps=False)
    config = SearchConfig(special, prompt, TOKEN_COUNT, TokenConstraints(timestamps=False))

    def run_earwitness() -> int:
        with runner.open_sequence(model.backend.encode(features)) as sequence_id:
            return len(run_blocking(runner.generate(sequence_id, config), runner).tokens)

    def run_transformers() -> int:
        tokens = baseline.generate(
            torch.tensor(features[None]).to(args.device, baseline.dtype),
            decoder_input_ids=torch.tensor([prompt], device=args.device),
            min_new_tokens=TOKEN_COUNT,
            max_new_tokens=TOKEN_COUNT,
            force_unique_generate_call=True,
        )
        return len(tokens[0].tolist()) - len(prompt)

    times_by_function = {run_earwitness: [], run_transformers: []}
    for _ in range(args.windows + 1):
        for run_window, times in times_by_function.items():
            start_time = time.perf_counter()
            assert run_window() == TOKEN_COUNT
            times.append(time.perf_counter() - start_time)
    # The first window is excluded, since it includes the warm-up and CUDA graph capture.
    for name, summarize in (("median", np.median), ("mean", np.mean)):
        seconds, baseline_seconds = (summarize(times[1:]) for times in times_by_function.values())
        print(
            f"{name}: earwitness {seconds:.3f} s, transformers {baseline_seconds:.3f} s, "
            f"{baseline_seconds / seconds:.2f}x"
        )


if __name__ == "__main__":
    main()
