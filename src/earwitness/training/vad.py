"""Fit the VAD's two classifiers, on the same backend and features that transcription uses."""

import warnings
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from tqdm import trange

from earwitness.arrays import Array, BoolArray, Float32Array, find_true_ranges
from earwitness.errors import OptionError
from earwitness.manifest import Clip
from earwitness.models.whisper.backend import WhisperBackend
from earwitness.models.whisper.loading import load_model
from earwitness.training.augmentation.mixtures import (
    MIN_SPEECH_FRAMES,
    MixtureGenerator,
    require_both_classes,
)
from earwitness.vad.classifiers import FrameClassifier, SpanClassifier, VadWeights
from earwitness.vad.config import VadConfig
from earwitness.vad.detector import get_peak_logit
from earwitness.vad.whisper_scorer import VAD_MODEL, compute_frame_features, compute_span_features

HARD_NEGATIVE_SAMPLES = 80_000  # the first 5 s of a non-speech clip are scored


def fit_vad_weights(
    groups: Sequence[Sequence[Clip]], mixture_count: int, thread_count: int | None
) -> VadWeights:
    """Fit each classifier on `mixture_count` random mixtures of `groups`, deterministically."""
    require_both_classes(groups)
    backend = load_model(VAD_MODEL, thread_count, device="cpu").backend
    generator = MixtureGenerator(groups, rng := np.random.default_rng(0))
    with threadpool_limits(1):
        # A first fit finds the non-speech that resembles speech, which is then oversampled.
        examples = list(_generate_frame_examples(backend, generator, mixture_count // 3, rng))
        classifier = _fit_frame_classifier(examples)
        features = (
            compute_frame_features(backend, clip.samples[:HARD_NEGATIVE_SAMPLES])
            for clip in generator.non_speech_pool.clips
        )
        generator.non_speech_pool.oversample_hard_negatives(
            [get_peak_logit(classifier.compute_logits(frames)) for frames in features]
        )
        examples += _generate_frame_examples(backend, generator, mixture_count * 2 // 3, rng)
        classifier = _fit_frame_classifier(examples)
        spans = list(_generate_span_examples(backend, generator, classifier, mixture_count, rng))
        return VadWeights(classifier, _fit_span_classifier(spans))


def _generate_frame_examples(
    backend: WhisperBackend,
    generator: MixtureGenerator,
    mixture_count: int,
    rng: np.random.Generator,
) -> Iterator[tuple[Float32Array, BoolArray]]:
    """Yield the features and labels of up to 100 frames of each mixture."""
    for _ in trange(mixture_count, desc="Mixtures for the frame classifier", leave=False):
        max_frames = int(rng.integers(15, 200) if rng.random() < 0.5 else rng.integers(200, 560))
        mixture = generator.generate_mixture(max_frames, with_speech=rng.random() < 0.58)
        indices = rng.permutation(len(mixture))[:100]  # adjacent frames add little information
        yield compute_frame_features(backend, mixture.samples)[indices], mixture.is_speech[indices]


def _generate_span_examples(
    backend: WhisperBackend,
    generator: MixtureGenerator,
    classifier: FrameClassifier,
    mixture_count: int,
    rng: np.random.Generator,
) -> Iterator[tuple[Float32Array, bool]]:
    """Yield the features and label of each mixture's two best regions, cut as the VAD cuts them."""
    config = VadConfig()
    for index in trange(mixture_count, desc="Mixtures for the span classifier", leave=False):
        max_frames = int(np.exp(rng.uniform(np.log(30), np.log(config.max_span_frames))))
        # Only a third has speech, since most other mixtures have no candidate region.
        mixture = generator.generate_mixture(max_frames, with_speech=index % 3 == 0)
        logits = classifier.compute_logits(compute_frame_features(backend, mixture.samples))
        threshold = 0 if logits.max() > 0 else config.weak_candidate_logit
        regions = find_true_ranges(logits > threshold, config.merge_gap_frames)
        for start, end in sorted(regions, key=lambda r: -get_peak_logit(logits[slice(*r)]))[:2]:
            span = mixture.slice_frames(
                max(start - config.span_margin_frames, 0), end + config.span_margin_frames
            )
            if not span.is_speech.any() or mixture.is_speech[start:end].sum() >= MIN_SPEECH_FRAMES:
                yield compute_span_features(backend, span.samples), bool(span.is_speech.any())


def _fit_frame_classifier(examples: Iterable[tuple[Float32Array, BoolArray]]) -> FrameClassifier:
    features, labels = map(np.concatenate, zip(*examples, strict=True))
    network = MLPClassifier((192,), alpha=0.05, batch_size=512, max_iter=8, random_state=0)
    scaler = StandardScaler(copy=False)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(scaler.fit_transform(features), labels)
    weights, bias = _fold_scaler(network.coefs_[0], network.intercepts_[0], scaler)
    return FrameClassifier(weights, bias, network.coefs_[1][:, 0], network.intercepts_[1])


def _fit_span_classifier(examples: Sequence[tuple[Float32Array, bool]]) -> SpanClassifier:
    labels = [label for _, label in examples]
    if len(set(labels)) < 2:
        raise OptionError(
            "no non-speech mixture resembles speech; add other non-speech, or increase --scenes"
        )
    model = LogisticRegression(alpha=100, class_weight="balanced", max_iter=1000)
    scaler = StandardScaler()
    model.fit(scaler.fit_transform(np.array([features for features, _ in examples])), labels)
    weights, bias = _fold_scaler(model.coef_.T, model.intercept_, scaler)
    return SpanClassifier(weights[:, 0], bias)


def _fold_scaler(
    weights: Array, bias: Array, scaler: StandardScaler
) -> tuple[Float32Array, Float32Array]:
    """Return the weights and bias of the same linear layer for inputs that are not standardized."""
    weights = (weights / scaler.scale_[:, None]).astype(np.float32)
    return weights, (bias - scaler.mean_ @ weights).astype(np.float32)
