"""The protocols that a model family implements: windows of audio in, timed words out.

The pipeline, the VAD's segmenter and verification depend only on this module, not on any family.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from earwitness.asr.options import Capabilities, TranscribeOptions
from earwitness.asr.window import SpeechWindow
from earwitness.transcript import Passage, Word

type LanguageScores = dict[str, float]  # log-probability by language code


@dataclass
class EncodedWindow:
    """A window, the arguments that it was encoded with, and the family's own encoder output."""

    window: SpeechWindow
    encoder_output: Any
    is_lossy: bool = False
    expected_language: str | None = None


@dataclass(frozen=True)
class DecodingOptions:
    """How to decode one window. The defaults give the model's unmodified greedy output.

    Attributes:
        language: The spoken language.
        loop_repair: "tokens" rolls back loops of up to five token ids, as published. "text" rolls
            back loops of any length, and stops decoding at a loop after `max_repair_count`.
        max_repair_count: The maximum number of rollbacks.
        timestamps: Whether the model splits the text into segments.
        use_prompt: Whether the request's initial prompt and hotwords apply.
        is_complete: The window ends in a pause, so all of its speech must be decoded now.
        stabilize_script: Keep a language with several scripts to its default script.
        capitalize: Start with a capital letter, which makes the model punctuate.
    """

    language: str
    loop_repair: Literal["tokens", "text"] | None = None
    max_repair_count: int = 3
    timestamps: bool = True
    use_prompt: bool = True
    is_complete: bool = False
    stabilize_script: bool = False
    capitalize: bool = False


@dataclass(frozen=True)
class Hypothesis(Passage):
    """The result of one decoding pass.

    Attributes:
        left_out: The copies that loop repair removed, at the time of the copy that it kept; or the
            whole window, if the model rejected it.
        prompt: The text that the model was conditioned on.
        reached_token_limit: Whether decoding stopped before the model ended the text.
        decoded_frame_count: If the model stopped early, the frame at which it expects to continue.
        is_last_segment_open: Whether the model left the last segment unfinished.
    """

    prompt: str = ""
    reached_token_limit: bool = False
    decoded_frame_count: int | None = None
    is_last_segment_open: bool = False


class Recognizer(Protocol):
    """A model bound to one request's languages, task, prompt and hotwords.

    The coroutines run as scheduler tasks, and occupy at most one of the runner's slots at a time.
    A result does not depend on what else the runner is working on.
    """

    @property
    def capabilities(self) -> Capabilities:
        """What the model supports."""

    @property
    def notes(self) -> list[str]:
        """Messages on the device, or on unused parts of the request, for `Transcript.notes`."""

    async def encode(
        self, windows: Sequence[SpeechWindow], is_lossy: bool = False, language: str | None = None
    ) -> list[EncodedWindow]:
        """Run the encoder.

        Args:
            windows: Each at most `capabilities.max_window_seconds` long.
            is_lossy: Allow the shortcuts that trade a measured amount of accuracy for speed.
            language: The expected language, which selects the shortcuts. Any language can be
                decoded from the result.
        """

    async def detect_language(
        self, encoded: EncodedWindow, frames: slice | None = None
    ) -> LanguageScores:
        """Score the request's candidate languages on a window, or on `frames` of it."""

    async def decode(self, encoded: EncodedWindow, options: DecodingOptions) -> Hypothesis:
        """Transcribe a window into segments with timed words."""

    async def align(
        self, encoded: EncodedWindow, words: Sequence[str], language: str
    ) -> list[Word]:
        """Return the times and probabilities of `words`, each given with any leading space."""

    def tokenize(self, text: str) -> list[int]:
        """Return the value of `Segment.tokens` for an edited `text`."""


class ModelRunner(Protocol):
    """Batches the operations that recognizers are waiting for. For one thread at a time."""

    @property
    def capacity(self) -> int:
        """The number of slots, which limits the concurrent tasks."""

    def step(self) -> None:
        """Advance all pending operations, and resolve the futures of those that finish."""


class RecognizerFactory[R: ModelRunner](Protocol):
    """A loaded model. Threads can share it."""

    def create_runner(self, extra_slot_count: int) -> R:
        """Allocate a runner with the model's preferred slot count plus `extra_slot_count`."""

    def create_recognizer(self, runner: R, options: TranscribeOptions) -> Recognizer:
        """Create one request's recognizer, whose operations run on `runner`."""
