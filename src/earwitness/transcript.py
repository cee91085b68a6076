"""The result types and their JSON. Times are seconds from the start of the recording.

The field names and their order are also the JSON keys, which are a stored format. The golden files
in tests/data/golden pin them. A new field needs a default, so that older files still open.
"""

import json
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from earwitness.errors import FileError
from earwitness.json_reader import read_dataclass

SCHEMA_VERSION = 1
TEXT_IGNORED_NOTE = (
    'the top-level "text" of the JSON differs from its segments and was ignored; '
    'make corrections in each segment\'s "text"'
)
_PASSAGE_KEYS = ("segments", "left_out", "review")
type Bookmark = dict[str, Any]  # JSON


@dataclass(frozen=True)
class Word:
    """A word with its times. In scripts without spaces, it can be a single character.

    Attributes:
        word: The text, with its punctuation and any leading space.
        start: The start time in seconds.
        end: The end time in seconds.
        probability: The model's confidence, from 0 to 1.
    """

    word: str
    start: float
    end: float
    probability: float


@dataclass(frozen=True)
class Segment:
    """About one sentence. `seek` to `no_speech_prob` describe its window, as in openai-whisper.

    Attributes:
        start: The start time in seconds.
        end: The end time in seconds.
        text: The text, with any leading space.
        language: The code of the spoken language, also in a translation.
        words: The words of `text`.
        tokens: The token IDs of `text`.
        seek: The start of the window, in units of 10 ms.
        temperature: The sampling temperature.
        avg_logprob: The mean log probability of the window's tokens.
        compression_ratio: The zlib compression ratio of the window's text.
        no_speech_prob: The model's probability that the window contains no speech.
        speaker: The name of the channel's speaker, if channels were split.
    """

    start: float
    end: float
    text: str
    language: str
    words: list[Word] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)
    seek: int = 0
    temperature: float = 0.0
    avg_logprob: float = 0.0
    compression_ratio: float = 0.0
    no_speech_prob: float = 0.0
    speaker: str | None = None


@dataclass(frozen=True)
class LeftOut:
    """Text or audio that a guard excluded from the transcript.

    Attributes:
        start: The start time in seconds.
        end: The end time in seconds.
        text: The excluded text, or "" if the audio was never decoded.
        reason: Why it was excluded, such as "words without speech".
        speaker: The speaker of the channel that it was on, if channels were split.
        checked: Whether a person has marked it as reviewed.
    """

    start: float
    end: float
    text: str
    reason: str
    speaker: str | None = None
    checked: bool = False


@dataclass(frozen=True)
class Review:
    """A time range that a person should check.

    Attributes:
        start: The start time in seconds.
        end: The end time in seconds.
        reason: Why it was flagged, such as "unsure words".
        speaker: The speaker of the channel that it is on, if channels were split.
        checked: Whether a person has marked it as reviewed.
    """

    start: float
    end: float
    reason: str
    speaker: str | None = None
    checked: bool = False


@dataclass(frozen=True)
class Passage:
    """A part of a transcript.

    Attributes:
        segments: The transcribed text.
        left_out: What the guards excluded.
        review: The time ranges to check.
    """

    segments: list[Segment] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    review: list[Review] = field(default_factory=list)

    @property
    def text(self) -> str:
        """The concatenated text of all segments."""
        return "".join(segment.text for segment in self.segments)

    @property
    def words(self) -> list[Word]:
        """The words of all segments."""
        return [word for segment in self.segments for word in segment.words]

    def extend(self, later: Passage) -> None:
        """Append the items of the passage `later` to this passage's lists."""
        self.segments.extend(later.segments)
        self.left_out.extend(later.left_out)
        self.review.extend(later.review)

    def to_dict(self) -> dict[str, Any]:
        """Return the three lists as they appear in a transcript's JSON."""
        return {
            "segments": [
                {"id": index, **_dump_item(item), "words": list(map(_dump_word, item.words))}
                for index, item in enumerate(self.segments)
            ],
            "left_out": list(map(_dump_item, self.left_out)),
            "review": list(map(_dump_item, self.review)),
        }

    @staticmethod
    def from_dict(data: dict[str, Any]) -> Passage:
        """Build a passage from `data`, a result of `to_dict`.

        Raises:
            ValueError: If a value is missing or invalid. The message gives its path.
        """
        return read_dataclass(Passage, data, required_keys=_PASSAGE_KEYS)


