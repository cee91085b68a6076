import numpy as np
import pytest

from earwitness import AudioError
from earwitness.asr.options import validate_options
from earwitness.audio.reader import AudioReader
from earwitness.models.registry import get_capabilities

from helpers.audio import (
    SAMPLE_RATE,
    SENTENCES,
    make_silence,
    save_audio,
    slice_audio,
)
from helpers.media import decode_source, has_similar_envelope

CLIP = SENTENCES[0]


def test_default_track_is_selected_and_keeps_its_delay(tmp_path):
    path = save_audio(tmp_path / "a.mka", make_silence(12), CLIP, codec="flac", default=1, delay=4)
    reader = AudioReader(path)
    assert has_similar_envelope(
        slice_audio(np.concatenate(list(reader.read_blocks())), 4, 99), CLIP
    )
    assert not reader.damaged_spans


def test_track_is_selected_by_number_or_language(tmp_path):
    tracks = make_silence(1), make_silence(2), make_silence(3)
    path = save_audio(
        tmp_path / "a.mka", *tracks, codec="flac", default=1, languages=["eng", "fre", "ger"]
    )
    for requested, seconds in [(None, 2), ("1", 1), (3, 3), ("German", 3), ("de", 3), ("deu", 3)]:
        selection = validate_options(get_capabilities("tiny"), {"track": requested}).selection
        samples, reader = decode_source(path, **vars(selection))
        assert len(samples) == seconds * SAMPLE_RATE
        assert f"used audio track {seconds}" in reader.notes[0]
    for requested in (4, "es"):
        with pytest.raises(AudioError, match=r"choose 1 \(en\) or 2 \(fr\) or 3 \(de\)"):
            decode_source(path, track=requested)
