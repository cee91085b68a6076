"""Concurrent requests, stalled input, cancellation and failures."""

import gc
import io
import queue
import threading
import time
import weakref
from contextlib import closing
from itertools import islice
from unittest.mock import patch

import numpy as np
import pytest

from earwitness import AudioError, Transcript

from helpers.audio import SENTENCES, concatenate, load_clip, make_noise, make_silence, save_audio
from helpers.fake_recognizer import (
    FakeRunner,
    FakeScorer,
    FakeTranscriber,
    make_text,
    synthesize_speech,
)
from helpers.live_input import TIMEOUT_SECONDS, encode_wav, open_wav_pipe

LONG_TEXT = make_text(400)
LONG_SPEECH = synthesize_speech(LONG_TEXT)


class EngineDriver:
    """Drives a `BatchEngine` as the server does, and collects each request's events or error."""

    def __init__(self, transcriber):
        self._engine, self.events = transcriber.create_engine(reserved_slot_count=1), {}

    def add_request(self, sources, **kwargs):
        request = self._engine.add_request(sources, kwargs, low_latency=True)
        self.events[request] = []
        return request

    def run_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            assert time.monotonic() < deadline
            if not self._engine.run_step():
                self._engine.wait_for_input()
            for request, events in self.events.items():
                try:
                    events.extend(request.collect_events())
                except RuntimeError as error:
                    events.append(error)
                    request.close()

    def finish(self, request):
        """Return the texts of the transcripts of `request`, and then any error."""
        self.run_until(lambda: request.is_finished)
        request.close()
        results = [e for e in self.events[request] if isinstance(e, Transcript | Exception)]
        return [each.text.strip() if isinstance(each, Transcript) else each for each in results]


def get_reader_threads():
    return {thread for thread in threading.enumerate() if thread.name == "earwitness-reader"}


def fail_on_marked_word(hypothesis, _call):
    if "FAIL" in hypothesis.text:
        raise RuntimeError("one job failed")
    return hypothesis


@pytest.mark.parametrize("guard", ["auto", "off"])
def test_stalled_source_delays_neither_other_requests_nor_earlier_results(guard):
    driver = EngineDriver(FakeTranscriber(guard=guard))
    with open_wav_pipe(synthesize_speech("Second.")) as (read_end, eof):
        stalled = driver.add_request([synthesize_speech("First."), read_end])
        assert driver.finish(driver.add_request([LONG_SPEECH])) == [LONG_TEXT]
        driver.run_until(lambda: any(isinstance(e, Transcript) for e in driver.events[stalled]))
        assert not stalled.is_finished
        eof.set()
        assert driver.finish(stalled) == ["First.", "Second."]


@pytest.mark.parametrize("guard", ["auto", "off"])
def test_stalled_iterable_delays_neither_other_requests_nor_earlier_results(guard):
    driver, sources = EngineDriver(FakeTranscriber(guard=guard)), queue.Queue()
    sources.put(encode_wav(synthesize_speech("First.")))
    stalled = driver.add_request(iter(sources.get, None))
    assert driver.finish(driver.add_request([LONG_SPEECH])) == [LONG_TEXT]
    driver.run_until(lambda: any(isinstance(e, Transcript) for e in driver.events[stalled]))
    sources.put(encode_wav(synthesize_speech("Second.")))
    sources.put(None)
    assert driver.finish(stalled) == ["First.", "Second."]


def test_transcribe_many_yields_each_result_before_the_next_source_exists():
    sources = queue.Queue()
    results = FakeTranscriber().transcribe_many(
        iter(lambda: sources.get(timeout=TIMEOUT_SECONDS), None)
    )
    for text in "First.", "Second.", "Third.":
        sources.put(encode_wav(synthesize_speech(text)))
        assert next(results).text.strip() == text
    sources.put(None)
    assert not list(results)


@pytest.mark.parametrize("guard", ["auto", "off"])
def test_canceling_frees_slots_and_reader_threads(guard):
    transcriber, other_threads = FakeTranscriber(guard=guard), get_reader_threads()
    driver = EngineDriver(transcriber)
    (runner,), request = transcriber.factory.runners, driver.add_request([LONG_SPEECH] * 9)
    driver.run_until(lambda: len(runner.operations) > 1)
    threads = get_reader_threads() - other_threads
    assert threads
    request.close()
    assert not runner.operations
    for thread in threads:
        thread.join(TIMEOUT_SECONDS)
    assert not get_reader_threads() - other_threads
    assert driver.finish(driver.add_request([LONG_SPEECH])) == [LONG_TEXT]


def test_closing_a_stream_leaves_no_thread_on_the_callers_file(tmp_path):
    file = io.BytesIO(save_audio(tmp_path / "a.wav", LONG_SPEECH).read_bytes())
    other_threads, segments = get_reader_threads(), FakeTranscriber().stream(file, language="en")
    next(segments)
    assert get_reader_threads() - other_threads
    segments.close()
    assert not get_reader_threads() - other_threads


