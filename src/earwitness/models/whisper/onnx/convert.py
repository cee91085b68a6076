"""Convert a checkpoint into the graphs that `OnnxBackend` runs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from tqdm import tqdm

from earwitness.models.whisper.config import ModelConfig
from earwitness.models.whisper.onnx.blocks import BlockBuilder
from earwitness.models.whisper.onnx.decoder import build_cross_kv_graph, build_decoder_graph
from earwitness.models.whisper.onnx.encoder import build_encoder_graph
from earwitness.runtime.cpu import Precision
from earwitness.runtime.hub import Weights
from earwitness.runtime.onnx.graph import GraphBuilder

# Each function adds a graph's inputs and nodes, and returns the names of its outputs.
_GRAPH_BUILDERS: dict[str, Callable[[BlockBuilder, ModelConfig], list[str]]] = {
    **{f"encoder{stage}": partial(build_encoder_graph, stage) for stage in range(3)},
    "cross_kv": build_cross_kv_graph,
    "decoder": build_decoder_graph,
}


def write_graphs(
    config: ModelConfig, weights: Weights, precision: Precision, directory: Path, model_name: str
) -> None:
    """Write each graph and its weights to `directory`, and show progress on standard error."""
    with tqdm(
        desc=f"Converting {model_name}",
        total=config.encoder_block_count + config.decoder_block_count,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
        leave=False,
    ) as progress:
        for name, build_graph in _GRAPH_BUILDERS.items():
            graph = GraphBuilder(directory / f"{name}.weights")
            layers = BlockBuilder(
                graph,
                weights,
                precision,
                per_tensor=name.startswith("encoder"),
                on_block_end=progress.update,
            )
            graph.save(directory / f"{name}.onnx", build_graph(layers, config))
