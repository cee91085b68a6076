"""Write files atomically and no more readable than their source, and describe write errors."""

import errno
import os
import stat
import tempfile
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from earwitness.errors import FileError

_DEFAULT_MODE = 0o666  # before the umask
# What Windows reports for a file that another process has open: ERROR_ACCESS_DENIED from a
# rename onto it, and ERROR_SHARING_VIOLATION from a rename or a read of it.
_WINDOWS_FILE_IN_USE = (5, 32)


@dataclass(frozen=True)
class Permissions:
    """Mode bits, and the group that their group bits refer to (`None`: any group)."""

    mode: int
    group_id: int | None = None

    def intersect(self, other: Permissions) -> Permissions:
        """Return the permissions that both `self` and `other` grant."""
        mode = self.mode & other.mode
        group_ids = {self.group_id, other.group_id} - {None}
        if len(group_ids) > 1:
            return Permissions(mode & ~stat.S_IRWXG)
        return Permissions(mode, next(iter(group_ids), None))


UNRESTRICTED = Permissions(0o777)
OWNER_ONLY = Permissions(0o700)


def read_permissions(path: Path) -> Permissions | None:
    """Return the permissions of `path`, or `None` if it does not exist."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return Permissions(status.st_mode & UNRESTRICTED.mode, status.st_gid)


def get_permission_limit(sources: Sequence[Path | int], output_directory: Path) -> Permissions:
    """Return the widest permissions for a file derived from `sources` (paths or descriptors).

    A source is also protected by each directory above it that is not above the output too.
    """
    paths = [source for source in sources if isinstance(source, Path)]
    parents = {(path.resolve() if path.is_symlink() else path).parent for path in paths}
    directories = {each for parent in parents for each in (parent.resolve() / "_").parents}
    limit = UNRESTRICTED
    for source in *sources, *directories.difference((output_directory.resolve() / "_").parents):
        try:
            status = os.stat(source)
        except OSError:
            return OWNER_ONLY
        access = stat.S_IXOTH if stat.S_ISDIR(status.st_mode) else stat.S_IROTH
        if status.st_mode & access:
            continue
        if not status.st_mode & access << 3:  # the group's bit
            return OWNER_ONLY
        limit = limit.intersect(Permissions(0o770, status.st_gid))
    return limit


def apply_permissions(path: Path, permissions: Permissions) -> None:
    """Set the mode and group of `path`. If the group cannot be set, it gets what others get."""
    mode = permissions.mode
    if permissions.group_id is not None and permissions.group_id != path.stat().st_gid:
        try:
            os.chown(path, -1, permissions.group_id)
        except OSError:
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with suppress(OSError):  # FAT and some network file systems have no modes
        path.chmod(mode)


class StorageError(FileError):
    """No further output can be written either, as on a full disk."""


def prepare_directory(directory: Path, *, is_private: bool = False) -> None:
    """Create `directory`, and raise `FileError` if it is not writable, before any work is done.

    If `is_private`, only its owner has access, even if it existed with a wider mode.
    """
    try:
        mode = (OWNER_ONLY if is_private else UNRESTRICTED).mode
        directory.mkdir(mode, parents=True, exist_ok=True)
        if is_private:
            apply_permissions(directory, OWNER_ONLY)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise build_write_error(f"to the directory {directory}", error) from error


def write_atomically(
    path: Path,
    content: bytes,
    partial_name: str | None = None,
    *,
    limit: Permissions = UNRESTRICTED,
    inherited: Permissions | None = None,
) -> None:
    """Write `content` to a temporary file and rename it to `path`.

    Args:
        path: The destination. Missing parent directories are created.
        content: The complete content.
        partial_name: A fixed name for the temporary file, for a caller that holds a lock. The next
            write then removes what a killed process left.
        limit: The widest permissions of a new file. The umask applies too.
        inherited: The exact permissions of the file. Default: those of the file that it replaces.

    Raises:
        FileError: If the write fails. Any existing file is then unchanged.
    """
    temporary_path = path.with_name(partial_name or f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        permissions = inherited or read_permissions(path)
        creation_mode = _DEFAULT_MODE & (permissions or limit).mode
        try:
            temporary_path.unlink(missing_ok=True)
            with open(
                temporary_path, "xb", opener=lambda name, flags: os.open(name, flags, creation_mode)
            ) as file:
                if not permissions and limit.group_id is not None:
                    permissions = Permissions(
                        temporary_path.stat().st_mode & limit.mode, limit.group_id
                    )
                if permissions:
                    apply_permissions(temporary_path, permissions)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise build_write_error(str(path), error) from error


def build_write_error(
    target: str, error: OSError, advice: str = "choose another directory with -o"
) -> FileError:
    """Describe a failed write to `target`. `advice` is the remedy if the cause has none."""
    cause = f"cannot write {target} ({error.strerror})"
    if error.errno in {errno.ENOSPC, errno.EDQUOT}:
        return StorageError(f"{cause}; free some space and run the command again")
    if getattr(error, "winerror", None) in _WINDOWS_FILE_IN_USE:
        return FileError(f"{cause}; close the program that has it open, or check its permissions")
    return FileError(f"{cause}; {advice}")
