"""Word times: the best monotonic path through cross-attention, with optional pauses between words.

The constants were tuned for tiny, base and small together, on LibriSpeech's training set and Common
Voice, against word times model-labelled by PocketSphinx.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from earwitness.arrays import Array, Float32Array, softmax
from earwitness.asr.window import SpeechWindow
from earwitness.audio.units import FRAME_RATE

_INVERSE_TEMPERATURE = 1.5
_MIN_FRAME_ATTENTION = 0.005  # a frame with less attention belongs to no token
_MIN_PAUSE_SCORE = -5.5  # so speech that no token attends to becomes a pause, not a long word


@dataclass(frozen=True)
class AlignmentHead:
    """A cross-attention head that is used for word times."""

    block: int
    index: int
    lag_frames: int  # by which its attention trails the audio
    weight: float


def align_words(
    attention: Float32Array,
    heads: Sequence[AlignmentHead],
    words: Sequence[Sequence[int]],
    window: SpeechWindow,
) -> list[tuple[float, float]]:
    """Return each word's start and end in seconds: ordered, non-empty, and inside `window`.

    `attention` has the shape (heads, tokens, frames), and `words` lists each word's token indices.
    """
    if not words:
        return []
    token_scores = _score_tokens(attention, np.concatenate(words), heads)
    upsampling = -(-len(token_scores) // len(window))  # each token needs at least one frame
    spans = find_best_path(
        token_scores.repeat(upsampling, axis=1),
        _score_pauses(window).repeat(upsampling),
        list(map(len, words)),
    )
    seconds = (np.array(spans) + 0.5) / upsampling / FRAME_RATE  # at the centers of the frames
    seconds *= min((window.end - window.start) / seconds.max(), 1)
    return [(start, end) for start, end in (window.start + seconds).round(3).tolist()]


def find_best_path(
    token_scores: Float32Array, pause_scores: Float32Array, token_counts: Sequence[int]
) -> list[tuple[int, int]]:
    """Return each word's frames, by Viterbi with a state per token and optional pause states.

    Args:
        token_scores: Of shape (tokens, frames).
        pause_scores: Of shape (frames,).
        token_counts: The number of tokens in each word.
    """
    token_sums = iter(np.pad(token_scores.cumsum(axis=1, dtype=float), ((0, 0), (1, 0))))
    pause_sums = np.pad(pause_scores.cumsum(dtype=float), (1, 0))
    best_scores = pause_sums  # [t]: the best path through the states so far, over t frames
    backpointers = []
    for token_count in token_counts:
        for _ in range(token_count):
            best_scores, starts = _add_state(best_scores, next(token_sums), min_frames=1)
            backpointers.append(starts)
        best_scores, starts = _add_state(best_scores, pause_sums, min_frames=0)
        backpointers.append(starts)
    spans, frame = [], len(pause_scores)
    for token_count in reversed(token_counts):
        frame = end = int(backpointers.pop()[frame])
        for _ in range(token_count):
            frame = int(backpointers.pop()[frame])
        spans.append((frame, end))
    return spans[::-1]


def _add_state(best_scores: Array, sums: Array, min_frames: int) -> tuple[Array, Array]:
    """Return, for each frame at which a new state can end, the best score and the state's start."""
    entry_scores = (best_scores - sums)[: len(best_scores) - min_frames]
    entry_scores = np.concatenate([[-np.inf] * min_frames, entry_scores])
    best_entry_scores = np.maximum.accumulate(entry_scores)
    indices = np.where(entry_scores == best_entry_scores, np.arange(len(entry_scores)), 0)
    return best_entry_scores + sums, np.maximum.accumulate(indices) - min_frames


def _score_tokens(
    attention: Float32Array, token_indices: Array, heads: Sequence[AlignmentHead]
) -> Float32Array:
    """Return scores from 0, where a token has all of a frame's attention, to -8 for none of it."""
    frame_count = attention.shape[2]
    mixed = np.zeros((len(token_indices), frame_count + 2), np.float32)
    total_weight = sum(head.weight for head in heads)
    for head, scores in zip(heads, attention, strict=True):
        frames = np.clip(np.arange(-1, frame_count + 1) + head.lag_frames, 0, frame_count - 1)
        weights = softmax(scores[token_indices] * _INVERSE_TEMPERATURE)
        mixed += weights[:, frames] * (head.weight / total_weight)
    smoothed = 0.3 * mixed[:, :-2] + 0.4 * mixed[:, 1:-1] + 0.3 * mixed[:, 2:]
    ratios = smoothed / (smoothed.sum(axis=0) + _MIN_FRAME_ATTENTION)
    return np.asarray(8 * (np.sqrt(np.sqrt(ratios)) - 1))


def _score_pauses(window: SpeechWindow) -> Float32Array:
    floor_db, peak_db = np.percentile(window.levels_db, [5, 95])
    threshold_db, logits = max(peak_db - 32, min(floor_db + 10, peak_db - 12)), window.speech_logits
    level_scores = np.clip((threshold_db - window.levels_db) / 4, -3, 3)
    # Where the VAD is certain of non-speech, a frame is a pause at any level.
    min_scores = np.clip(_MIN_PAUSE_SCORE - logits, _MIN_PAUSE_SCORE, 0)
    return np.asarray(np.maximum(level_scores - np.clip(logits / 2, -2, 2) - 3, min_scores))
