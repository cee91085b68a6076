"""The state of an output directory, in OUT/.earwitness/state.sqlite. See docs/archives.md."""

import json
import os
import sqlite3
import weakref
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from earwitness.batch.digests import FileStat, find_mount_point
from earwitness.batch.output_names import normalize_name
from earwitness.batch.summary import STATISTICS_COLUMNS
from earwitness.errors import FileError
from earwitness.files import StorageError, prepare_directory
from earwitness.transcript import Passage, Progress, Transcript

SCHEMA_VERSION = 1
_LOCK_TIMEOUT_SECONDS = 120  # for another run that writes to the same directory
# Names are stored as bytes, since those of files need not be valid Unicode.
_TABLES = (
    "entries (name BLOB PRIMARY KEY, entry TEXT) WITHOUT ROWID",
    "transcripts (name BLOB PRIMARY KEY, transcript BLOB)",
    "parts (name BLOB, number INTEGER, work TEXT, part BLOB, PRIMARY KEY (name, number))",
    "contents (file BLOB, digest TEXT, owner BLOB, UNIQUE (file, digest, owner))",
)
_DECODING_ERRORS = (zlib.error, ValueError, LookupError, TypeError, AttributeError, FileError)
_HINTS = {  # by prefix of the SQLite error name; the first match applies
    "SQLITE_READONLY_DBMOVED": "it was moved or deleted during the run, so run the command again",
    "SQLITE_READONLY": "check the permissions of the file and its directory",
    "SQLITE_CANTOPEN": "check that its directory still exists, and its permissions",
    "SQLITE_BUSY": "run the command again when the other run in this directory has ended",
    "SQLITE_FULL": "free some space and run the command again",
    "SQLITE_IOERR": "check the disk and its free space, and run the command again",
    "": "restore it, or delete it to start from zero",
}


@dataclass(frozen=True)
class OutputRecord:
    """The recording that owns an output name, and the files that were written for it."""

    name: str
    preferred_name: str  # its name if there had been no collision
    source_path: str  # absolute
    source_stat: FileStat | None
    source_digest: str | None  # None unless the transcript of the whole recording is stored
    settings_digest: str
    statistics: dict[str, str]  # its cells in the summary
    files: dict[str, str] = field(default_factory=dict)  # by format
    # By format, a digest of the options that its file was written with. A file without one was
    # written from an earlier transcript of the same recording.
    style_digests: dict[str, str] = field(default_factory=dict)
    # Release 0.1.0 stored neither of these.
    version: str | None = None  # of the earwitness that transcribed it
    mount_point: str | None = None  # of the source's file system


