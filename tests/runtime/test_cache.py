"""Damaged and superseded entries in the cache of converted models."""

import os
import shutil
from functools import partial

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st

from earwitness import ModelError, Transcriber
from earwitness.models.whisper.loading import load_model, load_model_config
from earwitness.runtime import cache
from earwitness.runtime.cache import CacheEntry, compute_checksum

from helpers.audio import SENTENCES

FILES = {"model.json": b"{}", "decoder.weights": np.random.default_rng(0).bytes(1_100_000)}
HUB_ID = "openai/whisper-tiny"
RELEASED_ENTRY = "whisper-tiny-int8-paired-75318fa3bc7f"  # as release 0.1.0 names it
RELEASED_FILE_NAMES = [
    *("model.json", "tokenizer.json", "alignment.json", "fingerprint.txt", "weights.safetensors"),
    *("encoder0.onnx", "encoder1.onnx", "encoder2.onnx", "memory.onnx", "decoder.onnx"),
    *("encoder0.weights", "encoder1.weights", "encoder2.weights", "memory.weights"),
    "decoder.weights",
]


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("EARWITNESS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def write_files(directory):
    directory.mkdir(parents=True, exist_ok=True)
    for name, content in FILES.items():
        (directory / name).write_bytes(content)
    return directory


def read_files(directory):
    return {name: (directory / name).read_bytes() for name in FILES}


def build_entry(location=HUB_ID, variant="int8"):
    entry = CacheEntry.from_location(location, variant)
    assert entry.load_or_build(read_files, write_files) == FILES
    return entry.directory


def fail_build(directory):
    pytest.fail(f"{directory} was rebuilt")


def overwrite_bytes(path, offset, content):
    """Change a file's content but neither its size nor its modification time."""
    status = path.stat()
    with path.open("rb+") as file:
        file.seek(offset)
        file.write(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@given(st.integers(0, 1_099_999), st.integers(1, 255))
def test_checksum_changes_with_any_byte(tmp_path_factory, offset, mask):
    path, content = tmp_path_factory.getbasetemp() / "checksummed", FILES["decoder.weights"]
    path.write_bytes(content)
    original_checksum = compute_checksum(path)
    overwrite_bytes(path, offset, bytes([content[offset] ^ mask]))
    assert compute_checksum(path) != original_checksum


@pytest.mark.parametrize("name", ["model.json", "decoder.weights", "manifest.json"])
@pytest.mark.parametrize(
    "damage",
    [
        os.unlink,
        lambda path: os.truncate(path, 0),
        lambda path: path.write_text("0"),
        lambda path: os.truncate(path, path.stat().st_size // 2),
        lambda path: overwrite_bytes(path, 0, bytes(path.stat().st_size)),
        lambda path: overwrite_bytes(path, path.stat().st_size - 1, b"\xff"),
    ],
    ids=["missing", "empty", "other JSON", "truncated", "zeroed", "last byte"],
)
def test_damaged_entry_is_rebuilt_once(cache_directory, name, damage):
    directory = build_entry()
    expected = {path.name: path.read_bytes() for path in directory.iterdir()}
    damage(directory / name)
    build_entry()
    assert {path.name: path.read_bytes() for path in directory.iterdir()} == expected
    assert CacheEntry.from_location(HUB_ID, "int8").load_or_build(read_files, fail_build) == FILES


def test_each_file_is_synced_before_it_enters_the_entry(cache_directory, monkeypatch):
    directory, file_counts = CacheEntry.from_location(HUB_ID, "int8").directory, []
    monkeypatch.setattr(os, "fsync", lambda _: file_counts.append(len(list(directory.iterdir()))))
    build_entry()
    assert file_counts == [0, 1, 2]


def test_damaged_entry_that_cannot_be_rebuilt_is_a_model_error(cache_directory):
    def fill_disk(directory):
        raise OSError(28, "No space left on device")

    directory = build_entry()
    os.truncate(directory / "decoder.weights", 1)
    with pytest.raises(ModelError, match=f"{directory.name}.*No space"):
        CacheEntry.from_location(HUB_ID, "int8").load_or_build(read_files, fill_disk)


def test_entry_removed_between_verification_and_loading_is_rebuilt(cache_directory):
    pending_removals = [partial(shutil.rmtree, build_entry())]

    def remove_and_read(directory):
        if pending_removals:
            pending_removals.pop()()
        return read_files(directory)

    assert (
        CacheEntry.from_location(HUB_ID, "int8").load_or_build(remove_and_read, write_files)
        == FILES
    )


def test_conversion_removes_older_layouts_and_aborted_conversions(cache_directory, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(cache, "LAYOUT_VERSION", cache.LAYOUT_VERSION - 1)
        build_entry("openai/whisper-base")
    (cache_directory / RELEASED_ENTRY).mkdir()
    for name in RELEASED_FILE_NAMES:
        (cache_directory / RELEASED_ENTRY / name).touch()
    (cache_directory / f"{RELEASED_ENTRY}.lock").touch()
    write_files(cache_directory / "whisper-small-float32-0123456789ab.partial")
    name = build_entry().name
    assert {path.name for path in cache_directory.iterdir()} == {name, f"{name}.lock"}


def test_conversion_removes_only_the_earlier_state_of_a_local_model(cache_directory, tmp_path):
    location, same_name_location = (write_files(tmp_path / parent / "model") for parent in "ab")
    build_entry(location, "int8")
    build_entry(location, "float32")
    expected = {build_entry(same_name_location)}
    (location / "model.safetensors").touch()
    expected |= {build_entry(location, "int8"), build_entry(location, "torch16")}
    assert {path for path in cache_directory.iterdir() if path.is_dir()} == expected


def test_conversion_keeps_foreign_files_locked_entries_and_newer_layouts(
    cache_directory, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(cache, "LAYOUT_VERSION", cache.LAYOUT_VERSION + 1)
        kept_directories = [build_entry()]
    names = "my-model", f"{RELEASED_ENTRY}.backup", "a-int8-0123456789ab", RELEASED_ENTRY
    kept_directories += [write_files(cache_directory / name) for name in names]
    (cache_directory / "a-int8-0123456789ab" / "notes.txt").touch()
    kept_directories.append(cache_directory / "link-int8-0123456789ab")
    kept_directories[-1].symlink_to(write_files(tmp_path / "elsewhere"))
    with FileLock(cache_directory / f"{RELEASED_ENTRY}.lock"):
        build_entry()
    assert all(read_files(directory) == FILES for directory in kept_directories)


def test_model_is_unchanged_by_damage_before_loading_and_removal_after(
    model, tmp_path, monkeypatch
):
    tiny = model("tiny")
    expected = Transcriber(tiny).transcribe(SENTENCES[1], language="en")
    source = CacheEntry.from_location(HUB_ID, tiny.runtime.cache_variant).directory
    directory = shutil.copytree(source, tmp_path / source.name)
    monkeypatch.setenv("EARWITNESS_CACHE", str(tmp_path))
    weights_path, config_path = directory / "encoder1.weights", directory / "model.json"
    overwrite_bytes(weights_path, 0, bytes(weights_path.stat().st_size))
    overwrite_bytes(config_path, config_path.read_bytes().index(b"384"), b"999")

    assert load_model_config("tiny").width == 384
    rebuilt = load_model("tiny", threads=2, device="cpu")
    shutil.rmtree(directory)
    assert Transcriber(rebuilt).transcribe(SENTENCES[1], language="en") == expected
