"""The entry point. It imports nothing slow until Ctrl-C can be handled."""

import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, or in `sys.argv`, and return its exit status."""
    try:
        from earwitness.cli.dispatch import dispatch_command

        return dispatch_command(sys.argv[1:] if arguments is None else arguments)
    except KeyboardInterrupt:
        return 130
