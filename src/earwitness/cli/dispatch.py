"""Parse the arguments, run the command, and map its outcome to an exit status."""

import io
import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

from earwitness.cli.commands import calibrate, evaluate, ground, render, serve, transcribe
from earwitness.cli.console import discard_output, log_to_console, logger
from earwitness.errors import EarwitnessError, OptionError

_COMMANDS = {
    "calibrate": calibrate,
    "evaluate": evaluate,
    "ground": ground,
    "render": render,
    "serve": serve,
}
_EPILOG = f"""\
examples:
  earwitness talk.mp4                                print timed lines
  earwitness talk.mp4 --model small -f srt -o out/   write out/talk.srt
  earwitness render out/talk.json -f vtt -o out/     another format, later

other commands (each has its own --help):
{"\n".join(f"  {name:<10} {module.DESCRIPTION}" for name, module in _COMMANDS.items())}

exit status: 0 success (also when there is no speech), 1 a file failed, 2 usage error
"""


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message}; see `{self.prog} --help`")


@log_to_console()
def dispatch_command(arguments: Sequence[str]) -> int:
    """Run the command that `arguments` names, or else `transcribe`, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    if arguments and arguments[0] in _COMMANDS:
        name, *arguments = arguments
        command = _COMMANDS[name]
        parser = _Parser(f"earwitness {name}", description=command.DESCRIPTION)
    else:
        command = transcribe
        parser = _Parser(
            "earwitness",
            usage="%(prog)s FILE... [options]",
            description=command.DESCRIPTION,
            epilog=_EPILOG,
            formatter_class=RawDescriptionHelpFormatter,
        )
    parser.suggest_on_error = True
    command.add_arguments(parser)
    parser.add_argument(
        "--log-level",
        choices=("debug", "info", "warning", "error"),
        default="info",
        help="what to log to stderr; debug traces every guard decision, with the transcribed text "
        "(default: %(default)s)",
    )
    if command is transcribe:
        parser.add_argument("--version", action="version", version=version("earwitness"))
    try:
        args = parser.parse_intermixed_args(arguments)
        logger.setLevel(args.log_level.upper())
        return 0 if command.run_command(args) else 1
    except EarwitnessError as error:
        logger.error(error)
        return 2 if isinstance(error, OptionError) else 1
    except BrokenPipeError:  # the reader has exited, as `head` does
        discard_output(sys.stdout)
        return 1
