"""Turn training clips into the gate's labeled inputs.

Each clip is encoded once, as an `Example`. It then goes through the backbone with several of the
prompts that users give.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from earwitness.asr.recognizer import EncodedWindow
from earwitness.audio.units import SAMPLE_RATE, count_frames
from earwitness.evaluation.decoder_probe import DecoderProbe
from earwitness.models.whisper.config import ModelConfig, SpecialTokens
from earwitness.models.whisper.encoder_layout import EncoderLayout
from earwitness.models.whisper.features import compute_log_mel
from earwitness.models.whisper.logit_processors import TokenConstraints
from earwitness.models.whisper.prompt import build_prompt
from earwitness.models.whisper.repetition import find_token_loop
from earwitness.models.whisper.search.greedy import SearchConfig
from earwitness.scheduling.tasks import run_blocking
from earwitness.training.no_speech_gate.backbone import FrozenBackbone
from earwitness.training.no_speech_gate.gate import Label
from earwitness.training.no_speech_gate.sampler import TrainingClip

MAX_TOKEN_COUNT = 96
# earwitness and faster-whisper pad the features with zeros; transformers pads with silence.
SILENCE_PADDING_PROBABILITY = 0.25
PROMPT_BATCH_SIZE = 17
TRANSCRIPT_BATCH_SIZE = 3
MAX_CONTEXT_TOKEN_COUNT = 6

type LabeledSequence = list[tuple[int, int, Label]]  # each token, its position and its label


@dataclass(frozen=True)
class Example:
    """An encoded training clip."""

    encoder_states: torch.Tensor  # with subsampled padding
    frame_count: int
    is_speech: bool
    language: str | None  # as the base model detects it
    prompt: Sequence[int] = ()
    transcript: Sequence[int] = ()  # the tokens that the base model generates after `prompt`


def _sample_prompt(
    special: SpecialTokens, language: str | None, timestamps: bool, rng: np.random.Generator
) -> list[int]:
    """Return a prompt, usually for `language`: a user can also force any language, or translate."""
    if special.languages and (language is None or rng.random() < 0.3):
        random_language = str(rng.choice(list(special.languages)))
        language = "en" if rng.random() < 0.4 else random_language
    translate = bool(special.languages) and rng.random() < 0.08
    return build_prompt(special, language or "en", translate, timestamps)


def encode_example(
    clip: TrainingClip, probe: DecoderProbe, backbone: FrozenBackbone, rng: np.random.Generator
) -> Example:
    """Encode `clip` with either kind of padding, and transcribe any `speech_to_transcribe`."""
    frame_count, speech, encoded = count_frames(len(clip.samples)), clip.speech_to_transcribe, None
    if rng.random() < SILENCE_PADDING_PROBABILITY:
        padded = np.pad(clip.samples, (0, SAMPLE_RATE // 5))
        features = compute_log_mel(padded, probe.model.backend.config.mel_bins)
        states = backbone.encode_with_silence_padding(features, frame_count)
    else:
        encoded = probe.encode_window(clip.samples)
        states = torch.as_tensor(encoded.encoder_output.states)
    states = states.to("cpu", torch.float16)
    if speech is not None and (encoded is None or len(speech) < len(clip.samples)):
        encoded = probe.encode_window(speech)
    language = probe.detect_language(encoded) if encoded else None
    tokens = _transcribe(probe, encoded, language, rng) if encoded and speech is not None else ()
    return Example(states, frame_count, clip.is_speech, language, *tokens)


def _transcribe(
    probe: DecoderProbe, encoded: EncodedWindow, language: str | None, rng: np.random.Generator
) -> tuple[list[int], list[int]]:
    """Return a random prompt, and the tokens that follow it up to any repetition loop."""
    special, timestamps = probe.model.backend.config.tokens, rng.random() < 0.65
    config = SearchConfig(
        special,
        _sample_prompt(special, language, timestamps, rng),
        MAX_TOKEN_COUNT,
        TokenConstraints(timestamps),
        detect_loop=find_token_loop,
        max_repair_count=0,
        stop_at_unrepaired_loop=True,
    )
    with probe.runner.open_sequence(encoded.encoder_output) as sequence_id:
        decoded = run_blocking(probe.runner.generate(sequence_id, config), probe.runner)
    return config.prompt, decoded.tokens


class SequenceBuilder:
    """Turns one shard of examples into the gate's training data."""

    def __init__(
        self, examples: Sequence[Example], config: ModelConfig, rng: np.random.Generator
    ) -> None:
        self._examples = sorted(examples, key=lambda example: example.frame_count)
        self._special, self._rng = config.tokens, rng
        self._max_context_length = config.context_length // 2
        self._text_tokens = [
            token
            for example in examples
            for token in example.transcript
            if token < config.tokens.end_of_text
        ] or [0]

    def compute_shard(self, backbone: FrozenBackbone) -> dict[str, torch.Tensor]:
        """Return the arguments `states`, `labels` and `frame_counts` of `train_gate`."""
        parts = []
        for examples, sequences in self._generate_batches():
            lengths = [example.frame_count for example in examples]
            biases = [torch.tensor(EncoderLayout.with_padding(length).bias) for length in lengths]
            table = pad_sequence([torch.tensor(sequence) for sequence in sequences], True)
            tokens, positions, labels = table.unbind(2)
            states = backbone.compute_gate_inputs(
                tokens,
                positions,
                pad_sequence([example.encoder_states for example in examples], True),
                pad_sequence(biases, True, -torch.inf),
            )
            frame_counts = torch.tensor(lengths)[:, None].expand_as(labels)
            parts.append([tensor[labels != 0] for tensor in (states.half(), labels, frame_counts)])
        states, labels, frame_counts = map(torch.cat, zip(*parts, strict=True))
        return {"states": states, "labels": labels, "frame_counts": frame_counts}

    def _generate_batches(self) -> Iterator[tuple[Sequence[Example], list[LabeledSequence]]]:
        """Yield each example with a plain prompt, with an extended one, and with any transcript."""
        for batch in batched(self._examples, PROMPT_BATCH_SIZE, strict=False):
            yield batch, [self._build_prompt(example) for example in batch]
            extend = self._prepend_context if self._rng.random() < 0.5 else self._append_text
            yield batch, [extend(self._build_prompt(example)) for example in batch]
        transcribed = (example for example in self._examples if example.transcript)
        for batch in batched(transcribed, TRANSCRIPT_BATCH_SIZE, strict=False):
            yield batch, [self._build_transcript(example) for example in batch]

    def _build_prompt(self, example: Example) -> LabeledSequence:
        special, rng = self._special, self._rng
        timestamps = rng.random() < 0.6
        tokens = _sample_prompt(special, example.language, timestamps, rng)
        if timestamps:  # every runtime forces a timestamp first, so end-of-text can only follow it
            tokens.append(special.first_timestamp + int(rng.integers(51) * (rng.random() < 0.25)))
        label = Label.SPEECH if example.is_speech else Label.NON_SPEECH
        return _label_tokens(tokens, len(tokens) - 1, label)

    def _build_transcript(self, example: Example) -> LabeledSequence:
        start_index = len(example.prompt) - (example.prompt[-1] == self._special.no_timestamps)
        return _label_tokens([*example.prompt, *example.transcript[:-1]], start_index, Label.SPEECH)

    def _prepend_context(self, sequence: LabeledSequence) -> LabeledSequence:
        """Prepend a few tokens. A gap in positions simulates a context of up to 224 tokens."""
        rng = self._rng
        count = int(rng.integers(1, MAX_CONTEXT_TOKEN_COUNT + 1))
        context = np.take(
            self._text_tokens, rng.integers(len(self._text_tokens)) + np.arange(count), mode="wrap"
        ).tolist()
        start = 1 + int(rng.integers(self._max_context_length - count) * (rng.random() < 0.6))
        return [
            (self._special.start_of_previous, 0, Label.CONTINUATION),
            *((token, index, Label.CONTINUATION) for index, token in enumerate(context, start)),
            *((token, start + count + index, label) for token, index, label in sequence),
        ]

    def _append_text(self, sequence: LabeledSequence) -> LabeledSequence:
        """Append tokens of any script and a next segment, none of which may fire the gate."""
        rng, last_token = self._rng, sequence[-1][0]
        tokens = [int(rng.choice(self._text_tokens)), int(rng.integers(self._special.end_of_text))]
        rng.shuffle(tokens)
        if last_token >= self._special.first_timestamp:
            tokens += [last_token + int(np.exp(rng.uniform(2.5, 7.2)))] * 2
        return sequence + [
            (token, index, Label.CONTINUATION) for index, token in enumerate(tokens, len(sequence))
        ]


def _label_tokens(tokens: Sequence[int], label_index: int, label: Label) -> LabeledSequence:
    """Assign `label` to the token at `label_index`, and `CONTINUATION` to all others."""
    return [
        (token, index, label if index == label_index else Label.CONTINUATION)
        for index, token in enumerate(tokens)
    ]
