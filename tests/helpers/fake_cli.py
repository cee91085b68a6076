"""The real command line with a fake model. A "recording" is a text file with a word per second."""

from pathlib import Path

from earwitness import AudioError, Segment, Transcript, Word
from earwitness.batch import runner
from earwitness.batch.worker import BatchWorker


class FakeTranscriber:
    def __init__(self):
        self.sources = []
        self.on_read = lambda source: None

    def follow(self, sources, watching=True, **request):
        for source in sources:
            self.sources.append(source)
            content = source.read_bytes() if isinstance(source, Path) else source.read()
            self.on_read(source)
            transcript = build_transcript(content.decode(errors="replace"), request)
            if b"BROKEN" in content:
                error = AudioError("decoding failed")
                error.partial = transcript
                yield error
            else:
                yield transcript


def build_transcript(text, request):
    tokens = text.split()
    start, end = int(request.get("start") or 0), int(request.get("end") or len(tokens))
    ending = "!" if request.get("initial_prompt") else "."
    words = [Word(f" {token}{ending}", n, n + 1, 0.9) for n, token in enumerate(tokens)][start:end]
    segments = [Segment(word.start, word.end, word.word, "en", [word]) for word in words]
    settings = {key: request.get(key) for key in ("start", "end", "initial_prompt", "language")}
    return Transcript(segments, duration=float(end), settings=settings)


def install_fake_transcriber(monkeypatch):
    """Make every run use one `FakeTranscriber` in this process, and return it."""
    transcriber = FakeTranscriber()

    def run_tasks_inline(config, queue):
        for task in list(queue.unfinished.values()):
            yield from BatchWorker(config).run_tasks([task])

    monkeypatch.setattr(BatchWorker, "transcriber", transcriber)
    monkeypatch.setattr(runner, "select_executor", lambda *_: run_tasks_inline)
    return transcriber
