"""The tokens that the decoder reads before it generates a window's text."""

from collections.abc import Sequence
from itertools import accumulate

from earwitness.asr.options import TranscribeOptions
from earwitness.models.whisper.config import SpecialTokens
from earwitness.models.whisper.tokenizer import Tokenizer

# Unprompted, Whisper changes between Simplified and Traditional characters from window to window.
_SIMPLIFIED_SAMPLE = " 这段录音，已经转写为简体汉字。"
_TRADITIONAL_SAMPLE = " 這段錄音，已經轉寫為繁體漢字。"


def build_prompt(
    special: SpecialTokens,
    language: str,
    translate: bool = False,
    timestamps: bool = True,
    context: Sequence[int] = (),
) -> list[int]:
    """Return the start-of-transcript sequence, after any `context` tokens."""
    prompt = (
        [special.start_of_previous, *context, special.start_of_transcript]
        if context
        else [special.start_of_transcript]
    )
    if special.languages:
        task = special.translate if translate else special.transcribe
        prompt += [special.languages[language], task]
    return prompt if timestamps else [*prompt, special.no_timestamps]


class PromptContext:
    """One request's hotwords and initial prompt, truncated to `max_tokens` tokens.

    Attributes:
        notes: What was truncated, for `Transcript.notes`.
    """

    def __init__(self, tokenizer: Tokenizer, options: TranscribeOptions, max_tokens: int) -> None:
        self._tokenizer, self._options = tokenizer, options
        self.notes: list[str] = []
        is_traditional = options.traditional_chinese and not options.translate
        self._traditional_tokens = tokenizer.encode(_TRADITIONAL_SAMPLE) if is_traditional else []
        self._user_tokens = self._encode_user_text(max_tokens - len(self._traditional_tokens))

    def get_tokens(self, language: str, default_to_simplified: bool) -> list[int]:
        """Return the context for a window in `language`.

        `default_to_simplified` prompts for Simplified characters if a request for Chinese has
        no script subtag, hotwords or initial prompt.
        """
        if language != "zh" or self._options.translate:
            return self._user_tokens
        tokens = self._user_tokens + self._traditional_tokens
        if tokens or not default_to_simplified:
            return tokens
        return self._tokenizer.encode(_SIMPLIFIED_SAMPLE)

    def _encode_user_text(self, max_tokens: int) -> list[int]:
        """Encode the hotwords, then the initial prompt, and add a note for each truncation."""
        encode, hotwords = self._tokenizer.encode, self._options.hotwords
        initial_prompt = self._options.initial_prompt
        prompt_tokens = encode(f" {initial_prompt}") if initial_prompt else []
        hotword_limit = max_tokens - min(len(prompt_tokens), max_tokens // 2)
        totals = accumulate(len(encode(f" {hotword},")) for hotword in hotwords)
        hotword_count = sum(total <= hotword_limit for total in totals)
        limit = f"the hotwords and the initial prompt are limited to {max_tokens} tokens"
        if hotword_count < len(hotwords):
            self.notes.append(f"{limit}, so only the first {hotword_count} hotwords are used")
        hotword_tokens = encode(f" {', '.join(hotwords[:hotword_count])}.") if hotword_count else []
        excess = max(len(hotword_tokens) + len(prompt_tokens) - max_tokens, 0)
        if excess:
            self.notes.append(f"{limit}, so the prompt's first {excess} tokens are not used")
        return hotword_tokens + prompt_tokens[excess:]
