"""A checkpoint's dimensions and special tokens. The field names are keys in the model cache."""

import json
from dataclasses import dataclass
from pathlib import Path

from earwitness.asr.options import Capabilities
from earwitness.audio.units import FRAME_RATE

WINDOW_SECONDS = 30
WINDOW_FRAMES = WINDOW_SECONDS * FRAME_RATE
HEAD_WIDTH = 64  # the same in every Whisper model

type Head = tuple[int, int]  # the indices of a decoder block and of an attention head in it


@dataclass(frozen=True)
class SpecialTokens:
    """Token ids. Text tokens are below `end_of_text`, and timestamps start at `first_timestamp`."""

    end_of_text: int
    start_of_transcript: int
    translate: int
    transcribe: int
    start_of_previous: int
    no_timestamps: int
    languages: dict[str, int]  # empty for an English-only model
    suppressed: list[int]
    suppressed_at_start: list[int]

    @property
    def no_speech(self) -> int:
        """The token whose probability after `start_of_transcript` indicates a silent window."""
        return self.no_timestamps - 1

    @property
    def first_timestamp(self) -> int:
        """The timestamp of a window's first frame."""
        return self.no_timestamps + 1

    @property
    def vocabulary_size(self) -> int:
        """The token count. The last tokens are timestamps for each frame and the window's end."""
        return self.first_timestamp + WINDOW_FRAMES + 1


@dataclass(frozen=True)
class ModelConfig:
    """The architecture of a checkpoint."""

    mel_bins: int
    width: int
    encoder_block_count: int
    decoder_block_count: int
    context_length: int  # the maximum number of tokens in a decoder sequence
    tokens: SpecialTokens

    @property
    def head_count(self) -> int:
        """The number of attention heads in each layer."""
        return self.width // HEAD_WIDTH

    @property
    def capabilities(self) -> Capabilities:
        """What the checkpoint supports. Turbo's short decoder was trained without translation."""
        languages = tuple(self.tokens.languages)
        can_translate = bool(languages) and self.decoder_block_count >= self.encoder_block_count
        return Capabilities(languages or ("en",), WINDOW_SECONDS, can_translate)

    @classmethod
    def load(cls, path: Path) -> ModelConfig:
        """Read the fields from a JSON file."""
        fields = json.loads(path.read_bytes())
        return cls(**fields | {"tokens": SpecialTokens(**fields["tokens"])})
