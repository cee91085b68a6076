from itertools import groupby

import numpy as np
import pytest
from scipy import signal

from earwitness import Transcript
from earwitness.audio.echo.canceller import EchoCanceller

from helpers.audio import (
    SAMPLE_RATE,
    SENTENCES,
    SPEECH,
    TEXTS,
    compute_wer,
    concatenate,
    load_clip,
    make_noise,
    make_silence,
    normalize_text,
    save_audio,
    slice_audio,
)

STOP = load_clip("stop")
FAR_START = len(SENTENCES[0]) / SAMPLE_RATE + 0.5
FAR = concatenate(make_silence(FAR_START), SENTENCES[1], SENTENCES[2], make_silence(1))
NEAR = concatenate(SENTENCES[0], make_silence(2), STOP, make_silence(30))[: len(FAR)]


def delay_and_scale(samples, seconds, decibels):
    return np.roll(samples, round(seconds * SAMPLE_RATE)) * 10 ** (decibels / 20)


def distort(samples):
    impulse_response = make_noise(0.5) * np.logspace(0, -3, SAMPLE_RATE // 2)
    reverberant = signal.fftconvolve(np.tanh(10 * samples), impulse_response)[: len(samples)]
    return reverberant * samples.std() / reverberant.std()


def cancel_echoes(*channels):
    channel_samples = np.stack(channels).astype("f")
    blocks = np.array_split(
        channel_samples, channel_samples.shape[1] // (2 * SAMPLE_RATE) + 1, axis=1
    )
    return np.concatenate(list(EchoCanceller(0).cancel_blocks(blocks)), axis=1)


def get_speaker_text(transcript, speaker):
    return "".join(s.text for s in transcript.segments if s.speaker == speaker)


@pytest.mark.parametrize(
    "echo",
    [delay_and_scale(FAR, 0.04, -6), delay_and_scale(distort(FAR), 0.08, -25)],
    ids=["loud", "distorted"],
)
def test_transcript_omits_echo_and_keeps_simultaneous_word(transcriber, tmp_path, echo):
    path = save_audio(tmp_path / "call.wav", np.stack([NEAR + echo, FAR]))
    result = transcriber().transcribe(path, channels="split", speakers="Ana, Bo", language="en")
    assert compute_wer(f"{TEXTS[0]} stop", get_speaker_text(result, "Ana")) < 0.1
    assert normalize_text(get_speaker_text(result, "Ana")).endswith("stop")
    assert compute_wer(f"{TEXTS[1]} {TEXTS[2]}", get_speaker_text(result, "Bo")) < 0.15
    turns = [name for name, _ in groupby(segment.speaker for segment in result.segments)]
    assert turns == ["Ana", "Bo", "Ana", "Bo"]
    echo_items = [item for item in result.left_out if item.reason == "echo of Bo"]
    assert {item.speaker for item in echo_items} == {"Ana"}
    assert "".join(item.text for item in echo_items) == get_speaker_text(result, "Bo")
    assert Transcript.from_json(result.to_json()) == result


def test_channels_without_echo_are_unchanged():
    channel_samples = np.stack(
        [concatenate(SPEECH, SPEECH), np.roll(concatenate(SPEECH, SPEECH), 7 * SAMPLE_RATE)]
    )
    np.testing.assert_array_equal(cancel_echoes(*channel_samples), channel_samples)


@pytest.mark.parametrize(
    ("seconds", "decibels", "reverse_decibels"),
    [(0.04, -3, -99), (0.5, -12, -99), (-0.15, -9, -99), (0.04, 8, -99), (0.003, -12, -12)],
    ids=["slightly quieter", "very late", "early", "louder", "both ways"],
)
def test_each_voice_remains_only_on_its_channel(seconds, decibels, reverse_decibels):
    channel_samples = cancel_echoes(
        NEAR + delay_and_scale(FAR, seconds, decibels),
        FAR + delay_and_scale(NEAR, seconds, reverse_decibels),
    )
    for samples, voice in zip(channel_samples, (NEAR, FAR), strict=True):
        assert (samples - voice).std() < 0.2 * voice.std()


def test_echo_is_canceled_despite_crosstalk_in_other_direction():
    near = concatenate(SPEECH, make_silence(8))
    far = concatenate(make_silence(len(SPEECH) / SAMPLE_RATE), SPEECH[::-1][: 8 * SAMPLE_RATE])
    near, far = near[-20 * SAMPLE_RATE :], far[-20 * SAMPLE_RATE :]
    echo = delay_and_scale(distort(far), 0.08, -25)
    assert (
        slice_audio(cancel_echoes(near + echo, far + near / 200)[0], 13, 20).std()
        < 0.2 * echo.std()
    )


def test_simultaneous_speech_over_echo_is_preserved():
    far = np.roll(SPEECH, 7 * SAMPLE_RATE)
    near, far_output = cancel_echoes(SPEECH + delay_and_scale(far, 0.04, -6), far)
    np.testing.assert_array_equal(far_output, far)
    assert (near - SPEECH).std() < 0.25 * SPEECH.std()


def test_echo_is_not_subtracted_after_it_ends():
    far = concatenate(SPEECH, SPEECH)
    echo = delay_and_scale(far, 0.04, -6) * (np.arange(len(far)) < 12 * SAMPLE_RATE)
    assert slice_audio(cancel_echoes(echo, far)[0], 13, 99).std() < 0.01 * far.std()


def test_only_first_of_two_equal_channels_remains():
    left, right = cancel_echoes(SPEECH, SPEECH)
    np.testing.assert_array_equal(left, SPEECH)
    assert right.std() < 0.01 * SPEECH.std()
