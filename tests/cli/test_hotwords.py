"""The value of --hotwords as a list of terms or a path."""

import os
from pathlib import Path

import pytest

from earwitness import OptionError
from earwitness.cli.hotwords import read_hotwords


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("value", ["terms.csv", "./glossary", "~/missing-glossary", "lists/names"])
def test_missing_hotwords_file_is_a_usage_error(value):
    os.mkdir("lists")
    with pytest.raises(OptionError, match="cannot read"):
        read_hotwords(value)


@pytest.mark.parametrize("value", ["Node.js", "TCP/IP", ".NET", "Ann,Bo", "robots.txt,"])
def test_hotwords_that_resemble_paths_are_terms(value, caplog):
    assert read_hotwords(value) == value
    assert not caplog.text


def test_hotword_that_may_be_a_file_name_logs_a_warning(caplog):
    assert read_hotwords("glossary") == "glossary"
    assert "no file glossary" in caplog.text


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")
def test_hotwords_are_read_from_a_pipe_and_a_single_line_is_split_at_commas():
    reader, writer = os.pipe()
    os.write(writer, b"Zyx,Grafana\n")
    os.close(writer)
    with open(reader):
        assert read_hotwords(f"/dev/fd/{reader}") == ["Zyx", "Grafana"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_hotwords_file_in_utf16_is_a_usage_error(encoding):
    Path("terms").write_text("Zyx\n", encoding)
    with pytest.raises(OptionError, match="not UTF-8"):
        read_hotwords("terms")
