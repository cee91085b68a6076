"""Conversion between text and text tokens."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import tokenizers

_REPLACEMENT_CHARACTER = "\N{REPLACEMENT CHARACTER}"


class Tokenizer:
    """Whisper's byte-level BPE tokenizer. Its file is parsed on first use."""

    def __init__(self, path: Path) -> None:
        self._json = np.memmap(path, mode="r")  # mapped now: its cache entry may be removed later

    def encode(self, text: str) -> list[int]:
        """Return text tokens only: `<|endoftext|>` in `text` is encoded as ordinary characters."""
        pieces = self._bpe.pre_tokenizer.pre_tokenize_str(text.encode(errors="replace").decode())
        return [token.id for piece, _ in pieces for token in self._bpe.model.tokenize(piece)]

    def decode(self, tokens: Sequence[int]) -> str:
        """Return the text of text tokens, without any incomplete UTF-8 sequences."""
        return str(self._bpe.decode(tokens)).replace(_REPLACEMENT_CHARACTER, "")

    def split_on_unicode(self, tokens: Sequence[int]) -> list[tuple[str, int]]:
        """Split text tokens into the shortest runs of whole characters: (text, token count)."""
        pieces, start = [], 0
        for end in range(1, len(tokens) + 1):
            text = self._bpe.decode(tokens[start:end])
            if end == len(tokens) or not text.endswith(_REPLACEMENT_CHARACTER):
                pieces.append((text.replace(_REPLACEMENT_CHARACTER, ""), end - start))
                start = end
        return pieces

    @cached_property
    def _bpe(self) -> tokenizers.Tokenizer:
        return tokenizers.Tokenizer.from_buffer(self._json.tobytes())
