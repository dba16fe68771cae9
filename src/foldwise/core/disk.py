"""Detection and reporting of a full disk or an exceeded quota."""

import errno
import os
import sys
from pathlib import Path
from tempfile import TemporaryFile

from foldwise.core.messages import UserError

_REMEDIES = {
    errno.ENOSPC: "Free some disk space",
    errno.EDQUOT: "Free some disk space or raise the quota",
    errno.EFBIG: "Raise the file size limit (ulimit -f)",
}
_PROBE_BYTES = 1 << 20


class DiskFullError(UserError):
    def __init__(self, path: Path | str, error_number: int) -> None:
        super().__init__(
            f"{path}: cannot be written: {os.strerror(error_number)}. {_REMEDIES[error_number]}, "
            "then run the same command again."
        )


def parse_disk_errno(text: str) -> int | None:
    """Return the errno described in `text`. HDF5 and Snakemake report it only as text."""
    return next(
        (error_number for error_number in _REMEDIES if os.strerror(error_number) in text), None
    )


def find_disk_error(error: BaseException | None, path: Path | str) -> DiskFullError | None:
    """Return a `DiskFullError` if `error` or one of its causes is a write that ran out of space.

    It names `path`, unless the error names a file outside it.
    """
    while error is not None:
        if isinstance(error, DiskFullError):
            return error
        if isinstance(error, OSError | RuntimeError) and (
            error_number := parse_disk_errno(str(error))
        ):
            filename = getattr(error, "filename", None)
            if isinstance(filename, str) and not Path(filename).absolute().is_relative_to(path):
                path = filename
            return DiskFullError(path, error_number)
        error = error.__cause__ or error.__context__
    return None


def require_free_space(directory: Path, byte_count: int) -> None:
    """Raise OSError unless `byte_count` bytes can be allocated, which also tests quotas."""
    with TemporaryFile(dir=directory) as file:
        if sys.platform == "linux":
            os.posix_fallocate(file.fileno(), 0, byte_count)
        else:
            file.write(bytes(min(byte_count, _PROBE_BYTES)))


def probe_disk(directory: Path) -> DiskFullError | None:
    """Return an error if `directory` is full, to explain a job that failed silently."""
    try:
        require_free_space(directory, _PROBE_BYTES)
    except OSError as error:
        return find_disk_error(error, directory.absolute())
    return None
