"""Sample training audio: non-speech, and the speech that is most easily mistaken for it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from earwitness.arrays import Float32Array
from earwitness.audio.units import FRAME_SAMPLES
from earwitness.manifest import Clip
from earwitness.models.whisper.config import WINDOW_FRAMES
from earwitness.training.augmentation.mixtures import (
    MIN_SPEECH_FRAMES,
    MixtureGenerator,
    scale_to_relative_level,
)
from earwitness.training.augmentation.synthetic_noise import generate_colored_noise, generate_noise
from earwitness.training.augmentation.transforms import db_to_gain


@dataclass(frozen=True)
class TrainingClip:
    """At most one window of audio, with its label."""

    samples: Float32Array
    is_speech: bool
    speech_to_transcribe: Float32Array | None = None  # if the example needs a whole transcript


class ClipSampler:
    """Generates training clips. `peak_logits` has the VAD's score of each non-speech path."""

    def __init__(
        self,
        groups: Sequence[Sequence[Clip]],
        peak_logits: dict[str, float],
        rng: np.random.Generator,
    ) -> None:
        self._generator, self._rng = MixtureGenerator(groups, rng), rng
        self._generator.non_speech_pool.oversample_hard_negatives(
            [peak_logits[str(c.audio)] for group in groups for c in group if not c.is_speech]
        )

    def sample_clip(self) -> TrainingClip:
        """Return a clip of a random kind."""
        probabilities = {
            self._sample_short_non_speech: 0.35,
            self._sample_long_non_speech: 0.06,
            self._sample_synthetic_noise: 0.06,
            self._sample_background_noise: 0.04,
            self._sample_augmented_speech: 0.26,
            self._sample_isolated_speech: 0.10,
            self._sample_clean_speech: 0.09,
            self._sample_speech_then_noise: 0.04,
        }
        index = self._rng.choice(len(probabilities), p=list(probabilities.values()))
        return list(probabilities)[index]()

    def _sample_short_non_speech(self) -> TrainingClip:
        return TrainingClip(self._mix_non_speech(self._sample_frame_count()), False)

    def _sample_long_non_speech(self) -> TrainingClip:
        frame_count = int(self._rng.integers(150, WINDOW_FRAMES + 1))
        return TrainingClip(self._mix_non_speech(frame_count), False)

    def _sample_synthetic_noise(self) -> TrainingClip:
        length = self._sample_frame_count() * FRAME_SAMPLES
        return self._randomize_level(generate_noise(length, self._rng))

    def _sample_background_noise(self) -> TrainingClip:
        """Return silence or colored noise. It is often long, like the pauses of a recording."""
        length = self._sample_frame_count(long_probability=0.3) * FRAME_SAMPLES
        if self._rng.random() < 0.15:
            return TrainingClip(np.zeros(length, np.float32), False)
        return self._randomize_level(generate_colored_noise(length, self._rng).astype(np.float32))

    def _sample_augmented_speech(self) -> TrainingClip:
        samples = self._mix_speech(self._sample_frame_count())
        return TrainingClip(samples, True, samples if self._rng.random() < 0.15 else None)

    def _sample_isolated_speech(self) -> TrainingClip:
        """Return a word or two in long noise, so that length does not predict non-speech."""
        speech = self._mix_speech(int(self._rng.integers(25, 100)))
        noise = self._sample_long_non_speech().samples
        samples = scale_to_relative_level(noise, speech, self._rng.uniform(-25, -3))
        samples[self._rng.integers(len(samples) - len(speech) + 1) :][: len(speech)] += speech
        return TrainingClip(samples.clip(-1, 1), True)

    def _sample_clean_speech(self) -> TrainingClip:
        """Return one recording, or sometimes two, so that transcripts have several segments."""
        part_count = self._rng.choice([1, 1, 1, 2])
        parts = [self._generator.sample_clean_speech(WINDOW_FRAMES) for _ in range(part_count)]
        samples = np.concatenate(parts)[: WINDOW_FRAMES * FRAME_SAMPLES]
        samples *= db_to_gain(min(self._rng.uniform(-35, 50), 0))
        return TrainingClip(samples, True, samples)

    def _sample_speech_then_noise(self) -> TrainingClip:
        speech = self._generator.sample_clean_speech(WINDOW_FRAMES // 2)
        noise = self._mix_non_speech(int(self._rng.integers(75, 400)))
        tail = scale_to_relative_level(noise, speech, self._rng.uniform(-20, 3))
        return TrainingClip(np.concatenate([speech, tail]).clip(-1, 1), True, speech)

    def _mix_non_speech(self, frame_count: int) -> Float32Array:
        return self._generator.generate_mixture(frame_count, with_speech=False).samples

    def _mix_speech(self, max_frames: int) -> Float32Array:
        while True:
            mixture = self._generator.generate_mixture(max(max_frames, 2 * MIN_SPEECH_FRAMES), True)
            if mixture.is_speech.sum() >= MIN_SPEECH_FRAMES:
                return mixture.samples

    def _randomize_level(self, noise: Float32Array) -> TrainingClip:
        gain = db_to_gain(self._rng.uniform(-85, -8)) / max(float(noise.std()), 1e-9)
        return TrainingClip((noise * np.float32(gain)).clip(-1, 1), False)

    def _sample_frame_count(self, long_probability: float = 0.05) -> int:
        """Return a length, usually short: a long window costs more, and is no more informative."""
        rng = self._rng
        if rng.random() < long_probability:
            return min(int(rng.integers(400, 2000)), WINDOW_FRAMES)
        return int(rng.integers(8, 60) if rng.random() < 0.25 else rng.integers(60, 260))
