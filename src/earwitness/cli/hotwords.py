"""Read the value of `--hotwords`, which is a list of terms or the path of a file."""

import os
import re
from pathlib import Path

from earwitness.cli.console import logger
from earwitness.errors import OptionError

# A slash or a dot alone does not make a path: TCP/IP and Node.js are terms.
_PATH_PATTERN = re.compile(
    r"^(\.{0,2}|~|[a-z]:)[/\\]|\.(txt|text|csv|tsv|lst|list|dic|md|json|ya?ml|xlsx?|docx?)$",
    re.IGNORECASE,
)


def read_hotwords(value: str | None) -> list[str] | str | None:
    """Return the terms in the file `value`, or `value` itself if it is not a path."""
    if not value:
        return value
    if os.path.exists(value) and not os.path.isdir(value):  # including a pipe
        return _read_file(value)
    if "," in value:
        return value
    if _PATH_PATTERN.search(value) or os.path.isdir(os.path.dirname(value)):
        return _read_file(value)
    if re.fullmatch(r"[a-z0-9_./\\-]+", value):
        logger.warning("--hotwords: there is no file %s, so it is used as a term", value)
    return value


def _read_file(path: str) -> list[str]:
    try:
        text = Path(os.path.expanduser(path)).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise OptionError(
            f"--hotwords: cannot read {path} ({error.strerror}); "
            "correct the path, or add a trailing comma if it is a term"
        ) from error
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise OptionError(f"--hotwords: {path} is not UTF-8 text; save it as UTF-8")
    lines = text.strip().splitlines()
    return lines[0].split(",") if len(lines) == 1 else text.splitlines()
