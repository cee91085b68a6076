"""The public entry point: a loaded model, and the methods that transcribe with it.

The path of a recording: `transcribe` -> `follow` -> `BatchEngine` (pipeline/engine.py) ->
`RequestPipeline` -> `RecordingPipeline` -> a `WindowPolicy`, whose jobs call the `Recognizer`
and the `Verifier` -> `TranscriptAssembler`.
"""

import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Literal, Unpack, overload

from earwitness.asr.options import PROJECTING_GUARDS, TranscribeKwargs, parse_guard
from earwitness.audio.reader import AudioSource
from earwitness.errors import AudioError, OptionError
from earwitness.models.names import DEFAULT_MODEL, get_display_name
from earwitness.models.registry import Model, ProjectionSettings, create_factory, load_model
from earwitness.pipeline.engine import BatchEngine, EngineConfig
from earwitness.pipeline.events import Event, Resumed
from earwitness.pipeline.windowing.policy import PolicyFactory
from earwitness.pipeline.windowing.sequential import SequentialWindowing
from earwitness.pipeline.windowing.vad import VadWindowing
from earwitness.transcript import Progress, Segment, Transcript
from earwitness.vad.classifiers import DEFAULT_WEIGHTS_PATH, VadWeights
from earwitness.vad.detector import VoiceActivityDetector
from earwitness.vad.whisper_scorer import VAD_MODEL, WhisperSpeechScorer