@dataclass(frozen=True)
class Progress:
    """A part of a transcript that has become final.

    Attributes:
        passage: What is new since the previous `Progress`.
        seconds: The time in the recording up to which the transcript is final.
        total_seconds: The duration that the file's header declares, if any.
        bookmark: If present, JSON data with which `Resumed` continues after `passage`.
    """

    passage: Passage
    seconds: float
    total_seconds: float | None
    bookmark: Bookmark | None = None


@dataclass(frozen=True)
class Transcript(Passage):
    """The result for one recording.

    Attributes:
        segments: The transcribed text, in order of time.
        left_out: What the guards excluded.
        review: The time ranges to check.
        duration: The time in seconds at which the recording, or the selected range, ends.
        settings: The model and the options that produced the transcript.
        notes: Automatic decisions that affected the result, such as the choice of an audio track.
    """

    duration: float = 0.0
    settings: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def language(self) -> str | None:
        """The language that is spoken longest, or None if there is no speech."""
        milliseconds: Counter[str] = Counter()
        for segment in self.segments:
            milliseconds[segment.language] += round(1000 * (segment.end - segment.start))
        return max(milliseconds, key=milliseconds.__getitem__, default=None)

    @property
    def text_language(self) -> str | None:
        """The language of the text: "en" if the task is "translate", else `language`."""
        return self.get_text_language(self.language)

    def get_text_language[T](self, spoken_language: T) -> str | T:
        """Return the language in which this transcript writes speech in `spoken_language`."""
        return "en" if self.settings.get("task") == "translate" else spoken_language

    def to_json(self) -> str:
        """Return the transcript as a JSON document, which `from_json` reads without loss."""
        document = {
            "schema": SCHEMA_VERSION,
            "text": self.text,
            "language": self.language,
            "duration": self.duration,
            **self.to_dict(),
            "settings": self.settings,
            **({"notes": self.notes} if self.notes else {}),
        }
        return json.dumps(document, ensure_ascii=False)

    @classmethod
    def from_json(cls, document: str | bytes) -> Transcript:
        """Parse a transcript.

        Args:
            document: A result of `to_json`, possibly edited. Unknown keys are ignored.

        Returns:
            The transcript. Its `notes` say so if an edit of the top-level "text" was ignored.

        Raises:
            FileError: If `document` is not a valid transcript, or has a newer schema.
        """
        try:
            data = json.loads(document)
            header = read_dataclass(_Header, data)
            if header.schema > SCHEMA_VERSION:
                raise FileError(f"its schema is {header.schema}; upgrade earwitness to read it")
            if header.schema != SCHEMA_VERSION:
                raise ValueError(f"schema is {header.schema}, expected {SCHEMA_VERSION}")
            result = read_dataclass(cls, data, "", (*_PASSAGE_KEYS, "duration", "settings"))
        except (ValueError, RecursionError) as error:
            raise FileError(
                f"it is not a transcript ({error}); "
                "correct it, or name a file written by `earwitness -f json`"
            ) from error
        notes = list(map(str, result.notes))
        # After an edit of only a segment's text, the top-level text still matches the words.
        if header.text not in (None, result.text, "".join(word.word for word in result.words)):
            notes = list(dict.fromkeys([*notes, TEXT_IGNORED_NOTE]))
        return replace(result, notes=notes)


@dataclass(frozen=True)
class _Header:
    """The JSON keys that are read but are not fields of `Transcript`."""

    schema: int
    text: str | None = None


def _dump_word(word: Word) -> dict[str, Any]:
    # Not `vars`, which would permanently allocate a dictionary for each of many thousand words.
    return {
        "word": word.word,
        "start": word.start,
        "end": word.end,
        "probability": word.probability,
    }


def _dump_item(item: Segment | LeftOut | Review) -> dict[str, Any]:
    """Return the fields of `item`, without the optional ones (None or False) that are unset."""
    return {k: value for k, value in vars(item).items() if value is not None and value is not False}
