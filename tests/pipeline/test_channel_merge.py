from types import SimpleNamespace

import numpy as np
import pytest

from earwitness import AudioError, Segment, Word
from earwitness.audio.echo.canceller import EchoCanceller
from earwitness.pipeline.channel_merge import ChannelMerger

from helpers.audio import (
    SAMPLE_RATE,
    SPEECH,
)
from helpers.fake_recognizer import FakeTranscriber, make_text, set_confidence, synthesize_speech


def make_segment(speaker, text, *starts):
    words = [
        Word(f" {w}", start, start + 0.3, 0.9)
        for w, start in zip(text.split(), starts, strict=True)
    ]
    return Segment(starts[0], words[-1].end, f" {text}", "en", words, speaker=speaker)


def make_fake_canceller(*sources):
    return SimpleNamespace(
        get_echo_channels=lambda source, *_: {1 - source} if source in sources else set()
    )


def merge_segments(*segments, canceller=None):
    passage = ChannelMerger("AB", canceller or EchoCanceller(0)).pop_final(list(segments), 99)
    return [s.speaker + s.text for s in passage.segments], passage.left_out


def test_turn_is_split_at_sentence_end_or_pause_after_other_speaker_starts():
    turn = make_segment("A", "I need a train. To Ely please", 0, 0.3, 0.6, 0.9, 1.3, 1.6, 4)
    turns, _ = merge_segments(make_segment("B", "Yes?", 2.5), turn, make_segment("B", "Mhm.", 0.4))
    assert turns == ["A I need a train.", "B Mhm.", "A To Ely", "B Yes?", "A please"]


def test_pop_final_keeps_segments_that_later_speech_can_overlap():
    pending = [
        make_segment("A", "one", 0),
        make_segment("A", "two three", 2, 4),
        make_segment("B", "four", 3),
    ]
    assert ChannelMerger("AB", EchoCanceller(0)).pop_final(pending, 3.5).text == " one"
    assert len(pending) == 2


def test_echoed_words_that_pass_canceller_appear_once():
    far = make_segment("B", "it leaves at nine", 0, 0.3, 0.6, 0.9)
    near = make_segment("A", "it leaves at no", 0.04, 0.34, 0.64, 1)
    assert len(merge_segments(far, near)[0]) == 2  # Without an acoustic echo, both are speech.
    turns, left_out = merge_segments(far, near, canceller=make_fake_canceller(1))
    assert turns == ["B it leaves at nine", "A no"]
    assert [(i.speaker, i.text, i.reason) for i in left_out] == [
        ("A", " it leaves at", "echo of B")
    ]
    turns, _ = merge_segments(far, near, canceller=make_fake_canceller(0, 1))
    assert " ".join(turns).count("it leaves at") == 1


@pytest.mark.parametrize(("text", "expected_count"), [("好 的 再 见", 2), ("火 车 九 点 出 发", 1)])
def test_short_simultaneous_text_in_unspaced_script_is_not_echo(text, expected_count):
    starts = 0.3 * np.arange(len(text.split()))
    far, near = make_segment("B", text, *starts), make_segment("A", text, *starts + 0.2)
    assert len(merge_segments(far, near, canceller=make_fake_canceller(1))[0]) == expected_count


@pytest.mark.parametrize(
    ("source", "speakers", "message"),
    [(SPEECH, None, "two dimensions"), (np.zeros((SAMPLE_RATE, 2)), "A,B,C", "has 2 channels")],
    ids=["mono", "too many names"],
)
def test_mono_array_or_wrong_speaker_count_is_rejected(transcriber, source, speakers, message):
    with pytest.raises(AudioError, match=message):
        transcriber().transcribe(source, channels="split", speakers=speakers)


def test_review_item_of_a_split_channel_names_its_speaker():
    speech = synthesize_speech(make_text(5))
    transcriber = FakeTranscriber(set_confidence(0.4, avg_logprob=-1.5))
    samples = np.stack([np.zeros_like(speech), speech])
    transcript = transcriber.transcribe(samples, channels="split", speakers="Agent,Caller")
    assert [(item.reason, item.speaker) for item in transcript.review] == [
        ("unsure words", "Caller")
    ]
