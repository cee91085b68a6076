"""Probe a checkpoint on the reference clip: find its alignment heads, and check a GPU's logits.

Both are computed once, during conversion, and are stored in the model cache.
"""

from itertools import product

import numpy as np

from earwitness.arrays import Float32Array, softmax
from earwitness.audio.reference_clip import read_reference_samples, read_reference_words
from earwitness.audio.units import SAMPLE_RATE, to_frames
from earwitness.models.whisper.backend import DecoderInput, WhisperBackend
from earwitness.models.whisper.features import compute_log_mel
from earwitness.models.whisper.prompt import build_prompt
from earwitness.models.whisper.tokenizer import Tokenizer
from earwitness.models.whisper.word_timestamps import AlignmentHead

# On LibriSpeech, 12 heads weighted by the 4th power of their hit rate gave the best word times.
_HEAD_COUNT = 12
_WEIGHT_EXPONENT = 4
_LAG_FRAMES = np.arange(-4, 5)  # a head with a larger offset tracks the adjacent token
_CHECK_SECONDS = 3
_CHECK_WORD_COUNT = 5  # enough single-token steps to capture a CUDA graph and replay it
_MAX_RELATIVE_ERROR = 0.1


def find_alignment_heads(backend: WhisperBackend, tokenizer: Tokenizer) -> list[AlignmentHead]:
    """Return the heads that put the most attention inside each word of the reference clip.

    The lists in checkpoints are missing or stale in many fine-tunes, and lack each head's lag.
    """
    config, special = backend.config, backend.config.tokens
    tokens = [*build_prompt(special, "en"), special.first_timestamp]
    targets = []  # the position that predicts a word's first token, and the word's frames
    for word, start, end in read_reference_words():
        targets.append((len(tokens) - 1, to_frames(start), to_frames(end)))
        tokens += tokenizer.encode(f" {word}")
    positions, start_frames, end_frames = np.array(targets).T[:, :, None]

    candidates = list(product(range(config.decoder_block_count), range(config.head_count)))
    encoded = backend.encode(compute_log_mel(read_reference_samples(), config.mel_bins))
    batch = backend.create_batch(1)
    sequence_id = batch.add_sequence(encoded, candidates)
    batch.step([DecoderInput(sequence_id, tokens)])
    heads = []
    for head, scores in zip(candidates, batch.get_cross_attention(sequence_id), strict=True):
        cumulative = softmax(scores).cumsum(axis=-1)
        before_start, before_end = (
            cumulative[positions, np.clip(frames + _LAG_FRAMES - 1, 0, cumulative.shape[1] - 1)]
            for frames in (start_frames, end_frames)
        )
        hit_rates = (before_end - before_start).mean(axis=0)  # for each lag
        weight = float(hit_rates.max()) ** _WEIGHT_EXPONENT
        heads.append(AlignmentHead(*head, int(_LAG_FRAMES[hit_rates.argmax()]), weight))
    return sorted(heads, key=lambda head: -head.weight)[:_HEAD_COUNT]


def compute_check_logits(backend: WhisperBackend, tokenizer: Tokenizer) -> Float32Array:
    """Teacher-force the reference clip's first words, and return each step's zero-mean logits.

    The reference for a GPU is the result of the same weights and backend on the CPU, so its
    start-up check assumes nothing about the checkpoint's language or accuracy.
    """
    samples = read_reference_samples()[: _CHECK_SECONDS * SAMPLE_RATE]
    text = "".join(f" {word}" for word, _, _ in read_reference_words()[:_CHECK_WORD_COUNT])
    prompt = build_prompt(backend.config.tokens, "en", timestamps=False)
    batch = backend.create_batch(1)
    id_ = batch.add_sequence(backend.encode(compute_log_mel(samples, backend.config.mel_bins)))
    steps = [prompt, *([token] for token in tokenizer.encode(text))]
    logits = np.concatenate([batch.step([DecoderInput(id_, tokens)])[0].logits for tokens in steps])
    return np.asarray(logits - logits.mean(axis=1, keepdims=True))


def check_logits(logits: Float32Array, reference_logits: Float32Array) -> None:
    """Raise `RuntimeError` if any step's logits are not finite or far from the reference."""
    differences = np.linalg.norm(logits - reference_logits, axis=1)
    relative_error = (differences / np.linalg.norm(reference_logits, axis=1)).max()
    if not relative_error <= _MAX_RELATIVE_ERROR:
        raise RuntimeError(
            f"its logits differ from the CPU's by a relative error of {relative_error:.2f}, "
            f"and the limit is {_MAX_RELATIVE_ERROR}"
        )
