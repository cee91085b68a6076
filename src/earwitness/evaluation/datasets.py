"""Read labeled clips from a manifest, a public dataset as downloaded, or a non-speech directory."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from earwitness.audio.reader import find_media_files
from earwitness.errors import FileError
from earwitness.manifest import Clip, read_lines, read_manifest, read_rows, require_file

MANIFEST_NAMES = ("manifest.jsonl", "manifest.csv", "manifest.tsv")
ESC50_TABLE = "meta/esc50.csv"
ESC50_TEST_FOLDS = {"4", "5"}  # the projection paper's split
URBANSOUND_TABLE = "metadata/UrbanSound8K.csv"
URBANSOUND_TEST_FOLDS = {"8", "9", "10"}
URBANSOUND_VOICE_CLASSES = {"children_playing", "street_music"}
FSD50K_TABLE_DIRECTORY = "FSD50K.ground_truth"
# FSD50K lists a clip's classes with all their ancestors.
FSD50K_EXCLUDED_CLASSES = {
    *("Human_voice", "Speech", "Singing", "Chatter", "Crowd", "Cheering"),
    *("Music", "Musical_instrument"),
}
LIBRISPEECH_PATTERN = "**/*.trans.txt"


@dataclass(frozen=True)
class Dataset:
    """A named list of clips.

    Non-speech clips that may contain voices are only counted, in `excluded_count`: text on such
    a clip may be correct.
    """

    name: str
    clips: list[Clip]
    excluded_count: int = 0


def read_datasets(paths: Sequence[Path], held_out: bool, limit: int | None = None) -> list[Dataset]:
    """Read up to `limit` clips from each of `paths`.

    `held_out` selects the test split of a public dataset instead of its training split.
    """
    paths = list(dict.fromkeys(paths))
    names = [
        path.absolute().parent.name if path.stem == "manifest" else path.resolve().stem
        for path in paths
    ]
    datasets = []
    for path, name in zip(paths, names, strict=True):
        clips = _read_directory(path, held_out) if path.is_dir() else read_manifest(path)
        if not clips:
            raise FileError(f"{path} contains no clips; pass a manifest, or a directory of audio")
        clips = sample_evenly(_mark_english(clips), limit)
        usable = [clip for clip in clips if clip.is_speech or not clip.may_contain_voices]
        unique_name = name if names.count(name) == 1 else str(path)
        datasets.append(Dataset(unique_name, usable, len(clips) - len(usable)))
    return datasets


def has_labels(directory: Path) -> bool:
    """Return whether `directory` contains a manifest or one of the supported public datasets."""
    tables = [ESC50_TABLE, URBANSOUND_TABLE, FSD50K_TABLE_DIRECTORY]
    patterns = [*MANIFEST_NAMES, *tables, *(f"*/{table}" for table in tables), LIBRISPEECH_PATTERN]
    return any(any(directory.glob(pattern)) for pattern in patterns)


def sample_evenly[T](items: Sequence[T], limit: int | None) -> list[T]:
    """Return up to `limit` evenly spaced `items`."""
    count = min(limit or len(items), len(items))
    return [items[index * len(items) // count] for index in range(count)]


def split_by_class(clips: Sequence[Clip]) -> tuple[list[Clip], list[Clip]]:
    """Return the speech clips and the non-speech clips."""
    return [clip for clip in clips if clip.is_speech], [
        clip for clip in clips if not clip.is_speech
    ]


def _mark_english(clips: Sequence[Clip]) -> list[Clip]:
    """Set `is_dataset_english` if 90% of the references without a language use ASCII letters."""
    texts = [clip.text for clip in clips if clip.text and not clip.language]
    non_ascii_count = sum(any(c.isalpha() and not c.isascii() for c in text) for text in texts)
    return [replace(clip, is_dataset_english=non_ascii_count <= len(texts) / 10) for clip in clips]


def _read_directory(directory: Path, held_out: bool) -> list[Clip]:
    for name in MANIFEST_NAMES:
        if (directory / name).is_file():
            return read_manifest(directory / name)
    if has_labels(directory):
        roots = (directory, *sorted(directory.iterdir()))  # an archive unpacks into a subdirectory
        return [clip for root in roots for clip in _read_public_tables(root, held_out)] + [
            clip
            for path in sorted(directory.glob(LIBRISPEECH_PATTERN))
            for clip in read_lines(path, partial(_parse_librispeech_line, path.parent))
        ]
    for path in sorted(directory.rglob("*")):
        if path.suffix.lower() in {".jsonl", ".csv", ".tsv"}:
            raise FileError(
                f"{directory} would be read as all non-speech, but it contains {path}; "
                "pass the manifest itself, or a directory of audio only"
            )
    return [Clip(path, "") for path in find_media_files(directory)]


def _read_public_tables(root: Path, held_out: bool) -> Iterator[Clip]:
    """Yield the clips of ESC-50, UrbanSound8K and FSD50K, for each whose table is in `root`."""
    splits = ("eval", "dev") if held_out else ("dev", "eval")
    split = next((name for name in splits if (root / f"FSD50K.{name}_audio").is_dir()), splits[0])

    def parse_esc50_row(row: Mapping[str, str]) -> Clip | None:
        is_selected = (row["fold"] in ESC50_TEST_FOLDS) == held_out
        return Clip(require_file(root / "audio" / row["filename"]), "") if is_selected else None

    def parse_urbansound_row(row: Mapping[str, str]) -> Clip | None:
        if (row["fold"] in URBANSOUND_TEST_FOLDS) != held_out:
            return None
        audio = require_file(root / "audio" / f"fold{row['fold']}" / row["slice_file_name"])
        return Clip(audio, "", may_contain_voices=row["class"] in URBANSOUND_VOICE_CLASSES)

    def parse_fsd50k_row(row: Mapping[str, str]) -> Clip | None:
        if FSD50K_EXCLUDED_CLASSES.intersection(row["labels"].split(",")):
            return None
        return Clip(require_file(root / f"FSD50K.{split}_audio" / f"{row['fname']}.wav"), "")

    for table, columns, parse_row in (
        (ESC50_TABLE, ["filename", "fold"], parse_esc50_row),
        (URBANSOUND_TABLE, ["slice_file_name", "fold", "class"], parse_urbansound_row),
        (f"{FSD50K_TABLE_DIRECTORY}/{split}.csv", ["fname", "labels"], parse_fsd50k_row),
    ):
        if (root / table).is_file():
            yield from filter(None, read_rows(root / table, columns, parse_row))


def _parse_librispeech_line(directory: Path, line: str) -> Clip:
    name, _, text = line.strip().partition(" ")
    return Clip(require_file(directory / f"{name}.flac"), text or None, "en")
