"""Directory scans and manifest paths."""

import os
import stat
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import pytest

from earwitness.batch import inputs as inputs_module
from earwitness.batch.inputs import find_inputs, mirror_paths


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "earwitness")
    monkeypatch.chdir(tmp_path)


def create_files(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def find_recordings():
    return [each.path.as_posix() for each in find_inputs([Path("in")]) if not each.error]


def test_directory_scan_counts_the_skipped_files(caplog):
    create_files("in/a.3gpp", "in/b.qta", "in/c.pdf", "in/x/d.PDF", "in/memo", "in/.e.wav")
    assert find_recordings() == ["in/a.3gpp", "in/b.qta"]
    assert "skipped 4 by name (2 .pdf, 1 hidden, 1 without a suffix)" in caplog.text


def test_broken_link_is_a_failed_input_if_it_may_hide_recordings(caplog):
    create_files("in/a.wav")
    for name in ("2018", "b.wav", "notes.txt"):
        Path("in", name).symlink_to("../unmounted")
    errors = [each.error for each in find_inputs([Path("in")]) if each.error]
    assert [error.partition(" is a broken link")[0] for error in errors] == ["in/2018", "in/b.wav"]
    assert "notes.txt is a broken link" in caplog.text


def test_link_above_a_followed_link_adds_only_the_new_directories(caplog):
    create_files("in/a.wav", "external/2019/p.wav", "external/2020/q.wav")
    links = {"a_current": "../external/2019", "b_all": "../external", "c": "b_all", "up": ".."}
    for name, target in links.items():
        Path("in", name).symlink_to(target)
    assert find_recordings() == ["in/a.wav", "in/a_current/p.wav", "in/b_all/2020/q.wav"]
    assert "in/c: link not followed" in caplog.text
    assert "in/up: link not followed" in caplog.text


def test_windows_system_and_hidden_directories_are_skipped(monkeypatch):
    create_files("in/a.wav", "in/$RECYCLE.BIN/b.wav", "in/System Volume Information/c.wav")
    create_files("in/secret/d.wav")
    assert find_recordings() == ["in/a.wav", "in/secret/d.wav"]

    def lstat(path):
        return SimpleNamespace(
            st_file_attributes=stat.FILE_ATTRIBUTE_HIDDEN * (path.name == "secret")
        )

    monkeypatch.setattr(inputs_module, "os", SimpleNamespace(**vars(os) | {"lstat": lstat}))
    monkeypatch.setattr(inputs_module, "_IS_WINDOWS", True)
    assert find_recordings() == ["in/a.wav"]


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ([r"C:\lists\x\a.wav"], ["x/a"]),
        ([r"D:\audio\x\a.wav", r"D:\audio\b.wav"], ["x/a", "b"]),
        ([r"C:\a.wav", r"D:\x\a.wav", r"\\nas\calls\a.wav"], ["C/a", "D/x/a", "nas_calls/a"]),
    ],
)
def test_mirror_paths_handles_several_windows_drives(paths, expected):
    assert mirror_paths([*map(PureWindowsPath, paths)], PureWindowsPath(r"C:\lists")) == expected


def test_names_mirror_directories_and_manifests(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a/1.WAV", "a/x/2.mp4", "a/notes.txt", "a/._1.wav", "a/.trash/3.wav", "b/1.wav"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    Path("a/inside.csv").write_text("audio\nx/2.mp4\n")
    Path("a/outside.jsonl").write_text('{"audio": "x/2.mp4"}\n{"audio": "../b/1.wav"}\n')

    def find_names(*paths):
        return [each.preferred_name for each in find_inputs([Path(path) for path in paths])]

    assert find_names("a") == find_names("a/", "a/1.WAV") == ["1", "x/2"]
    assert find_names("a", "b") == ["a/1", "a/x/2", "b/1"]
    assert find_names("a/inside.csv") == ["x/2"]
    assert find_names("a/outside.jsonl") == ["a/x/2", "b/1"]


def test_linked_directory_is_followed_once_and_never_in_a_cycle(tmp_path):
    for name in ("archive/own/1.wav", "disk/2.wav", "beside.wav"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    links = {"archive/again": "own", "archive/far": "../disk", "archive/twice": "../disk"}
    for link, target in (links | {"archive/up": "..", "disk/back": "../archive"}).items():
        (tmp_path / link).symlink_to(target)
    assert [each.preferred_name for each in find_inputs([tmp_path / "archive"])] == [
        "far/2",
        "own/1",
    ]
