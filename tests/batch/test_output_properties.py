"""No sequence of commands loses an edit, or the transcript of a recording that was replaced."""

import json
import os
import re
import shutil
import sqlite3
import tempfile
import zlib
from contextlib import closing
from itertools import count
from pathlib import Path

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from earwitness.cli.main import main

from helpers.fake_cli import install_fake_transcriber

SOURCES = ("a/talk.wav", "b/talk.wav")
STATE_PATH = Path("out/.earwitness/state.sqlite")
sources = st.sampled_from(SOURCES)
format_lists = st.lists(st.sampled_from(["txt", "srt", "json"]), min_size=1, unique=True)
indexes = st.integers(0, 20)


def list_files():
    """Return the outputs and backups."""
    paths = sorted(Path("out").rglob("*"))
    return [path for path in paths if path.is_file() and STATE_PATH.parent not in path.parents]


def read_stored_transcripts():
    if not STATE_PATH.exists():
        return []
    with closing(sqlite3.connect(STATE_PATH)) as database:
        rows = database.execute("SELECT transcript FROM transcripts").fetchall()
    return [zlib.decompress(blob).decode() for (blob,) in rows]


def contains_all(texts, words):
    return any(all(word in text for word in words) for text in texts)


class OutputDirectoryMachine(RuleBasedStateMachine):
    """Every recording and edit consists of unique words, so a text search finds what is left."""

    def __init__(self):
        super().__init__()
        self.directory = tempfile.TemporaryDirectory(dir=os.getcwd())
        os.chdir(self.directory.name)
        self.serial_numbers = count()
        self.flags = []
        self.recordings = []  # the words of each recording that ever existed
        self.transcribed = set()  # those of them whose full transcript was ever seen
        self.edits = set()
        self.backups = {}
        for source in SOURCES:
            os.mkdir(Path(source).parent)
            self.write_recording(source)

    def teardown(self):
        os.chdir("..")
        self.directory.cleanup()

    def create_word(self):
        return f"w{next(self.serial_numbers)}x"

    def write_recording(self, source):
        words = tuple(self.create_word() for _ in range(3))
        self.recordings.append(words)
        Path(source).write_text(" ".join(words))

    def run_cli(self, arguments, formats, overwrite=False):
        flags = [f"-f{format}" for format in formats] + ["--overwrite"] * overwrite
        assert main([*arguments, *flags, "-o", "out"]) in (0, 1)

    @initialize(formats=format_lists)
    def start(self, formats):
        self.run_cli([SOURCES[0]], formats)

    @rule(source=sources, formats=format_lists, overwrite=st.booleans())
    def transcribe(self, source, formats, overwrite):
        self.run_cli([source, *self.flags], formats, overwrite)

    @rule(source=sources, formats=format_lists, overwrite=st.booleans())
    def transcribe_range(self, source, formats, overwrite):
        self.run_cli([source, "--start", "1", "--end", "2", *self.flags], formats, overwrite)

    @rule(source=sources)
    def add_formats(self, source):
        self.run_cli([str(Path(source).parent), *self.flags], ["txt", "srt", "json", "tsv"])

    @rule(flags=st.sets(st.sampled_from(["--initial-prompt=x", "--language=en", "--linger=0"])))
    def change_flags(self, flags):
        self.flags = sorted(flags)

    @rule(source=sources, is_broken=st.booleans())
    def replace_recording(self, source, is_broken):
        self.write_recording(source)
        if is_broken:
            Path(source).write_text(f"{Path(source).read_text()} BROKEN")

    @rule(index=indexes)
    def edit_output(self, index):
        if paths := [path for path in list_files() if not path.name.endswith("~")]:
            path, word = paths[index % len(paths)], self.create_word()
            if path.suffix == ".json":
                path.write_text(self.add_correction(path.read_text(), word))
            else:
                path.write_text(f"{path.read_text()}{word}\n")
            self.edits.add(word)

    @rule(index=indexes, formats=format_lists, overwrite=st.booleans(), is_corrected=st.booleans())
    def render(self, index, formats, overwrite, is_corrected):
        paths = [path for path in list_files() if re.search(r"\.json(\.~\d+~)?$", path.name)]
        if not paths:
            return
        path, word = paths[index % len(paths)], self.create_word()
        if is_corrected:  # a download from the review page, which the next one replaces
            document = self.add_correction(path.read_text(), word)
            (path := Path("talk.json")).write_text(document)
        self.run_cli(["render", str(path)], formats, overwrite)
        if any(word in file.read_text() for file in list_files()):
            self.edits.add(word)

    @rule()
    def delete_state(self):
        shutil.rmtree(STATE_PATH.parent, ignore_errors=True)
        texts = [path.read_text() for path in list_files()]
        self.transcribed = {words for words in self.transcribed if contains_all(texts, words)}

    @staticmethod
    def add_correction(document, word):
        data = json.loads(document)
        segment = data["segments"][-1]
        segment["words"][-1]["word"] += word
        segment["text"] += word
        data["text"] += word
        return json.dumps(data)

    @invariant()
    def check_nothing_is_lost(self):
        files = {path: path.read_text() for path in list_files()}
        assert {word for word in self.edits if contains_all(files.values(), [word])} == self.edits

        texts = [*files.values(), *read_stored_transcripts()]
        present = {words for words in self.recordings if contains_all(texts, words)}
        assert self.transcribed <= present
        self.transcribed = present

        assert self.backups.items() <= files.items()
        self.backups = {path: text for path, text in files.items() if path.name.endswith("~")}


def test_commands_never_lose_an_edit_or_a_full_transcript(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    install_fake_transcriber(monkeypatch)
    # Shrinking a failure takes minutes, and a run of 20 steps is readable as it is.
    limits = settings(max_examples=25, stateful_step_count=20, phases=[Phase.generate])
    run_state_machine_as_test(OutputDirectoryMachine, settings=limits)
