"""Cancel each channel's echo in the other channels, so that simultaneous speech is recognized."""

from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator

import numpy as np

from earwitness.arrays import Float32Array
from earwitness.audio.echo.adaptive_filter import cancel_echo
from earwitness.audio.echo.config import CONFIG
from earwitness.audio.echo.delay_estimation import EchoPath, find_echo_paths
from earwitness.audio.echo.stft import HOP_SAMPLES, compute_stft, delay_array, invert_stft
from earwitness.audio.units import FRAME_RATE, SAMPLE_RATE
from earwitness.errors import AudioError

# Acoustics and clocks drift, so each chunk is fitted separately, with context on both sides.
_CHUNK_SAMPLES = 1250 * HOP_SAMPLES  # 20 s
_CONTEXT_SAMPLES = 250 * HOP_SAMPLES  # 4 s


class EchoCanceller:
    """Cancels echoes in audio that starts at `start_frame`. Other channels pass unchanged."""

    def __init__(self, start_frame: int) -> None:
        self._start_seconds = start_frame / FRAME_RATE
        # For each (source, target), a byte for each step of the source: 1 if it had an echo.
        self._echo_masks: defaultdict[tuple[int, int], bytearray] = defaultdict(bytearray)

    def get_echo_channels(self, source: int, start_seconds: float, end_seconds: float) -> set[int]:
        """Return the channels from which an echo of the channel `source` was removed in a range.

        It can run on another thread than `cancel_blocks`, which only appends to the masks, and does
        so before it yields the audio that they describe.
        """
        start, end = (
            int((seconds - self._start_seconds) * SAMPLE_RATE / HOP_SAMPLES)
            for seconds in (start_seconds, end_seconds)
        )
        return {
            target
            # `copy` is atomic, whereas iteration fails if the other thread adds a key.
            for (path_source, target), mask in self._echo_masks.copy().items()
            if path_source == source
            and mask.count(1, start, end) > CONFIG.min_echoed_ratio * (end - start)
        }

    def cancel_blocks(self, blocks: Iterable[Float32Array]) -> Generator[Float32Array]:
        """Yield the (channels, samples) `blocks` without echoes, in chunks of 20 s."""
        known_paths: list[EchoPath] = []
        for chunk_index, (context, chunk) in enumerate(_split_into_chunks(blocks)):
            samples, spectra = context[:, chunk].copy(), compute_stft(context)
            is_long_enough = context.shape[1] >= SAMPLE_RATE
            paths = find_echo_paths(np.abs(spectra) ** 2, known_paths) if is_long_enough else []
            known_paths = paths or known_paths
            outputs, is_muted = spectra.copy(), np.zeros(spectra.shape[:2], bool)
            for path in sorted(paths, key=lambda path: path.gain_db):
                # Where a source was muted its echo stays, so that no sound is removed from both.
                source = spectra[path.source] * ~is_muted[path.source, :, None]
                spectrum, is_echo_only, is_attenuated = cancel_echo(
                    outputs[path.target], source, path
                )
                outputs[path.target] = spectrum
                is_muted[path.target] |= is_echo_only
                samples[path.target] = invert_stft(spectrum)[chunk]
                mask = self._echo_masks[path.source, path.target]
                mask += bytes(chunk_index * _CHUNK_SAMPLES // HOP_SAMPLES - len(mask))
                has_echo = delay_array(is_attenuated, -path.lag_steps) & (
                    path.gain_db > CONFIG.max_crosstalk_db
                )
                mask += has_echo[chunk.start // HOP_SAMPLES : chunk.stop // HOP_SAMPLES].tobytes()
            yield samples


def _split_into_chunks(blocks: Iterable[Float32Array]) -> Iterator[tuple[Float32Array, slice]]:
    """Yield the samples of each chunk with its context, and the chunk's slice within them.

    An `AudioError` from `blocks` is raised after all the audio before it has been yielded.
    """
    pending: list[Float32Array] = []
    start, decoding_error = 0, None
    try:
        for block in blocks:
            pending.append(block)
            end = start + _CHUNK_SAMPLES
            if sum(each.shape[1] for each in pending) >= end + _CONTEXT_SAMPLES:
                samples = np.concatenate(pending, axis=1)
                yield samples[:, : end + _CONTEXT_SAMPLES], slice(start, end)
                pending, start = [samples[:, end - _CONTEXT_SAMPLES :]], _CONTEXT_SAMPLES
    except AudioError as error:
        decoding_error = error
    if pending:
        samples = np.concatenate(pending, axis=1)
        for offset in range(start, samples.shape[1], _CHUNK_SAMPLES):
            yield samples, slice(offset, min(offset + _CHUNK_SAMPLES, samples.shape[1]))
    if decoding_error:
        raise decoding_error
