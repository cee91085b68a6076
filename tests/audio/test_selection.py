from argparse import ArgumentParser

import pytest

from earwitness import OptionError
from earwitness.asr.options import validate_options
from earwitness.cli.commands.transcribe import add_input_arguments, get_input_options
from earwitness.models.registry import get_capabilities


def test_start_and_end_flags_parse_timestamps():
    add_input_arguments(parser := ArgumentParser(exit_on_error=False))
    request = get_input_options(parser.parse_args(["--start", "1:30", "--end", "01:02:03,500"]))
    assert (request["start"], request["end"]) == (90, 3723.5)
    for text in ("1:99", "1,500", "nan", "soon"):
        with pytest.raises(Exception, match="not a time"):
            parser.parse_args(["--start", text])


@pytest.mark.parametrize(
    "options",
    [
        {"track": 0},
        {"start": -1},
        {"start": "1:30"},
        {"start": 5, "end": 5},
        {"end": float("nan")},
        {"max_duration": 0},
        {"channels": "left"},
        {"speakers": "A,B"},
    ],
    ids=str,
)
def test_invalid_selection_raises_option_error(options):
    with pytest.raises(OptionError):
        validate_options(get_capabilities("tiny"), options)
