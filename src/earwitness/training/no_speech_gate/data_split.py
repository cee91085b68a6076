"""Validate the user's clips, and split them into training and held-out data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from tqdm import tqdm

from earwitness.asr.window import SpeechWindow
from earwitness.errors import AudioError
from earwitness.evaluation.datasets import Dataset, split_by_class
from earwitness.manifest import Clip, read_manifest
from earwitness.models.whisper.config import WINDOW_FRAMES
from earwitness.training.augmentation.mixtures import read_training_audio
from earwitness.vad.detector import SpeechScorer, VoiceActivityDetector, get_peak_logit
from earwitness.vad.segmenter import SpeechSegmenter

PHRASES_MANIFEST = Path(__file__).with_name("phrases") / "manifest.jsonl"
MAX_HELD_OUT_COUNT = 30  # of each class in each dataset


@dataclass(frozen=True)
class ValidationReport:
    """The result of decoding the clips and running the VAD on the non-speech. Keys are paths."""

    errors: dict[str, str]  # of the unreadable clips
    speech_onsets: dict[str, float]  # in seconds, of the clips that are mislabeled as non-speech
    peak_logits: dict[str, float]  # of the other non-speech clips

    def format_messages(self) -> list[str]:
        """Return a message for each excluded clip."""
        return [*self.errors.values()] + [
            f"excluded {path}: it is labeled non-speech, but has speech at {seconds:.1f} s"
            for path, seconds in self.speech_onsets.items()
        ]

    def filter_clips(self, clips: Sequence[Clip]) -> list[Clip]:
        """Return the `clips` that are neither unreadable nor mislabeled."""
        excluded = self.errors.keys() | self.speech_onsets.keys()
        return [clip for clip in clips if str(clip.audio) not in excluded]


@dataclass(frozen=True)
class FrameCollectingDetector(VoiceActivityDetector):
    """Keeps all frames that it classifies, since a segmenter returns only those near speech."""

    windows: list[SpeechWindow] = field(default_factory=list)

    def classify_frames(
        self, context: SpeechWindow, scored: SpeechWindow, frame_count: int
    ) -> SpeechWindow:
        """Classify the frames, and append them to `windows`."""
        self.windows.append(super().classify_frames(context, scored, frame_count))
        return self.windows[-1]


def validate_clips(clips: Sequence[Clip], scorer: SpeechScorer) -> ValidationReport:
    """Find the clips that are unreadable, or that have speech but are labeled non-speech."""
    report = ValidationReport({}, {}, {})
    for clip in tqdm(clips, "Validating the clips", leave=False):
        try:
            samples = read_training_audio(clip)
        except AudioError as error:
            report.errors[str(clip.audio)] = str(error)
            continue
        if clip.is_speech:
            continue
        vad = FrameCollectingDetector(scorer)
        segmenter = SpeechSegmenter(vad, 0, WINDOW_FRAMES)
        segmenter.push(samples)
        segmenter.flush()
        if speech := next((window for window in vad.windows if window.is_speech.any()), None):
            report.speech_onsets[str(clip.audio)] = speech[int(speech.is_speech.argmax()) :].start
        else:
            peaks = (get_peak_logit(window.speech_logits) for window in vad.windows)
            report.peak_logits[str(clip.audio)] = max(peaks)
    return report


def split_datasets(
    datasets: Sequence[Dataset], report: ValidationReport, seed: int
) -> tuple[list[list[Clip]], list[Clip]]:
    """Return the groups of training clips, and a held-out tenth of each class of each dataset.

    The packaged recordings of frequently hallucinated phrases are the last training group.
    """
    rng, groups, held_out = np.random.default_rng(seed), [], []
    for dataset in datasets:
        for clips in reversed(split_by_class(report.filter_clips(dataset.clips))):
            clips = [clips[index] for index in rng.permutation(len(clips))]
            held_out_count = min(len(clips) // 10, MAX_HELD_OUT_COUNT)
            held_out += clips[:held_out_count]
            groups.append(clips[held_out_count:])
    return [*groups, read_manifest(PHRASES_MANIFEST)], held_out
