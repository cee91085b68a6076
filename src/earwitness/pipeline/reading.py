"""All of the pipeline's I/O: take the next source, open it and decode it, on a reader thread."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

from earwitness.arrays import Float32Array
from earwitness.asr.options import TranscribeOptions
from earwitness.audio.byte_source import get_source_name
from earwitness.audio.digest import compute_source_digest
from earwitness.audio.echo.canceller import EchoCanceller
from earwitness.audio.reader import AudioReader, AudioSource
from earwitness.audio.units import FRAME_RATE
from earwitness.errors import AudioError
from earwitness.pipeline.channel_merge import ChannelMerger
from earwitness.pipeline.events import Resumed
from earwitness.pipeline.resume_state import ChannelState, ResumeState
from earwitness.transcript import Passage


@dataclass(frozen=True)
class OpenRecording:
    """A recording that is being read.

    Attributes:
        reader: Its metadata. Only the reader thread reads its blocks.
        merger: Present if its channels are split.
        state: Where transcription starts.
        passage: The text before `state`.
    """

    reader: AudioReader
    merger: ChannelMerger | None
    state: ResumeState
    passage: Passage


type ReaderMessage = OpenRecording | AudioError | Float32Array


def read_next_source(
    sources: Iterator[AudioSource | Resumed], options: TranscribeOptions, request_digest: str
) -> Generator[ReaderMessage]:
    """Yield an `OpenRecording` and then its blocks; or the `AudioError` of opening it.

    Yields nothing if `sources` is exhausted. An error after opening is raised.
    """
    for source in islice(sources, 1):
        try:
            recording = _open_recording(source, options, request_digest)
        except AudioError as error:
            yield error
            return
        with closing(recording.reader), closing(recording.reader.read_blocks()) as blocks:
            yield recording
            merger = recording.merger
            yield from merger.echo_canceller.cancel_blocks(blocks) if merger else blocks


def _open_recording(
    source: AudioSource | Resumed, options: TranscribeOptions, request_digest: str
) -> OpenRecording:
    state, passage = None, Passage()
    if isinstance(source, Resumed):
        if state := ResumeState.from_bookmark(source.bookmark):
            passage.extend(source.passage)
        source = source.source
    digests = {"audio": compute_source_digest(source), "request": request_digest}
    for key, subject in (("audio", "recording"), ("request", "model or request")):
        if state and digests[key] and state.digests.get(key) not in {None, digests[key]}:
            raise AudioError(
                f"{get_source_name(source)}: the bookmark is for another {subject}; "
                "transcribe without the bookmark"
            )
    reader = AudioReader(source, options.selection)
    merger = _create_merger(reader, options.speakers) if options.selection.split else None
    channel_count = reader.channel_count if merger else 1
    channels = [
        ChannelState(None, 0, reader.start_frame / FRAME_RATE) for _ in range(channel_count)
    ]
    if state:
        channels[: len(state.channels)] = state.channels[:channel_count]
    pending_segments = state.pending_segments if state else []
    return OpenRecording(reader, merger, ResumeState(digests, channels, pending_segments), passage)


def _create_merger(reader: AudioReader, speakers: tuple[str, ...]) -> ChannelMerger:
    if speakers and len(speakers) != reader.channel_count:
        reader.close()
        raise AudioError(
            f"{reader.name} has {reader.channel_count} channels; "
            f"name as many different speakers, not {len(speakers)}"
        )
    speakers = speakers or tuple(f"Speaker {index + 1}" for index in range(reader.channel_count))
    return ChannelMerger(speakers, EchoCanceller(reader.start_frame))
