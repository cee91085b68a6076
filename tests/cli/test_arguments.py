"""The argument groups that commands share."""

import os
from argparse import ArgumentParser

import pytest

from earwitness.cli.arguments.model import add_model_arguments
from earwitness.cli.main import main


def test_device_flag_accepts_pytorch_names(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    add_model_arguments(parser := ArgumentParser(), "tiny")
    assert parser.parse_args(["--device", "mps"]).device == "cpu"
    assert parser.parse_args(["--device", "cuda:1"]).device == "cuda"
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "6"


@pytest.mark.parametrize(
    ("command", "flag", "value", "bounds"),
    [
        ("serve", "--port", "65536", "from 0 to 65535"),
        ("serve", "--max-requests", "0", ">= 1"),
        ("ground", "--seed", "-1", "from 0 to 4294967295"),
        ("ground", "--examples", "39", ">= 40"),
        ("calibrate", "--scenes", "49", ">= 50"),
    ],
)
def test_integer_flag_out_of_bounds_is_a_usage_error(command, flag, value, bounds, capsys):
    assert main([command, f"{flag}={value}"]) == 2
    assert f"{flag}: expected an integer {bounds}, got '{value}'" in capsys.readouterr().err