class StateDatabase:
    """The database in `output_directory`, or a temporary one. Each change is one transaction."""

    def __init__(self, output_directory: Path | None) -> None:
        self._path = output_directory and output_directory / ".earwitness" / "state.sqlite"
        if self._path:
            prepare_directory(self._path.parent, is_private=True)
        with self._translate_errors():
            self._connection = sqlite3.connect(
                self._path or "", timeout=_LOCK_TIMEOUT_SECONDS, isolation_level=None
            )
        weakref.finalize(self, self._connection.close)
        self._execute("PRAGMA secure_delete = ON")  # overwrite deleted text with zeros
        with self.transaction():
            ((version,),) = self._execute("PRAGMA user_version")
            if not version:
                for table in _TABLES:
                    self._execute(f"CREATE TABLE {table}")
                self._execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
            elif version != SCHEMA_VERSION:
                raise StorageError(
                    f"{self._path} has version {version}; upgrade earwitness, or use another -o"
                )
            self._execute("CREATE INDEX IF NOT EXISTS contents_by_owner ON contents (owner)")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Begin or join a transaction, during which no other run writes to the directory."""
        if self._connection.in_transaction:
            yield
            return
        with self._translate_errors(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    def read_records(self) -> dict[str, OutputRecord]:
        """Return the records by their normalized names. A damaged record counts as absent."""
        rows = self._execute("SELECT CAST(entry AS BLOB) FROM entries")
        return {normalize_name(r.name): r for (text,) in rows if (r := _decode_record(text))}

    def find_record(self, name: str) -> OutputRecord | None:
        """Return the record of `name`, or `None` if it is missing or damaged."""
        rows = self._execute(
            "SELECT CAST(entry AS BLOB) FROM entries WHERE name = ?", _to_key(name)
        )
        return _decode_record(rows[0][0]) if rows else None

    def put_record(self, record: OutputRecord) -> None:
        """Insert or replace `record`."""
        self._execute(
            "REPLACE INTO entries VALUES (?, ?)", _to_key(record.name), _encode_record(record)
        )

    def put_transcript(self, record: OutputRecord, transcript: Transcript) -> None:
        """Store `record` with its transcript, and delete the parts that led to it."""
        with self.transaction():
            self.put_record(record)
            self._execute(
                "REPLACE INTO transcripts VALUES (?, ?)",
                _to_key(record.name),
                _compress_text(transcript.to_json()),
            )
            self.delete_parts(record.name)

    def find_transcript(self, name: str) -> Transcript | None:
        """Return the transcript stored under `name`, or `None` if it is missing or damaged."""
        rows = self._execute("SELECT transcript FROM transcripts WHERE name = ?", _to_key(name))
        with suppress(*_DECODING_ERRORS):
            return Transcript.from_json(zlib.decompress(rows[0][0]))
        return None

    def put_parts(
        self,
        name: str,
        source_path: str,
        task_digest: str,
        start_index: int,
        parts: Sequence[Progress],
    ) -> None:
        """Replace the parts from `start_index` on. `task_digest` covers the input and settings."""
        mount_point = find_mount_point(source_path)
        with self.transaction():
            self.delete_parts(name, start_index)
            for index, part in enumerate(parts, start_index):
                self._execute(
                    "INSERT INTO parts VALUES (?, ?, ?, ?)",
                    _to_key(name),
                    index,
                    task_digest,
                    _encode_part(part, source_path, mount_point),
                )

    def read_parts(self, name: str, task_digest: str) -> list[Progress]:
        """Return the parts that were stored for `task_digest`; none if any is damaged."""
        rows = self._execute(
            "SELECT number, part FROM parts WHERE name = ? AND work = ? ORDER BY number",
            _to_key(name),
            task_digest,
        )
        if rows and rows[-1][0] == len(rows) - 1:  # or else two runs overwrote each other's parts
            with suppress(*_DECODING_ERRORS):
                return [_decode_part(blob) for _, blob in rows]
        return []

    def read_unfinished_sources(self) -> Iterator[tuple[str, str, str]]:
        """Yield each name whose parts record their recording, with its path and mount point."""
        for name, blob, _ in self._execute(
            "SELECT name, part, max(number) FROM parts GROUP BY name"
        ):
            with suppress(*_DECODING_ERRORS):
                values = json.loads(zlib.decompress(blob))
                yield os.fsdecode(name), values["source"], values["mount_point"]

    def delete_parts(self, name: str, start_index: int = 0) -> None:
        """Delete the parts of `name` from `start_index` on."""
        self._execute(
            "DELETE FROM parts WHERE name = ? AND number >= ?", _to_key(name), start_index
        )

    def delete_record(self, name: str) -> None:
        """Delete the record of `name`, with its transcript and content digests."""
        with self.transaction():
            self._execute("DELETE FROM entries WHERE name = ?", _to_key(name))
            self._execute("DELETE FROM transcripts WHERE name = ?", _to_key(name))
            self.delete_contents(name)

    def vacuum(self) -> None:
        """Rebuild the file, which drops text that was deleted without `secure_delete`."""
        with suppress(sqlite3.OperationalError):  # it needs free space, and no other reader
            self._connection.execute("VACUUM")

    def add_contents(self, digests: Mapping[str, str], owner: str) -> None:
        """Record that `owner` writes contents with these `digests`, by file name."""
        with self.transaction():
            for file_name, digest in digests.items():
                self._execute(
                    "INSERT OR IGNORE INTO contents VALUES (?, ?, ?)",
                    _to_key(file_name),
                    digest,
                    _to_key(owner),
                )

    def delete_contents(self, owner: str) -> None:
        """Delete the content digests of `owner`, so that its files count as edited from now on."""
        self._execute("DELETE FROM contents WHERE owner = ?", _to_key(owner))

    def get_owners(self, file_name: str, digest: str) -> set[str]:
        """Return the normalized names of the owners that wrote the content `digest` to a file."""
        query = "SELECT owner FROM contents WHERE file = ? AND digest = ?"
        return {os.fsdecode(owner) for (owner,) in self._execute(query, _to_key(file_name), digest)}

    def _execute(self, query: str, *values: object) -> list[Any]:
        with self._translate_errors():
            return self._connection.execute(query, values).fetchall()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            prefix = next(filter(error.sqlite_errorname.startswith, _HINTS))
            raise StorageError(
                f"cannot write {self._path or 'a temporary file'} ({error}); {_HINTS[prefix]}"
            ) from error
        except sqlite3.DatabaseError as error:
            raise StorageError(f"{self._path} is damaged ({error}); {_HINTS['']}") from error


def _to_key(name: str) -> bytes:
    return os.fsencode(normalize_name(name))


def _compress_text(text: str) -> bytes:
    return zlib.compress(text.encode(errors="surrogatepass"))


# The keys below are the stored format. They must not change when an attribute is renamed.


def _encode_record(record: OutputRecord) -> str:
    return json.dumps(
        {
            "name": record.name,
            "wanted": record.preferred_name,
            "source": record.source_path,
            "stamp": record.source_stat,
            "digest": record.source_digest,
            "settings": record.settings_digest,
            "figures": record.statistics,
            "files": record.files,
            "styles": record.style_digests,
            "version": record.version,
            "mount_point": record.mount_point,
        }
    )


def _decode_record(text: bytes) -> OutputRecord | None:
    """Return the record that `text` encodes, or `None` if it is damaged."""
    with suppress(*_DECODING_ERRORS):
        row = json.loads(text)
        # Release 0.1.0 stored one "style" for all formats.
        styles = row["styles"] if "styles" in row else dict.fromkeys(row["files"], row["style"])
        return OutputRecord(
            name=row["name"],
            preferred_name=row["wanted"],
            source_path=row["source"],
            source_stat=row["stamp"] and FileStat(*row["stamp"]),
            source_digest=row["digest"],
            settings_digest=row["settings"],
            statistics={column: row["figures"][column] for column in STATISTICS_COLUMNS},
            files=row["files"],
            style_digests=styles,
            version=row.get("version"),
            mount_point=row.get("mount_point"),
        )
    return None


def _encode_part(part: Progress, source_path: str, mount_point: str) -> bytes:
    return _compress_text(
        json.dumps(
            {
                "passage": part.passage.to_dict(),
                "seconds": part.seconds,
                "total_seconds": part.total_seconds,
                "bookmark": part.bookmark,
                "source": source_path,
                "mount_point": mount_point,
            }
        )
    )


def _decode_part(blob: bytes) -> Progress:
    row = json.loads(zlib.decompress(blob))
    return Progress(
        Passage.from_dict(row["passage"]), row["seconds"], row["total_seconds"], row["bookmark"]
    )
