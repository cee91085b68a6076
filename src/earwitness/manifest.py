"""Read manifests: lists of labeled audio in JSON Lines, CSV or TSV."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from os.path import expanduser
from pathlib import Path
from typing import Any

from earwitness.errors import FileError
from earwitness.text.languages import get_language_code, is_traditional_chinese

TABLE_SUFFIXES = {".csv", ".tsv"}
DELIMITERS = ",;\t"
MAX_HEADER_LINE_NUMBER = 20
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Clip:
    """A labeled recording.

    Attributes:
        audio: The path of the recording.
        text: The reference transcript. "" means non-speech, and None speech without a reference.
        language: The language code, if it is known.
        speech_intervals: The start and end of each span of speech in seconds, if labeled.
        may_contain_voices: Whether a non-speech clip may have voices in the background.
        is_dataset_english: Whether the references of the clip's dataset appear to be English.
    """

    audio: Path
    text: str | None
    language: str | None = None
    speech_intervals: tuple[tuple[float, float], ...] | None = None
    may_contain_voices: bool = False
    is_dataset_english: bool = False

    @property
    def is_english(self) -> bool:
        """Whether the clip, or else its dataset, is in English."""
        return self.language == "en" if self.language else self.is_dataset_english

    @property
    def is_speech(self) -> bool:
        """Whether the clip is labeled as speech."""
        return self.text != ""


def read_manifest(path: Path) -> list[Clip]:
    """Return the clips of a manifest. Raises `FileError` with the first invalid line's number."""
    convert_row = _convert_cells if path.suffix.lower() in TABLE_SUFFIXES else lambda row: row
    return read_rows(
        path, ["audio", "text"], lambda row: _parse_clip(path.parent, convert_row(row))
    )


def read_recordings(path: Path) -> list[tuple[Path, str | None]]:
    """Return each row's audio path, which need not exist, and language. `text` is optional."""
    return read_rows(path, ["audio"], lambda row: _parse_recording(path.parent, row))


def read_rows[T](path: Path, columns: Sequence[str], parse_row: Callable[[Any], T]) -> list[T]:
    """Apply `parse_row` to each row of a table that has `columns`, or of a JSON Lines file."""
    if path.suffix.lower() in TABLE_SUFFIXES:
        return _parse_rows(path, _read_table(path, columns), parse_row)
    return read_lines(path, lambda line: parse_row(_parse_json(line)))


def read_lines[T](path: Path, parse_line: Callable[[str], T]) -> list[T]:
    """Apply `parse_line` to each line that is not blank."""
    lines = enumerate(_read_text(path).split("\n"), 1)
    return _parse_rows(path, ((number, line) for number, line in lines if line.strip()), parse_line)


def require_file(path: Path) -> Path:
    """Return `path`, or raise `ValueError` if it is not a file."""
    if not path.is_file():
        raise ValueError(f"no file {path}; correct its path")
    return path


def _parse_rows[R, T](
    path: Path, rows: Iterable[tuple[int, R]], parse_row: Callable[[R], T]
) -> list[T]:
    """Parse numbered rows, and convert a `ValueError` to a `FileError` with the line number."""
    parsed = []
    for line_number, row in rows:
        try:
            parsed.append(parse_row(row))
        except ValueError as error:
            raise FileError(f"{path}, line {line_number}: {error}") from error
    return parsed


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FileError(f"cannot read {path} ({error.strerror}); check the path") from error
    except UnicodeError as error:
        raise FileError(
            f"{path} is not UTF-8 text; save it as CSV or JSON Lines in UTF-8"
        ) from error


