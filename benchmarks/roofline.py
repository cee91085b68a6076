"""Estimate how long a run's matrix products would take at the CPU's peak rates."""

import math
import time
import timeit
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import onnx
from data import join_clips
from harness import Benchmark
from onnxruntime import InferenceSession

from earwitness import Transcriber
from earwitness.models.whisper.onnx.backend import OnnxBackend, OnnxBatch
from earwitness.runtime.onnx.graph import GraphBuilder
from earwitness.runtime.onnx.layers import LayerBuilder
from earwitness.runtime.onnx.session import create_session


def measure_roofline(benchmark: Benchmark) -> None:
    """Count the multiplications for dense English, including the VAD's, and time the run."""
    clips = benchmark.load_dataset("librispeech-other")
    samples = join_clips(clips, seconds=600 / benchmark.stride).samples
    # A new transcriber, so that its batches are created while they are observed.
    transcriber = Transcriber(benchmark.model_name, threads=benchmark.thread_count, device="cpu")
    transcribe = partial(transcriber.transcribe, samples, language="en")
    counts = _count_multiplications(transcribe)
    start_time = time.perf_counter()
    transcribe()
    seconds, rates = time.perf_counter() - start_time, _measure_peak_rates(benchmark.thread_count)
    for dtype, count in counts.items():
        print(f"{dtype}: {count / 1e9:.0f} G multiplications, at {rates[dtype] / 1e9:.0f} G/s")
    min_seconds = sum(count / rates[dtype] for dtype, count in counts.items())
    print(f"they alone would take {min_seconds:.1f} s; the run takes {seconds:.1f} s")


def _count_multiplications(transcribe: Callable[[], object]) -> Counter[str]:
    """Call `transcribe`, and return the multiplications of its matrix products by data type."""
    counts, configs, cross_kv_sizes, decoder_weight_counts = Counter(), {}, {}, []
    run, run_with_iobinding = InferenceSession.run, InferenceSession.run_with_iobinding
    create_batch, add_sequence, step = (
        OnnxBackend.create_batch,
        OnnxBatch.add_sequence,
        OnnxBatch.step,
    )

    def count_encoder(session, output_names, inputs):
        outputs = run(session, output_names, inputs)
        weight_count, attention_count = _inspect_graph(session._model_path)
        counts["int8"] += len(outputs[0]) * weight_count
        key_count = inputs["bias"].shape[1] if attention_count else 0
        counts["float32"] += 2 * attention_count * key_count * outputs[0].size
        return outputs

    def record_decoder(session, *arguments):
        decoder_weight_counts.append(_inspect_graph(session._model_path)[0])
        return run_with_iobinding(session, *arguments)

    def record_config(backend, capacity):
        configs[batch := create_batch(backend, capacity)] = backend.config
        return batch

    def record_sequence(batch, encoded, *arguments):
        sequence_id, config = add_sequence(batch, encoded, *arguments), configs[batch]
        cross_kv_sizes[batch, sequence_id] = (
            2 * config.decoder_block_count * encoded.states[encoded.attended_positions].size
        )
        return sequence_id

    def count_decoder(batch, inputs):
        outputs = step(batch, inputs)
        for each in inputs:
            token_cost = decoder_weight_counts[-1] + cross_kv_sizes[batch, each.sequence_id]
            counts["int8"] += len(each.tokens) * token_cost
        return outputs

    with (
        mock.patch.multiple(InferenceSession, run=count_encoder, run_with_iobinding=record_decoder),
        mock.patch.multiple(OnnxBackend, create_batch=record_config),
        mock.patch.multiple(OnnxBatch, add_sequence=record_sequence, step=count_decoder),
    ):
        transcribe()
    return counts


@cache
def _inspect_graph(path: str) -> tuple[int, int]:
    """Return a graph's number of int8 weights, and of encoder self-attention layers."""
    graph = onnx.load(path, load_external_data=False).graph
    tensors = [each for each in graph.initializer if each.data_type == onnx.TensorProto.INT8]
    attention_count = sum(node.op_type == "MultiHeadAttention" for node in graph.node)
    return sum(math.prod(tensor.dims) for tensor in tensors), attention_count


def _measure_peak_rates(thread_count: int, size: int = 2048) -> dict[str, float]:
    """Return the multiplications per second of one large product, which depend on the CPU."""
    matrix, rates = np.ones((size, size), np.float32), {}
    for dtype in ("float32", "int8"):
        with TemporaryDirectory() as directory:
            graph, path = GraphBuilder(Path(directory, "weights")), Path(directory, "graph.onnx")
            layers = LayerBuilder(graph, {}, dtype, per_tensor=True)
            operand = layers.quantize(graph.add_input("x", np.float32, matrix.shape))
            graph.save(path, [layers.matmul(operand, matrix)])
            multiply = partial(create_session(path, thread_count).run, None, {"x": matrix})
            rates[dtype] = size**3 / min(timeit.repeat(multiply, number=1, repeat=10))
    return rates
