"""The command line and the model that the `DATA MEASURE...` scripts share."""

import time
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from data import Clip, load_dataset

from earwitness import Transcriber, Transcript


@dataclass(eq=False)
class Benchmark:
    """The settings of a run.

    Attributes:
        data_directory: Has one subdirectory for each dataset.
        model_name: The model under test.
        stride: Use only every `stride`-th clip or trial.
        thread_count: The CPU threads of each implementation.
        all_baselines: Compare with every baseline, and not only with the main one.
    """

    data_directory: Path
    model_name: str
    stride: int
    thread_count: int
    all_baselines: bool = False
    _transcribers: dict[frozenset, Transcriber] = field(default_factory=dict)

    def load_dataset(self, name: str, stride: int = 1) -> list[Clip]:
        """Load every `stride`-th clip of a dataset, regardless of `--every`."""
        return load_dataset(self.data_directory, name, stride)

    def load_sample(self, name: str, stride: int = 1) -> list[Clip]:
        """Load every `stride`-th clip of a dataset, further reduced by `--every`."""
        return self.load_dataset(name, stride * self.stride)

    def get_transcriber(self, **settings: object) -> Transcriber:
        """Return the CPU transcriber with `settings`, which is created on first use."""
        if (key := frozenset(settings.items())) not in self._transcribers:
            self._transcribers[key] = Transcriber(
                self.model_name, threads=self.thread_count, device="cpu", **settings
            )
        return self._transcribers[key]

    def transcribe_clips(
        self, clips: Sequence[Clip], detect_language: bool = False, **settings: object
    ) -> list[Transcript]:
        """Transcribe each clip in its labeled language, unless `detect_language`."""
        languages = [None if detect_language else clip.language for clip in clips]
        transcriber, transcripts_by_index = self.get_transcriber(**settings), {}
        for language in set(languages):
            indices = [index for index, each in enumerate(languages) if each == language]
            sources = (clips[index].samples for index in indices)
            transcripts = transcriber.transcribe_many(sources, language=language)
            transcripts_by_index |= dict(zip(indices, transcripts, strict=True))
        return [transcripts_by_index[index] for index in range(len(clips))]

    def transcribe_to_texts(self, clips: Sequence[Clip], **settings: object) -> list[str]:
        """Return only the texts of `transcribe_clips`."""
        return [transcript.text for transcript in self.transcribe_clips(clips, **settings)]


def find_measures(namespace: Mapping[str, object]) -> dict[str, Callable]:
    """Return the functions named `measure_NAME` in a script's `namespace`, by NAME."""
    return {
        name.removeprefix("measure_"): function
        for name, function in namespace.items()
        if name.startswith("measure_")
    }


def create_parser(description: str, measures: Mapping[str, Callable]) -> ArgumentParser:
    """Return a parser with the common arguments, whose help lists `measures`."""
    summaries = (f"  {name}: {each.__doc__.splitlines()[0]}" for name, each in measures.items())
    parser = ArgumentParser(
        description=description,
        epilog="\n".join(["measures:", *summaries]),
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("data_directory", type=Path, metavar="DATA", help="contains the datasets")
    parser.add_argument("measures", nargs="+", choices=measures, metavar="MEASURE")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use every Nth clip")
    parser.add_argument("--threads", type=int, default=2, metavar="N")
    return parser


def run_measures(namespace: Mapping[str, object]) -> None:
    """Run the measures that the command line selects from a script's `globals()`."""
    measures = find_measures(namespace)
    parser = create_parser(namespace["__doc__"], measures)
    parser.add_argument("--model", default="base")
    parser.add_argument("--all-baselines", action="store_true", help="not only the main baseline")
    args = parser.parse_args()
    benchmark = Benchmark(
        args.data_directory, args.model, args.every, args.threads, args.all_baselines
    )
    for name in args.measures:
        start_time = time.perf_counter()
        print(f"# {name}, {args.model}", flush=True)
        measures[name](benchmark)
        print(f"# took {time.perf_counter() - start_time:.0f} s", flush=True)
