"""Array types, and numeric functions that several stages use."""

import threading
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

type Float32Array = NDArray[np.float32]
type BoolArray = NDArray[np.bool_]
type Array = NDArray[Any]

_BLAS_LIMIT_LOCK = threading.Lock()  # The limit is process-wide, and must be restored in order.
_get_thread_pool_controller = cache(ThreadpoolController)


def softmax(scores: Float32Array) -> Float32Array:
    """Return the softmax of `scores` over the last axis."""
    weights: Float32Array = np.exp(scores - scores.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights


def find_true_ranges(mask: BoolArray, merge_gap: int = 0) -> list[tuple[int, int]]:
    """Return the ranges `[start, end)` where `mask` is true, merged over gaps below `merge_gap`."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    ranges: list[tuple[int, int]] = []
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        is_merged = ranges and start - ranges[-1][1] < merge_gap
        ranges.append((ranges.pop()[0] if is_merged else start, end))
    return ranges


def moving_average(values: Float32Array, width: int) -> Float32Array:
    """Return the centered mean over an odd `width`, with edge padding."""
    padded = np.pad(values, width // 2, mode="edge")
    return np.convolve(padded, np.full(width, 1 / width), mode="valid").astype(np.float32)


def matmul(left: Float32Array, right: Float32Array) -> Float32Array:
    """Multiply on one thread, since idle BLAS threads spin on the cores that inference needs."""
    with _BLAS_LIMIT_LOCK, _get_thread_pool_controller().limit(limits=1, user_api="blas"):
        product: Float32Array = left @ right
    return product
