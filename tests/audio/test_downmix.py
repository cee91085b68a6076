import wave

import numpy as np
import pytest

from earwitness.audio.reader import read_audio

from helpers.audio import (
    SAMPLE_RATE,
    SENTENCES,
    SPEECH,
    make_melody,
    make_noise,
    make_silence,
    save_audio,
    slice_audio,
)

CLIP = SENTENCES[0]


@pytest.mark.parametrize("right", [CLIP, -CLIP, 0 * CLIP], ids=["same", "inverted", "silent"])
def test_downmix_keeps_level_of_speech(tmp_path, right):
    samples = read_audio(save_audio(tmp_path / "a.wav", np.stack([CLIP, right])))
    assert samples.std() > 0.4 * CLIP.std()


@pytest.mark.parametrize("channels", [6, 9, 32])
def test_downmix_drops_no_channel_of_multitrack_recording(tmp_path, channels):
    samples = np.zeros((len(CLIP), channels), "<i2")
    samples[:, 3] = CLIP * 32767
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((channels, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    assert np.corrcoef(read_audio(tmp_path / "a.wav"), CLIP)[0, 1] > 0.99


def compute_correlation(samples, expected):
    return abs(np.corrcoef(samples, expected)[0, 1])


@pytest.mark.parametrize(
    "channels",
    [(SPEECH + 0.4, 0.4 - SPEECH), (SPEECH / 10, make_noise(len(SPEECH) / SAMPLE_RATE))],
    ids=["inverted with an offset", "beside loud hiss"],
)
def test_downmix_neither_cancels_nor_masks_speech(tmp_path, channels):
    assert (
        compute_correlation(read_audio(save_audio(tmp_path / "a.wav", np.stack(channels))), SPEECH)
        > 0.9
    )


@pytest.mark.parametrize("music_gain", [1.2, 3])
def test_downmix_keeps_dialog_under_out_of_phase_music(tmp_path, music_gain):
    speech = np.concatenate([make_silence(4), SPEECH])
    music = make_melody(40)[: len(speech)]
    music *= music_gain * SPEECH.std() / music.std()
    samples = read_audio(
        save_audio(tmp_path / "a.wav", np.stack([speech + music, speech - music]) / 4)
    )
    for seconds in range(4, 18, 2):
        mixed, *parts = (
            slice_audio(each, seconds, seconds + 2) for each in (4 * samples, speech, music)
        )
        assert np.linalg.lstsq(np.transpose(parts), mixed, rcond=None)[0][0] > 0.3


def test_downmix_restores_inverted_channel_when_it_has_speech(tmp_path):
    left, right = (
        np.concatenate([make_melody(4), 0 * SPEECH]),
        np.concatenate([-make_melody(4), SPEECH]),
    )
    samples = read_audio(save_audio(tmp_path / "a.wav", np.stack([left, right])))
    assert slice_audio(samples, 4, 99).std() > 0.45 * SPEECH.std()


def test_surround_downmix_prefers_center_but_does_not_require_it(tmp_path):
    channels = np.stack([make_melody(30, seed)[: len(SPEECH)] for seed in range(6)])
    channels *= SPEECH.std() / channels.std()
    channels[2] = SPEECH
    assert compute_correlation(read_audio(save_audio(tmp_path / "a.flac", channels)), SPEECH) > 0.8
    front_channels = np.outer([1, 1, 0, 0, 0, 0], SPEECH)
    assert read_audio(save_audio(tmp_path / "b.flac", front_channels)).std() > 0.4 * SPEECH.std()
