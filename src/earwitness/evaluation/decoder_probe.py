"""Run Whisper on one window outside the pipeline, with or without a projection."""

from collections.abc import Sequence
from dataclasses import dataclass

from earwitness.arrays import Float32Array
from earwitness.asr.options import validate_options
from earwitness.asr.recognizer import DecodingOptions, EncodedWindow
from earwitness.asr.window import SpeechWindow
from earwitness.audio.units import FRAME_SAMPLES
from earwitness.manifest import Clip
from earwitness.models.whisper.backend import DecoderInput, LowRankUpdate
from earwitness.models.whisper.config import WINDOW_FRAMES
from earwitness.models.whisper.loading import WhisperModel
from earwitness.models.whisper.recognizer import WhisperRecognizer
from earwitness.models.whisper.runner import DecoderRunner
from earwitness.models.whisper.search.greedy import NoSpeechFilter, compute_no_speech_probability
from earwitness.scheduling.tasks import run_blocking

WINDOW_SAMPLES = WINDOW_FRAMES * FRAME_SAMPLES


@dataclass(frozen=True)
class SotOutput:
    """The decoder's output at the start-of-transcript (SOT) token."""

    no_speech_prob: float
    hidden_states: Float32Array  # (blocks, width)


class DecoderProbe:
    """Blocking access to a model's encoder and decoder, for one window at a time."""

    def __init__(self, model: WhisperModel) -> None:
        self.model, self.runner = model, DecoderRunner(model, capacity=1)
        self._options = validate_options(model.capabilities, {})
        self._recognizer = WhisperRecognizer(self.runner, self._options)

    def encode_window(self, samples: Float32Array) -> EncodedWindow:
        """Encode the first 30 s of `samples`."""
        window = SpeechWindow.from_samples(samples[:WINDOW_SAMPLES].copy())
        return run_blocking(self._recognizer.encode([window]), self.runner)[0]

    def probe_sot(
        self, encoded: EncodedWindow, update_sets: Sequence[tuple[LowRankUpdate, ...]]
    ) -> list[SotOutput]:
        """Run the decoder on the SOT token, once with each of `update_sets`."""
        batch, special, outputs = self.runner.batch, self.model.backend.config.tokens, []
        with self.runner.open_sequence(encoded.encoder_output) as sequence_id:
            for updates in update_sets:
                batch.truncate_sequence(sequence_id, 0)
                (output,) = batch.step(
                    [DecoderInput(sequence_id, [special.start_of_transcript], 1, updates, True)]
                )
                probability = compute_no_speech_probability(output.logits[0], special)
                outputs.append(SotOutput(probability, output.hidden_states[0]))
        return outputs

    def detect_language(self, encoded: EncodedWindow) -> str:
        """Return the code of the most probable language."""
        scores = run_blocking(self._recognizer.detect_language(encoded), self.runner)
        return max(scores, key=scores.__getitem__)

    def decode_text(
        self, encoded: EncodedWindow, language: str | None, no_speech_filter: NoSpeechFilter | None
    ) -> str:
        """Return the greedy transcript in `language`, which is detected if it is None."""
        recognizer = WhisperRecognizer(self.runner, self._options, no_speech_filter)
        options = DecodingOptions(language or self.detect_language(encoded))
        return run_blocking(recognizer.decode(encoded, options), self.runner).text


def get_supported_language(model: WhisperModel, clip: Clip) -> str | None:
    """Return the clip's language if `model` has a token for it, or else None for detection."""
    return clip.language if clip.language in model.backend.config.tokens.languages else None
