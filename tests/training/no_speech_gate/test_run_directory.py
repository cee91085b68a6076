"""Locking and resuming the output directory."""

import pytest

from earwitness.errors import FileError
from earwitness.training.no_speech_gate.run_directory import RunDirectory

from helpers.labeled_data import write_files


def test_lock_run_rejects_second_run(tmp_path):
    with (
        RunDirectory(tmp_path).lock_run({}),
        pytest.raises(FileError, match="another run"),
        RunDirectory(tmp_path).lock_run({}),
    ):
        pass


def test_lock_run_rejects_shards_of_older_version(tmp_path):
    write_files(
        tmp_path / ".earwitness", {"grounding.json": '{"version": 2}', "examples-0.safetensors": ""}
    )
    with pytest.raises(FileError, match="its version"), RunDirectory(tmp_path).lock_run({}):
        pass


def test_publish_model_keeps_model_that_appeared_during_run(tmp_path):
    directory = RunDirectory(tmp_path)
    with directory.lock_run({}):
        write_files(directory.staging_path, {"config.json": "trained"})
        write_files(tmp_path, {"config.json": "existing"})
        with pytest.raises(FileError, match="never overwritten"):
            directory.publish_model()
    assert (tmp_path / "config.json").read_text() == "existing"
