"""Cutting pushed audio into windows and gaps."""

from itertools import cycle, pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from earwitness.arrays import find_true_ranges
from earwitness.audio.levels import pad_to_frames
from earwitness.audio.units import FRAME_SAMPLES
from earwitness.vad.detector import VoiceActivityDetector
from earwitness.vad.segmenter import Speech, SpeechSegmenter

# The amplitudes that `AmplitudeScorer` gives the logits -10 (inaudible), -8, -1, 3 and 8.
SILENCE, NOISE, WEAK_SPEECH, UNSURE_SPEECH, SPEECH = 0, 0.02, 0.09, 0.13, 0.18
FRAME_COUNTS = st.integers(1, 150) | st.integers(1, 1800)
AMPLITUDES = st.sampled_from([SILENCE, NOISE, WEAK_SPEECH, UNSURE_SPEECH, SPEECH])
RUNS = st.lists(st.tuples(AMPLITUDES, FRAME_COUNTS), min_size=3, max_size=12)
MAX_WINDOW_FRAMES = st.sampled_from([400, 1500])


class AmplitudeScorer:
    """Like a real model's, its scores depend on the exact range of samples that it is given."""

    def score_frames(self, samples):
        return 100 * pad_to_frames(samples)[::FRAME_SAMPLES] - 10 + samples[0]

    def score_span(self, samples):
        return 10.0 if len(samples) // FRAME_SAMPLES % 3 else -10.0


class ConfirmingScorer(AmplitudeScorer):
    def score_span(self, _samples):
        return 10.0


def synthesize_runs(runs):
    """Return the samples of (amplitude, frame count) runs."""
    amplitudes = np.repeat(*zip(*runs, strict=True)).astype("f")
    return np.outer(amplitudes, np.resize(np.float32([1, -1]), FRAME_SAMPLES)).ravel()


def segment_audio(samples, max_window_frames=1500, block_sizes=None, scorer=None, **kwargs):
    vad = VoiceActivityDetector(scorer or AmplitudeScorer())
    segmenter = SpeechSegmenter(vad, kwargs.pop("start_frame", 0), max_window_frames, **kwargs)
    items, sizes = [], cycle(block_sizes or [len(samples)])
    while len(samples):
        block, samples = np.split(samples, [next(sizes)])
        items += segmenter.push(block)
    return items + segmenter.flush()


def get_windows(items):
    return [item.window for item in items if isinstance(item, Speech)]


def to_comparable(items):
    return [
        (item.state, [np.asarray(value).tobytes() for value in vars(item.window).values()])
        if isinstance(item, Speech)
        else item
        for item in items
    ]


@settings(max_examples=60)
@given(
    st.lists(FRAME_COUNTS | st.integers(1, 3500), min_size=1, max_size=9),
    st.booleans(),
    MAX_WINDOW_FRAMES,
)
def test_windows_contain_all_speech_once_and_no_long_gap(frame_counts, is_speech_first, max_frames):
    amplitudes = cycle([SPEECH, SILENCE] if is_speech_first else [SILENCE, SPEECH])
    samples = synthesize_runs(list(zip(amplitudes, frame_counts, strict=False)))
    windows = get_windows(segment_audio(samples, max_frames, scorer=ConfirmingScorer()))
    speech_counts = [np.count_nonzero(w.samples[::FRAME_SAMPLES][w.is_speech]) for w in windows]
    assert sum(speech_counts) == np.count_nonzero(samples[::FRAME_SAMPLES])
    assert all(left.end_frame <= right.start_frame for left, right in pairwise(windows))
    for window in windows:
        assert len(window) <= max_frames
        assert window.is_speech.any()
        assert all(end - start < 100 for start, end in find_true_ranges(~window.is_speech))


def test_long_speech_is_cut_at_its_longest_pause():
    runs = [(SPEECH, 1000), (SILENCE, 4), (SPEECH, 196), (SILENCE, 15), (SPEECH, 1285)]
    assert 1200 <= len(get_windows(segment_audio(synthesize_runs(runs)))[0]) < 1215


@settings(max_examples=60)
@given(RUNS, st.lists(st.integers(0, 400_000), max_size=4), st.integers(0, 319), MAX_WINDOW_FRAMES)
def test_output_is_independent_of_block_sizes(runs, block_sizes, missing_sample_count, max_frames):
    samples = synthesize_runs(runs)[: -missing_sample_count or None]
    expected = to_comparable(segment_audio(samples, max_frames))
    assert to_comparable(segment_audio(samples, max_frames, [*block_sizes, 9973])) == expected


@settings(max_examples=40)
@given(RUNS, st.integers(0, 700), MAX_WINDOW_FRAMES)
def test_every_state_restores_to_the_remaining_output(runs, start_frame, max_frames):
    samples = synthesize_runs([(SPEECH, 100), (SILENCE, 100), *runs, (NOISE, 400)])
    items = segment_audio(samples, max_frames, start_frame=start_frame)
    states = {
        i: item.state for i, item in enumerate(items) if isinstance(item, Speech) and item.state
    }
    assert states
    for index, state in states.items():
        restored = segment_audio(
            samples, max_frames, [32_000], start_frame=start_frame, state=state
        )
        assert to_comparable(restored) == to_comparable(items[index + 1 :])