def _read_table(path: Path, columns: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the line number and the cells of each row below the header that has `columns`."""
    lines = _read_text(path).split("\n")
    header_line_number, delimiter, header = _find_header(path, lines, columns)
    column_count = max(number for number, name in enumerate(header, 1) if name)
    body = (f"{line}\n" for line in lines[header_line_number:])
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = header_line_number + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells[column_count:]):
                raise csv.Error("too many cells")
            if any(cells) and [cell.lower() for cell in cells] != header:
                values = dict(zip(header, cells, strict=False))
                yield line_number, dict.fromkeys(header, "") | values
            line_number = header_line_number + reader.line_num + 1
    except csv.Error as error:
        raise FileError(
            f"{path}, line {line_number}: {error}; put the text in matching quotes"
        ) from error


def _find_header(
    path: Path, lines: Sequence[str], columns: Sequence[str]
) -> tuple[int, str, list[str]]:
    """Return the header's line number, delimiter and column names. A title may precede it."""
    candidates = product(enumerate(lines[:MAX_HEADER_LINE_NUMBER], 1), DELIMITERS)
    for (line_number, line), delimiter in candidates:
        header = [cell.strip(' "\t\xa0').lower() for cell in line.split(delimiter)]
        if set(columns).isdisjoint(header):
            continue
        for name in columns:
            if header.count(name) != 1:
                cause = "no column" if name not in header else "more than one column"
                raise FileError(f"{path}, line {line_number}: {cause} `{name}`; correct the header")
        return line_number, delimiter, header
    raise FileError(f"{path}, line 1: no column `{columns[0]}`; add a header: {','.join(columns)}")


def _parse_json(line: str) -> Any:
    try:
        return json.loads(line)
    except ValueError as error:
        raise ValueError("not JSON; write one object per line") from error


def _convert_cells(cells: Mapping[str, str]) -> dict[str, Any]:
    """Convert a table row to a JSON Lines row.

    A blank `text` could mean non-speech or an unknown reference, so it requires `kind`.
    """
    kind, text = re.sub(r"[\s_-]", "", cells.get("kind", "").lower()), cells["text"]
    if kind not in {"", "speech", "nonspeech"}:
        raise ValueError(f"`kind` must be speech or non-speech, got {cells['kind']!r}")
    if not (kind or text):
        raise ValueError("`text` is blank; set a column `kind` to speech or non-speech")
    if kind == "nonspeech" and text:
        raise ValueError("`kind` is non-speech, but `text` is not blank; correct one of them")
    has_no_reference = text.lower() == "null" or (kind == "speech" and not text)
    return {**cells, "text": None if has_no_reference else text, "speech": None}


def _parse_clip(directory: Path, row: Any) -> Clip:
    audio, language = _parse_recording(directory, row)
    if "text" not in row:
        raise ValueError('no `text`; a row needs `audio`, and `text` ("" for non-speech)')
    text = _get_string(row, "text")
    if text and not text.strip():
        raise ValueError('`text` is only whitespace; use "" for non-speech, or null if unknown')
    voices = str(row.get("may_contain_voices") or "").strip().lower() or "false"
    if voices not in BOOLEANS:
        raise ValueError(f"`may_contain_voices` must be true or false, got {voices!r}")
    spans = row.get("speech")
    try:
        intervals = None if spans is None else tuple((float(s[0]), float(s[1])) for s in spans)
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError("`speech` must be a list of [start, end]; correct or remove it") from error
    return Clip(
        audio=require_file(audio),
        text=text and text.strip(),
        language=language and get_language_code(language),
        speech_intervals=intervals,
        may_contain_voices=BOOLEANS[voices],
    )


def _parse_recording(directory: Path, row: Any) -> tuple[Path, str | None]:
    if not isinstance(row, dict) or not (audio := _get_string(row, "audio")) or "\0" in audio:
        raise ValueError("no `audio`; give the path of a recording")
    name = (_get_string(row, "language") or _get_string(row, "lang") or "").strip()
    language = get_language_code(re.split("[-_]", name)[0])
    if not re.fullmatch("([a-z]{2,3})?", language):
        raise ValueError(f"`language` must be a code or name, such as en or English, got {name!r}")
    path = directory / audio.replace("\\", "/")
    if audio.startswith("~") and not path.is_file():
        path = directory / expanduser(audio.replace("\\", "/"))
    return path, "zh-Hant" if is_traditional_chinese(name) else language or None


def _get_string(row: Mapping[str, Any], key: str) -> str | None:
    if not isinstance(value := row.get(key), str | None):
        raise ValueError(f"`{key}` must be a string, got {value!r}")
    return value