@pytest.fixture
def without_cycle_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("without_cycle_collector")
@pytest.mark.parametrize("segment_count", [1, None], ids=["canceled", "finished"])
def test_no_reference_cycle_keeps_the_audio_alive(segment_count):
    transcriber, samples = FakeTranscriber(), LONG_SPEECH.copy()
    reference = weakref.ref(samples)
    with closing(transcriber.stream(samples)) as segments:
        assert list(islice(segments, segment_count))
    del samples, segments
    assert reference() is None


@pytest.mark.usefixtures("without_cycle_collector")
def test_audio_error_does_not_keep_its_source_alive():
    class FailingFile(io.BytesIO):
        def seekable(self):
            return False

        def read1(self, size):
            if self.tell() > 1_000_000:
                raise ConnectionError("the peer is gone")
            return super().read1(size)

    file = FailingFile(encode_wav(LONG_SPEECH))
    reference = weakref.ref(file)
    (error,) = FakeTranscriber().transcribe_many([file], return_errors=True)
    assert isinstance(error, AudioError)
    assert error.partial.words
    del file, error
    assert reference() is None


def test_failed_job_ends_only_its_own_request():
    transcriber = FakeTranscriber(fail_on_marked_word)
    driver = EngineDriver(transcriber)
    failing = driver.add_request(
        [concatenate(LONG_SPEECH[:512_000], synthesize_speech("FAIL"), LONG_SPEECH)]
    )
    other = driver.add_request([LONG_SPEECH])
    (error,) = driver.finish(failing)
    assert str(error) == "one job failed"
    assert driver.finish(other) == [LONG_TEXT]
    assert not transcriber.factory.runners[0].operations


@pytest.mark.parametrize("failing_stage", ["recognizer", "vad"])
def test_failure_in_a_later_recording_loses_no_earlier_transcript(failing_stage):
    class FailingScorer(FakeScorer):
        def score_frames(self, samples):
            if failing_stage == "vad" and len(samples) == len(failing_source):
                raise RuntimeError("the VAD failed")
            return super().score_frames(samples)

    failing_source = synthesize_speech("FAIL")
    transcriber = FakeTranscriber(fail_on_marked_word, scorer=FailingScorer())
    results = transcriber.transcribe_many([LONG_SPEECH, failing_source, LONG_SPEECH])
    assert next(results).text.strip() == LONG_TEXT
    with pytest.raises(RuntimeError, match="failed"):
        next(results)


def test_long_non_speech_does_not_delay_the_text_before_it():
    transcriber = FakeTranscriber()
    samples = concatenate(synthesize_speech(make_text(30)), np.tile(make_noise(60, 0.002), 30))
    with closing(transcriber.follow([samples], language="en", watching=False)) as events:
        assert next(events).passage.text.strip() == make_text(30)
    assert transcriber.scorer.scored_sample_count < len(samples) / 2


def test_failing_iterable_loses_no_earlier_transcript():
    def generate_sources():
        yield from (LONG_SPEECH, synthesize_speech("Second."))
        raise ConnectionError("the catalog is gone")

    results = FakeTranscriber().transcribe_many(generate_sources())
    assert [next(results).text.strip() for _ in range(2)] == [LONG_TEXT, "Second."]
    with pytest.raises(ConnectionError):
        next(results)


def test_long_recordings_without_a_guard_share_batches():
    transcriber = FakeTranscriber(guard="off", slot_count=4)
    runner_step = FakeRunner.step

    def step_slowly(runner):  # as with a real model, the reader threads run during a step
        time.sleep(0.0005)
        runner_step(runner)

    with patch.object(FakeRunner, "step", step_slowly):
        transcripts = list(transcriber.transcribe_many([LONG_SPEECH] * 6))
    assert [transcript.text.strip() for transcript in transcripts] == [LONG_TEXT] * 6
    assert transcriber.factory.runners[0].max_batch_size == 4


def test_many_sources_keep_their_order_and_are_taken_lazily():
    texts, taken_texts = [make_text(1 + index % 7, f"r{index}w") for index in range(200)], []
    sources = (taken_texts.append(text) or synthesize_speech(text) for text in texts)
    for index, transcript in enumerate(FakeTranscriber().transcribe_many(sources)):
        assert transcript.text.strip() == texts[index]
        assert len(taken_texts) <= index + 66
    assert index == len(texts) - 1


def test_whisper_gives_each_concurrent_request_the_result_that_it_gets_alone(transcriber):
    tiny, pause = transcriber("tiny"), make_silence(3)
    cases = [
        (concatenate(SENTENCES[0], pause, SENTENCES[1], pause, SENTENCES[2]), {}),
        (load_clip("spanish"), {"task": "translate"}),
        (SENTENCES[0], {"initial_prompt": "all in lower case", "language": "en"}),
        (SENTENCES[1], {"hotwords": ["Quillfeather"]}),
    ]
    driver, requests = EngineDriver(tiny), []
    for source, kwargs in cases:
        requests.append(driver.add_request([source], **kwargs))
        with closing(driver.add_request([SENTENCES[2]], language="de")):  # canceled midway
            driver.run_until(iter([False] * 8 + [True]).__next__)
    for request, (source, kwargs) in zip(requests, cases, strict=True):
        driver.finish(request)
        assert driver.events[request][-1] == tiny.transcribe(source, **kwargs)
