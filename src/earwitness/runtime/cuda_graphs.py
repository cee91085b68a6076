"""Replay a function as a CUDA graph, which avoids launching its hundreds of kernels one by one."""

import threading
from collections.abc import Callable

import torch
from torch import Tensor

from earwitness.arrays import Float32Array

_EAGER_CALL_COUNT = 2  # these warm up the libraries, and a rarely used shape is not worth a graph
_CAPTURE_LOCK = threading.Lock()

type GraphFunction = Callable[[Tensor], tuple[Tensor, ...]]
# A graph, with its static input and its static outputs.
type CapturedGraph = tuple[torch.cuda.CUDAGraph, Tensor, tuple[Tensor, ...]]


class CudaGraphPool:
    """Captures graphs that run one at a time, and can therefore use one memory pool."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        if device.type == "cuda":
            self._stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
            self._handle = torch.cuda.graph_pool_handle()

    def capture_graph(self, function: GraphFunction, host_input: Tensor) -> CapturedGraph:
        """Capture `function` on a side stream, with a device copy of `host_input`."""
        graph, stream, static_input = (
            torch.cuda.CUDAGraph(),
            self._stream,
            host_input.to(self.device),
        )
        stream.wait_stream(torch.cuda.current_stream())
        with _CAPTURE_LOCK:
            with torch.cuda.stream(stream):  # libraries allocate a workspace for each stream
                function(static_input)
            torch.cuda.current_stream().wait_stream(stream)
            with torch.cuda.graph(graph, self._handle, stream, capture_error_mode="thread_local"):
                return graph, static_input, function(static_input)


class CudaGraphRunner:
    """Runs `function` eagerly at first, and then as a graph. On a CPU, it is always eager.

    `function` must always get the same shape, and must be idempotent.
    """

    def __init__(self, function: GraphFunction, pool: CudaGraphPool) -> None:
        self._function, self._pool = function, pool
        self._call_count = 0
        self._captured: CapturedGraph | None = None

    def __call__(self, host_input: Tensor) -> list[Float32Array]:
        """Run the function, and copy its outputs to the host."""
        # A non-blocking copy goes to pinned memory, which is several times faster.
        outputs = [output.to("cpu", non_blocking=True) for output in self._launch(host_input)]
        if self._pool.device.type == "cuda":
            torch.cuda.current_stream().synchronize()
        return [output.numpy() for output in outputs]

    def _launch(self, host_input: Tensor) -> tuple[Tensor, ...]:
        """Return device outputs that are valid only until any graph of the same pool runs."""
        self._call_count += 1
        if self._pool.device.type != "cuda" or self._call_count <= _EAGER_CALL_COUNT:
            return self._function(host_input.to(self._pool.device))
        self._captured = self._captured or self._pool.capture_graph(self._function, host_input)
        graph, static_input, static_outputs = self._captured
        static_input.copy_(host_input)
        graph.replay()
        return static_outputs
