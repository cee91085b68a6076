"""Speech scores from whisper-tiny's hidden states, whichever model transcribes."""

from dataclasses import dataclass

import numpy as np

from earwitness.arrays import Float32Array
from earwitness.audio.units import SAMPLE_RATE, count_frames
from earwitness.models.whisper.backend import DecoderInput, WhisperBackend
from earwitness.models.whisper.features import compute_log_mel
from earwitness.vad.classifiers import VadWeights

VAD_MODEL = "tiny"
SPAN_BLOCK_INDEX = 1  # the second decoder block separates speech from other sound best


@dataclass(frozen=True)
class WhisperSpeechScorer:
    """Implements `SpeechScorer` with two small classifiers."""

    backend: WhisperBackend
    weights: VadWeights

    def score_frames(self, samples: Float32Array) -> Float32Array:
        """Return a logit for each frame of `samples`."""
        return self.weights.frame.compute_logits(compute_frame_features(self.backend, samples))

    def score_span(self, samples: Float32Array) -> float:
        """Return one logit for all of `samples`."""
        return self.weights.span.compute_logit(compute_span_features(self.backend, samples))


def compute_frame_features(backend: WhisperBackend, samples: Float32Array) -> Float32Array:
    """Return the encoder's output, of shape (frames, width)."""
    padded = np.pad(samples, (0, max(SAMPLE_RATE - len(samples), 0)))  # the encoder needs about 1 s
    states = backend.encode_unpadded(compute_log_mel(padded, backend.config.mel_bins))
    return states[: count_frames(len(samples))]


def compute_span_features(backend: WhisperBackend, samples: Float32Array) -> Float32Array:
    """Return the decoder's hidden state at the start-of-transcript token, of shape (width,)."""
    batch, tokens = backend.create_batch(1), [backend.config.tokens.start_of_transcript]
    sequence_id = batch.add_sequence(
        backend.encode(compute_log_mel(samples, backend.config.mel_bins))
    )
    (output,) = batch.step([DecoderInput(sequence_id, tokens, return_hidden_states=True)])
    features: Float32Array = output.hidden_states[0, SPAN_BLOCK_INDEX]
    return features
