"""Transcribe and render batches of tasks with one model. A worker writes no files."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property

from earwitness.asr.options import validate_options
from earwitness.audio.reader import AudioSource
from earwitness.batch.config import BatchConfig
from earwitness.batch.digests import FileStat, compute_file_digest, read_file_stat
from earwitness.batch.inputs import InputFile, get_audio_source
from earwitness.batch.tasks import FileResult, FileTask, WorkerMessage
from earwitness.errors import AudioError
from earwitness.models.registry import get_capabilities
from earwitness.pipeline.events import Resumed
from earwitness.transcriber import Transcriber
from earwitness.transcript import Passage, Progress, Transcript


class BatchWorker:
    """Owns one `Transcriber`."""

    def __init__(self, config: BatchConfig) -> None:
        self._config = config

    @cached_property
    def transcriber(self) -> Transcriber:
        """The model, loaded on first use."""
        config = self._config
        capabilities = get_capabilities(config.model)
        for language in {None, *config.manifest_languages}:  # before the weights are downloaded
            validate_options(capabilities, config.get_request(language))
        return Transcriber(config.model, **config.model_options)

    def load_model(self) -> None:
        """Load the model now, so that an error is not attributed to a recording."""
        _ = self.transcriber

    def run_tasks(self, batch: Sequence[FileTask]) -> Iterator[WorkerMessage]:
        """Yield each task's progress and then its result. The tasks must have one language."""
        request = self._config.get_request(batch[0].input.language)
        # A list, since `follow` iterates on a reader thread while the run changes the tasks.
        sources = [_get_source(task) for task in batch]
        events = self.transcriber.follow(sources, watching=self._config.low_latency, **request)
        with closing(events):
            for task in batch:
                is_resuming = bool(task.parts)
                for part_index, event in enumerate(events, len(task.parts)):
                    if not isinstance(event, Progress):
                        yield WorkerMessage(
                            task.index, self._build_result(task, event, is_resuming)
                        )
                        break
                    is_resuming &= event.bookmark is None
                    yield WorkerMessage(task.index, event, part_index)
            next(events, None)  # an exhausted call passes its buffers on to the next one

    def _build_result(
        self, task: FileTask, event: Transcript | AudioError, is_resuming: bool
    ) -> FileResult:
        input, output = task.input, self._config.output
        transcript, error = (
            (event.partial, str(event)) if isinstance(event, AudioError) else (event, None)
        )
        is_resume_failure = is_resuming and error is not None
        if transcript is None or not output.formats or is_resume_failure:
            return FileResult(transcript, error, is_resume_failure=is_resume_failure)
        digest = compute_file_digest(input.path) if input.stat and not error else None
        stat = _read_current_stat(input)  # after the digest, so that it shows any earlier change
        if not error and _is_modified(input.stat, stat):
            error = (
                f"{input.path} changed during its transcription, which may be incomplete; "
                "run the command again when nothing is writing to the file"
            )
        contents = output.render_files(task.name, transcript, input.path if input.stat else None)
        # The digest is valid only for the file that the run found, not for one that has grown.
        return FileResult(transcript, error, contents, digest if stat == input.stat else None)


def _get_source(task: FileTask) -> AudioSource | Resumed:
    source = get_audio_source(task.input.path)
    if not task.parts or (bookmark := task.parts[-1].bookmark) is None:
        return source
    passage = Passage()
    for part in task.parts:
        passage.extend(part.passage)
    return Resumed(source, bookmark, passage)


def _is_modified(old: FileStat | None, new: FileStat | None) -> bool:
    """Return whether the size or modification time differs, if both are known."""
    return bool(old and new and (old.size, old.mtime_ns) != (new.size, new.mtime_ns))


def _read_current_stat(input: InputFile) -> FileStat | None:
    with suppress(OSError):  # moved or deleted after it was opened
        return read_file_stat(input.path)
    return None
