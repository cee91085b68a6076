"""Share results between the methods on a clip, while timing each method as if it ran alone."""

import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

from earwitness.arrays import Float32Array
from earwitness.models.whisper.backend import EncoderOutput, WhisperBackend
from earwitness.models.whisper.token_merging import UNMERGED, KeepRatios

MAX_BATCH_SIZE = 4  # each method allocates its own batch
MAX_CACHED_WINDOW_COUNT = 40  # 20 minutes; a clip's later windows are encoded for each method


class TimedCache(dict[Hashable, tuple[Any, float]]):
    """Results, each with the seconds that it took. A hit advances the clock by those seconds."""

    _offset_seconds = 0.0

    def get_time(self) -> float:
        """Return the clock's value in seconds."""
        return time.perf_counter() + self._offset_seconds

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T], store: bool = True) -> T:
        """Return the result of `key`. On a miss, call `compute`, and cache it if `store`."""
        if key in self:
            result: T = self[key][0]
            self._offset_seconds += self[key][1]
            return result
        start_time, result = self.get_time(), compute()
        if store:
            self[key] = result, self.get_time() - start_time
        return result

    @contextmanager
    def pause_clock(self) -> Iterator[None]:
        """Exclude the block's duration from the clock."""
        start_time = self.get_time()
        yield
        self._offset_seconds -= self.get_time() - start_time


class CachingBackend:
    """Implements `WhisperBackend`, and encodes identical features only once."""

    def __init__(self, backend: WhisperBackend, cache: TimedCache) -> None:
        self._backend, self._cache, self.config = backend, cache, backend.config
        self.batch_size = min(backend.batch_size, MAX_BATCH_SIZE)
        self.encode_unpadded, self.create_batch = backend.encode_unpadded, backend.create_batch

    def encode(self, features: Float32Array, keep_ratios: KeepRatios = UNMERGED) -> EncoderOutput:
        """Return the cached output for the same arguments, or run the encoder."""
        return self._cache.get_or_compute(
            (features.tobytes(), keep_ratios),
            lambda: self._backend.encode(features, keep_ratios),
            store=len(self._cache) < MAX_CACHED_WINDOW_COUNT,
        )
