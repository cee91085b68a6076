"""Generate random mixtures of labeled clips, with a speech label for each frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.special import expit

from earwitness.arrays import BoolArray, Float32Array, find_true_ranges
from earwitness.audio.levels import compute_frame_levels
from earwitness.audio.reader import AudioReader
from earwitness.audio.units import FRAME_SAMPLES, count_frames, to_frames
from earwitness.errors import FileError
from earwitness.manifest import Clip
from earwitness.training.augmentation.synthetic_noise import generate_colored_noise, generate_noise
from earwitness.training.augmentation.transforms import (
    add_reverberation,
    apply_bandpass,
    apply_codec,
    change_speed,
    db_to_gain,
    fit_length,
    simulate_singing,
    simulate_whispering,
)

MIN_CLIP_COUNT = 10  # of speech, and of non-speech
MIN_SPEECH_FRAMES = 8  # a mixture with less speech is not a clear example of either class
MAX_NON_SPEECH_BLOCKS = 30  # one minute, which is enough of a piece of music


@dataclass(frozen=True)
class Mixture:
    """Whole frames of audio, and whether each frame is speech."""

    samples: Float32Array
    is_speech: BoolArray

    def __len__(self) -> int:
        return len(self.is_speech)

    def slice_frames(self, start_frame: int, end_frame: int) -> Mixture:
        """Return a view of the frames `[start_frame, end_frame)`."""
        samples = self.samples[start_frame * FRAME_SAMPLES : end_frame * FRAME_SAMPLES]
        return Mixture(samples, self.is_speech[start_frame:end_frame])


class ClipPool:
    """Clips in memory. A group's probability is proportional to the square root of its size."""

    def __init__(self, groups: Sequence[Sequence[Clip]], is_speech: bool) -> None:
        groups = [[clip for clip in group if clip.is_speech == is_speech] for group in groups]
        self.clips = [_load_clip(clip) for group in groups for clip in group]
        weights = [len(group) ** -0.5 for group in groups for _ in group]
        self._probabilities = np.array(weights) / sum(weights)

    def sample_clip(self, rng: np.random.Generator) -> Mixture:
        """Return a random clip."""
        return self.clips[rng.choice(len(self.clips), p=self._probabilities)]

    def oversample_hard_negatives(self, peak_logits: Sequence[float]) -> None:
        """Weight half of all later draws by each clip's peak logit of speech."""
        weights = self._probabilities * expit(np.add(peak_logits, 1))
        self._probabilities = (self._probabilities + weights / weights.sum()) / 2


