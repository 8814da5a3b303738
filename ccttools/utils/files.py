"""Atomic file writes that preserve the permissions of the file they replace."""

import errno
import os
import secrets
import stat
from collections.abc import Buffer, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path


def resolve_destination(path: str | os.PathLike[str]) -> Path:
    """Return the absolute `path` with symbolic links resolved. Raise OSError unless a regular file can go there."""
    destination = Path(path).expanduser().resolve()
    if not destination.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the directory {destination.parent} does not exist.")
    if destination.exists() and not destination.is_file():
        raise FileExistsError(f"Cannot write {path}: it exists and is not a regular file.")
    return destination


def write_file(
    path: str | os.PathLike[str],
    *parts: Buffer,
    previous_status: os.stat_result | None = None,
    creation_mode: int = 0o666,
    before_rename: Callable[[], None] = lambda: None,
) -> None:
    """Write `parts` to a temporary file, call `before_rename`, and rename the file to `path`.

    It takes the mode, owner and group of the file that it replaces, or else those in `previous_status`.
    With neither, its mode is `creation_mode` less the umask.
    """
    destination = resolve_destination(path)
    status = destination.stat() if destination.exists() else previous_status
    temporary_path = destination.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with open(temporary_path, "xb", opener=partial(os.open, mode=0o600 if status else creation_mode)) as file:
            if status:
                _copy_permissions(status, temporary_path)
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        before_rename()
        temporary_path.replace(destination)
    except OSError as error:
        raise OSError(error.errno or errno.EIO, error.strerror or str(error), os.fspath(path)) from None
    finally:
        temporary_path.unlink(missing_ok=True)


def _copy_permissions(status: os.stat_result, path: Path) -> None:
    if hasattr(os, "chown"):
        with suppress(OSError):  # only a member can set the group, and only root the owner
            os.chown(path, -1, status.st_gid)
            os.chown(path, status.st_uid, -1)
    # Another group must not inherit the previous group's access.
    mode = stat.S_IMODE(status.st_mode) & (0o777 if path.stat().st_gid == status.st_gid else 0o707)
    with suppress(PermissionError):  # file systems without modes, such as FAT
        path.chmod(mode)
