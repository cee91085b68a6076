"""Print the transcripts in the order of the inputs, each segment as soon as it is final."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence

from earwitness.batch.tasks import FileTask
from earwitness.formats.plain_text import to_single_line
from earwitness.formats.render import format_timed_line
from earwitness.transcript import Segment, Transcript


class TranscriptPrinter:
    """Passes timed lines to `print_line`, with a header for each task if there are several."""

    def __init__(self, tasks: Sequence[FileTask], print_line: Callable[[str], None]) -> None:
        self._tasks, self._print_line = deque(tasks), print_line  # the first is being printed
        self._needs_header = self._has_headers = len(tasks) > 1
        self._loaders: dict[int, Callable[[], Transcript | None]] = {}  # of finished tasks
        self._part_count = self._segment_count = 0  # printed, of the first task

    def finish_task(self, task: FileTask, load: Callable[[], Transcript | None]) -> None:
        """Mark `task` as finished. `load` is called in its turn, as a whole archive may wait."""
        if self._tasks:
            self._loaders[task.index] = load

    def restart_task(self, task: FileTask) -> None:
        """Print `task` from its start again."""
        if self._tasks and self._tasks[0] is task:
            self._part_count = self._segment_count = 0

    def flush(self) -> None:
        """Print everything that no unfinished task precedes."""
        while self._tasks:
            task = self._tasks[0]
            load = self._loaders.pop(task.index, None)
            if self._needs_header and (task.parts or load):
                self._print_line(f"==> {to_single_line(str(task.input.path))} <==")
                self._needs_header = False
            if not load:
                for part in task.parts[self._part_count :]:
                    self._print_segments(part.passage.segments)
                    self._part_count += 1
                return
            if transcript := load():
                self._print_segments(transcript.segments[self._segment_count :])
            self._tasks.popleft()
            self._needs_header, self._part_count, self._segment_count = self._has_headers, 0, 0

    def _print_segments(self, segments: Iterable[Segment]) -> None:
        for segment in segments:
            self._print_line(format_timed_line(segment))
            self._segment_count += 1
