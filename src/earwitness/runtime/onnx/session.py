"""ONNX Runtime sessions that use the same cores and the same memory arena."""

from functools import cache
from pathlib import Path

import onnxruntime

from earwitness.runtime.cpu import get_usable_core_count


def create_session(graph_path: Path, threads: int | None) -> onnxruntime.InferenceSession:
    """Load a graph for the CPU. `threads` defaults to one for each usable core."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or get_usable_core_count()
    options.log_severity_level = 3  # errors only
    options.enable_mem_pattern = False  # it would keep a plan for every input length
    # The graphs are already optimized, and the optimizer only slows loading.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Otherwise one session's idle threads spin on the cores that the next session needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    _register_shared_arena()
    options.add_session_config_entry("session.use_env_allocators", "1")
    return onnxruntime.InferenceSession(graph_path, options, providers=["CPUExecutionProvider"])


@cache
def _register_shared_arena() -> None:
    """Register one allocator for all sessions. They run in turn, so they can reuse its memory."""
    arena = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    onnxruntime.create_and_register_allocator(
        onnxruntime.OrtMemoryInfo("Cpu", arena, 0, onnxruntime.OrtMemType.DEFAULT), None
    )
