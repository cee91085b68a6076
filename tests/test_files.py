import os

import pytest

from earwitness import FileError
from earwitness.files import write_atomically


def test_failed_atomic_write_leaves_only_the_old_file(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "a.srt", b"old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(FileError, match="No space left"):
        write_atomically(tmp_path / "a.srt", b"new")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("a.srt", b"old")]