class Transcriber:
    """Transcribes recordings with one loaded model. Threads can share it.

    Args:
        model: A Whisper size, a Hugging Face id or a directory. It is converted on first use.
        threads: The number of CPU threads; by default one for each usable core.
        device: "cpu", "cuda" (the `gpu` extra), or "auto" for CUDA if it passes a start-up check.
        guard: The hallucination mitigation: "auto" (VAD and verification), "off" (plain greedy
            Whisper), or published methods joined by commas: "gated" or "always" (projection),
            "repair", "sentences".
        calibration: A file from `earwitness calibrate` that replaces the packaged one: VAD weights
            for "auto", or a projection for "gated" and "always".
        projection: Overrides for the projection's calibrated settings.
        draft: The draft model for speculative decoding, "off", or "auto" for tiny wherever that is
            faster. It does not change the result.
        exact: Compute in float32 on the full 30 s window, the reference for all optimizations.

    Raises:
        OptionError: If an argument is invalid.
        ModelError: If a model or the calibration cannot be loaded.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Model = DEFAULT_MODEL,
        *,
        threads: int | None = None,
        device: str = "auto",
        guard: str = "auto",
        calibration: str | os.PathLike[str] | None = None,
        projection: ProjectionSettings | None = None,
        draft: str = "auto",
        exact: bool = False,
    ) -> None:
        guards = parse_guard(guard, bool(projection))
        if calibration and not guards & {"auto", *PROJECTING_GUARDS}:
            raise OptionError(f"the guard {guard} takes no calibration; use auto, gated or always")
        weights = VadWeights.load(calibration or DEFAULT_WEIGHTS_PATH) if "auto" in guards else None
        if not isinstance(model, Model):
            model = load_model(model, threads, exact, device)
        create_policy: PolicyFactory = partial(SequentialWindowing, guards)
        if weights:
            scorer = WhisperSpeechScorer(model.load_auxiliary_model(VAD_MODEL).backend, weights)
            create_policy = partial(VadWindowing, VoiceActivityDetector(scorer))
        factory, family_settings = create_factory(
            model, draft, guards, calibration, projection or {}
        )
        settings = {
            "model": get_display_name(model.name),
            "guard": guard,
            "calibration": calibration and os.path.basename(calibration),
            "exact": model.runtime.exact,
            **family_settings,
        }
        self._config = EngineConfig(
            factory, model.capabilities, model.fingerprint, create_policy, settings
        )
        # An engine is reused, since touching new caches would dominate the time of a short clip.
        self._idle_engines: deque[BatchEngine] = deque(maxlen=1)

    def transcribe(
        self,
        source: AudioSource | Resumed,
        *,
        language: str | Sequence[str] | None = None,
        task: str = "transcribe",
        initial_prompt: str | None = None,
        hotwords: str | Sequence[str] | None = None,
        track: int | str | None = None,
        start: float | None = None,
        end: float | None = None,
        channels: str = "mix",
        speakers: str | Sequence[str] | None = None,
        max_duration: float | None = None,
    ) -> Transcript:
        """Transcribe one recording.

        Args:
            source: A path, a binary file, bytes, an array of 16 kHz floats, or a `Resumed`.
            language: A code or English name, or several candidates. By default, any language.
            task: "transcribe", or "translate" into English.
            initial_prompt: Text in the expected style, which conditions every window.
            hotwords: Names and terms to spell as given.
            track: An audio track, counted from 1 or by language. By default, a player's choice.
            start: The start of a range in seconds. Times stay relative to the whole recording.
            end: The end of the range in seconds.
            channels: "mix", or "split" for one speaker on each channel.
            speakers: A name for each split channel.
            max_duration: The longest recording or range to accept, in seconds.

        Returns:
            The text with word times, what was left out, and what to review.

        Raises:
            OptionError: If an option is invalid, or the model does not support it.
            AudioError: If `source` cannot be decoded. Its `partial` holds any earlier text.
            TooLongError: If the audio exceeds `max_duration`.
        """
        (transcript,) = self.transcribe_many(
            [source],
            language=language,
            task=task,
            initial_prompt=initial_prompt,
            hotwords=hotwords,
            track=track,
            start=start,
            end=end,
            channels=channels,
            speakers=speakers,
            max_duration=max_duration,
        )
        return transcript

    @overload
    def transcribe_many(
        self,
        sources: Iterable[AudioSource | Resumed],
        *,
        return_errors: Literal[False] = False,
        **options: Unpack[TranscribeKwargs],
    ) -> Iterator[Transcript]: ...

    @overload
    def transcribe_many(
        self,
        sources: Iterable[AudioSource | Resumed],
        *,
        return_errors: bool,
        **options: Unpack[TranscribeKwargs],
    ) -> Iterator[Transcript | AudioError]: ...

    def transcribe_many(
        self,
        sources: Iterable[AudioSource | Resumed],
        *,
        return_errors: bool = False,
        **options: Unpack[TranscribeKwargs],
    ) -> Iterator[Transcript | AudioError]:
        """Transcribe several recordings in shared batches.

        Args:
            sources: The recordings. The iterable is advanced lazily on reader threads, so
                it must not be bound to the calling thread, as a sqlite3 cursor is.
            return_errors: Yield a source's `AudioError` instead of raising it.
            **options: As for `transcribe`.

        Yields:
            The result of each source, in order.

        Raises:
            OptionError: If an option is invalid.
            AudioError: When a source that cannot be decoded is next, unless `return_errors`.
        """
        with closing(self.follow(sources, watching=False, **options)) as events:
            for event in events:
                if isinstance(event, AudioError) and not return_errors:
                    raise event
                if not isinstance(event, Progress):
                    yield event

    def stream(
        self, source: AudioSource | Resumed, **options: Unpack[TranscribeKwargs]
    ) -> Iterator[Segment]:
        """Transcribe one recording incrementally.

        Args:
            source: The recording.
            **options: As for `transcribe`.

        Yields:
            Each segment as soon as it is final. `follow` also yields what was left out.

        Raises:
            OptionError: If an option is invalid.
            AudioError: If `source` cannot be decoded, after the segments before the failure.
        """
        with closing(self.follow([source], **options)) as events:
            for event in events:
                if isinstance(event, AudioError):
                    raise event
                if isinstance(event, Progress):
                    yield from event.passage.segments

    def follow(
        self,
        sources: Iterable[AudioSource | Resumed],
        *,
        watching: bool = True,
        **options: Unpack[TranscribeKwargs],
    ) -> Generator[Event]:
        """Transcribe several recordings, and report their progress.

        Args:
            sources: The recordings. The iterable is advanced lazily on reader threads, so
                it must not be bound to the calling thread, as a sqlite3 cursor is.
            watching: Favor the latency of the first text. If false, the whole run ends sooner.
            **options: As for `transcribe`.

        Yields:
            For each source in order: any `Progress` events, then its `Transcript` or `AudioError`.

        Raises:
            OptionError: If an option is invalid.
        """
        try:
            engine = self._idle_engines.pop()
        except IndexError:
            engine = self.create_engine()
        request = engine.add_request(sources, options, low_latency=watching)
        try:
            while not request.is_finished:
                if not engine.run_step():
                    engine.wait_for_input()
                yield from request.collect_events()
        finally:
            request.close()
            request.join_readers()  # the caller may seek in its file, or close it
        self._idle_engines.append(engine)

    def create_engine(self, reserved_slot_count: int = 0) -> BatchEngine:
        """Create an engine for concurrent requests, as the server does. It is not a stable API."""
        return BatchEngine(self._config, reserved_slot_count)
