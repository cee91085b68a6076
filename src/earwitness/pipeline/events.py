"""What goes into the pipeline, and what comes out."""

from dataclasses import dataclass

from earwitness.audio.reader import AudioSource
from earwitness.errors import AudioError
from earwitness.transcript import Bookmark, Passage, Progress, Transcript

type Event = Progress | Transcript | AudioError


@dataclass(frozen=True)
class Resumed:
    """A source whose transcription continues from a `Progress.bookmark`.

    The transcript equals that of an uninterrupted run. With other audio, another model or other
    options than the bookmark's, the result is an `AudioError`.

    Attributes:
        source: The same audio again.
        bookmark: From a `Progress` of the interrupted run.
        passage: The passages of all `Progress` events, up to and including that one.
    """

    source: AudioSource
    bookmark: Bookmark
    passage: Passage