class MixtureGenerator:
    """Mixes and augments clips from `groups`, usually one group for each dataset."""

    def __init__(self, groups: Sequence[Sequence[Clip]], rng: np.random.Generator) -> None:
        self._rng = rng
        self.speech_pool = ClipPool(groups, is_speech=True)
        self.non_speech_pool = ClipPool(groups, is_speech=False)

    def generate_mixture(self, max_frames: int, with_speech: bool) -> Mixture:
        """Return a mixture of `max_frames` frames, or fewer if it is a single word."""
        rng = self._rng
        if with_speech:
            generators = (self._generate_speech, self._generate_word, self._generate_repetition)
            clean = generators[rng.choice(3, p=[0.7, 0.15, 0.15])](max_frames)
        else:
            noise = self._generate_non_speech(max_frames * FRAME_SAMPLES)
            clean = Mixture(noise, np.zeros(max_frames, bool))
        samples, length = clean.samples, len(clean.samples)
        noise_probability, snr_range_db = (0.45, (-3, 22)) if with_speech else (0.3, (0, 20))
        if rng.random() < noise_probability:
            samples += self._generate_non_speech(length) * db_to_gain(-rng.uniform(*snr_range_db))
        if rng.random() < 0.25:
            samples = add_reverberation(samples, rng)
        if rng.random() < 0.4:
            noise = _normalize_level(generate_colored_noise(length, rng))
            samples += noise * db_to_gain(-rng.uniform(12, 55))
        if rng.random() < 0.25:
            samples = apply_bandpass(samples, rng)
        level_db = rng.uniform(-68, -35) if rng.random() < 0.25 else rng.uniform(-35, -8)
        samples = np.clip(_normalize_level(samples) * db_to_gain(level_db), -1, 1)
        if rng.random() < 0.3:
            samples = apply_codec(samples, rng)
        elif rng.random() < 0.5:  # quantize, down to a few bits
            step = max(samples.std() * db_to_gain(-rng.uniform(8, 60)), 2**-15)
            samples = np.rint(samples / step) * step
        return Mixture(samples.astype(np.float32), clean.is_speech)

    def sample_clean_speech(self, max_frames: int) -> Float32Array:
        """Return the start of a speech clip, without augmentation."""
        return self.speech_pool.sample_clip(self._rng).slice_frames(0, max_frames).samples

    def _generate_word(self, max_frames: int) -> Mixture:
        """Return the shortest of four utterances, trimmed of silence as dictation apps do."""
        utterances = (self._generate_utterance(max_frames) for _ in range(4))
        shortest = min(utterances, key=lambda utterance: utterance.is_speech.sum() or np.inf)
        indices = np.flatnonzero(shortest.is_speech).tolist() or [0]
        return shortest.slice_frames(indices[0], min(indices[-1] + 1, indices[0] + max_frames))

    def _generate_repetition(self, frame_count: int) -> Mixture:
        """Repeat one word, so that a classifier does not learn that only non-speech repeats."""
        word = self._generate_word(frame_count)
        gap_frames = int(np.exp(self._rng.uniform(0, 3.5)))
        samples = np.pad(word.samples, (0, gap_frames * FRAME_SAMPLES))
        is_speech = np.pad(word.is_speech, (0, gap_frames), constant_values=gap_frames < 10)
        return Mixture(
            np.resize(samples, frame_count * FRAME_SAMPLES), np.resize(is_speech, frame_count)
        )

    def _generate_speech(self, frame_count: int) -> Mixture:
        """Concatenate utterances at about 0 dB, with gaps of silence or of loud non-speech."""
        rng, parts = self._rng, list[Mixture]()
        while (missing_frames := frame_count - sum(map(len, parts))) > 0:
            if rng.random() < (0.6 if parts else 0.4):
                gap_frames = int(
                    rng.integers(1, int(max(min(missing_frames, frame_count * 0.6), 2)))
                )
                noise = self._generate_non_speech(gap_frames * FRAME_SAMPLES)
                noise = noise * db_to_gain(rng.uniform(-15, 8)) * (rng.random() < 0.5)
                parts.append(Mixture(noise, np.zeros(gap_frames, bool)))
            parts.append(self._generate_utterance(missing_frames))
        return Mixture(
            np.concatenate([part.samples for part in parts]),
            np.concatenate([part.is_speech for part in parts]),
        ).slice_frames(0, frame_count)

    def _generate_utterance(self, max_frames: int) -> Mixture:
        """Return an excerpt of a speech clip in a random style, which can exceed `max_frames`."""
        rng, clip = self._rng, self.speech_pool.sample_clip(self._rng)
        if rng.random() < 0.2:
            max_frames = min(max_frames, int(rng.integers(25, 150)))
        start_frame = int(rng.integers(max(len(clip) - max_frames, 0) + 1))
        excerpt = clip.slice_frames(start_frame, start_frame + max_frames)
        attenuation_db = rng.uniform(0, 25) if rng.random() < 0.15 else 0
        samples = excerpt.samples * db_to_gain(-_measure_level_db(clip.samples) - attenuation_db)
        if (style := rng.random()) < 0.07:
            samples = simulate_whispering(samples, rng)
        elif style < 0.14:
            samples = simulate_singing(samples, rng.uniform(1, 2), rng)
        elif style < 0.4:
            samples = change_speed(samples, rng.uniform(0.8, 1.35))
        frame_count = count_frames(len(samples))
        is_speech = excerpt.is_speech[np.arange(frame_count) * len(excerpt) // frame_count]
        return Mixture(fit_length(samples, frame_count * FRAME_SAMPLES), is_speech)

    def _generate_non_speech(self, length: int) -> Float32Array:
        """Return `length` samples of synthetic or recorded non-speech at 0 dB."""
        rng = self._rng
        if rng.random() < 0.15:
            return _normalize_level(generate_noise(length, rng))
        samples = self.non_speech_pool.sample_clip(rng).samples
        samples = samples[rng.integers(max(len(samples) - 4 * length, 0) + 1) :][: 4 * length]
        if rng.random() < 0.65:
            samples = change_speed(samples, np.exp(rng.uniform(-0.6, 0.5)))
        if len(samples) < length:  # repeat it after a short or long silence
            gap = int(rng.integers(min(length, 20_000) if rng.random() < 0.7 else length))
            samples = np.roll(np.resize(np.pad(samples, (0, gap)), length), rng.integers(gap + 1))
        starts = rng.integers(len(samples) - length + 1, size=2)
        return _normalize_level(max((samples[start:][:length] for start in starts), key=np.var))


def require_both_classes(groups: Sequence[Sequence[Clip]]) -> None:
    """Raise `FileError` unless `groups` have enough clips of both speech and non-speech."""
    for name, is_speech in (("speech", True), ("non-speech", False)):
        count = sum(clip.is_speech == is_speech for group in groups for clip in group)
        if count < MIN_CLIP_COUNT:
            raise FileError(
                f"the data has {count} usable clips of {name}; "
                f"at least {MIN_CLIP_COUNT} are required, and hundreds are recommended"
            )


def read_training_audio(clip: Clip) -> Float32Array:
    """Return all of a speech clip, or the first minute of a non-speech clip."""
    max_blocks = None if clip.is_speech else MAX_NON_SPEECH_BLOCKS
    return np.concatenate(list(islice(AudioReader(clip.audio).read_blocks(), max_blocks)))


def scale_to_relative_level(
    samples: Float32Array, reference: Float32Array, offset_db: float
) -> Float32Array:
    """Scale `samples` to `offset_db` above the level of `reference`."""
    gain = db_to_gain(_measure_level_db(reference) + offset_db)
    return _normalize_level(samples) * np.float32(gain)


def _load_clip(clip: Clip) -> Mixture:
    """Read and label a clip. Speech without intervals is assumed clean, and labeled by level."""
    samples = read_training_audio(clip)
    levels_db = compute_frame_levels(samples)
    is_speech = np.zeros(len(levels_db), bool)
    if clip.speech_intervals is not None:
        for start_seconds, end_seconds in clip.speech_intervals:
            is_speech[to_frames(start_seconds) : to_frames(end_seconds)] = True
    elif clip.is_speech:
        floor_db, peak_db = np.percentile(levels_db, [10, 97])
        is_loud = levels_db > np.clip(floor_db + 10, peak_db - 28, peak_db - 12)
        # Stop closures and short pauses are speech, and clicks are not.
        for start, end in find_true_ranges(is_loud, merge_gap=10):
            is_speech[start:end] = end - start >= 5
    return Mixture(fit_length(samples, len(levels_db) * FRAME_SAMPLES), is_speech)


def _measure_level_db(samples: Float32Array) -> float:
    """Return the mean level of the frames within 20 dB of the loudest."""
    levels_db = compute_frame_levels(samples)
    return float(levels_db[levels_db > levels_db.max() - 20].mean())


def _normalize_level(samples: Float32Array) -> Float32Array:
    """Scale `samples` to 0 dB, with a gain of at most 90 dB."""
    return np.asarray(samples * db_to_gain(-max(_measure_level_db(samples), -90)), np.float32)
