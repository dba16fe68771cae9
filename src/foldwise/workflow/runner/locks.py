"""File locks on an output directory. The operating system releases them if a run is killed.

A run holds `owner.lock` exclusively. Its jobs hold `workers.lock` shared, and the next run waits
for it.
"""

import errno
import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from foldwise.core.messages import UserError
from foldwise.workflow.runner import paths

_IN_USE_MESSAGE = "another run is using this directory. Wait for it, or choose another --out."
_LOCK_VARIABLE = "FOLDWISE_HOLDS"
_KERNEL_ENOTSUPP = 524  # from NFS and Cray's DVS; Python has no name for it
_UNSUPPORTED_ERRNOS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, _KERNEL_ENOTSUPP)


def disable_hdf5_locks() -> None:
    """Disable HDF5's file locking, which fails on some file systems.

    No file is read while it is being written. HDF5 reads the variable at import.
    """
    os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")


def _open_lock_file(output_directory: Path, name: str) -> IO[str]:
    return (output_directory / paths.PRIVATE / f"{name}.lock").open("a+")


def _try_lock(file: IO[str], mode: int) -> bool:
    """Lock `file`. Return False if the file system, such as Lustre, does not support `flock`."""
    try:
        fcntl.flock(file, mode)
    except OSError as error:
        if error.errno in _UNSUPPORTED_ERRNOS:
            return False
        raise
    return True


@contextmanager
def lock_as_owner(output_directory: Path) -> Iterator[None]:
    """Lock `output_directory` exclusively, after any orphaned jobs of a killed run have ended."""
    with _open_lock_file(output_directory, "owner") as owner, ExitStack() as stack:
        try:
            if not _try_lock(owner, fcntl.LOCK_EX | fcntl.LOCK_NB):
                stack.enter_context(_lock_with_pid_file(output_directory))
        except BlockingIOError:
            raise UserError(f"{output_directory.absolute()}: {_IN_USE_MESSAGE}") from None
        _wait_for_workers(output_directory)
        os.environ[_LOCK_VARIABLE] = str(output_directory.resolve())
        yield


def is_locked_by_parent(output_directory: Path) -> bool:
    """Return True if the process that started this one has locked `output_directory`."""
    return os.environ.get(_LOCK_VARIABLE) == str(output_directory.resolve())


@contextmanager
def lock_as_worker(output_directory: Path) -> Iterator[None]:
    with _open_lock_file(output_directory, "workers") as workers:
        _try_lock(workers, fcntl.LOCK_SH)
        yield


def wait_for_orphans(output_directory: Path) -> None:
    """Wait for the jobs of a killed run to end, so that their work is not planned again."""
    # A new, locked or read-only directory has no orphaned jobs.
    with suppress(OSError), _open_lock_file(output_directory, "owner") as owner:
        _try_lock(owner, fcntl.LOCK_SH | fcntl.LOCK_NB)
        _wait_for_workers(output_directory)


def _wait_for_workers(output_directory: Path) -> None:
    with _open_lock_file(output_directory, "workers") as workers:
        try:
            _try_lock(workers, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print("Waiting for an earlier run's jobs to end.", file=sys.stderr)
            _try_lock(workers, fcntl.LOCK_EX)


@contextmanager
def _lock_with_pid_file(output_directory: Path) -> Iterator[None]:
    """Emulate a lock: create a PID file, and raise if another live process has one."""
    import psutil

    directory, host = output_directory.absolute() / paths.PRIVATE, os.uname().nodename
    pid_file = directory / f"{os.getpid()}@{host}.owner"
    pid_file.touch()
    try:
        for other_file in set(directory.glob("*.owner")) - {pid_file}:
            pid, _, other_host = other_file.stem.partition("@")
            if other_host != host or psutil.pid_exists(int(pid)):
                raise UserError(
                    f"{directory.parent}: {_IN_USE_MESSAGE} If process {pid} on {other_host} has "
                    f"ended, delete {other_file}."
                )
            other_file.unlink(missing_ok=True)
        note = f"Note: {directory.parent} has no file locks; {pid_file.name} marks it as in use."
        print(note, file=sys.stderr)
        yield
    finally:
        pid_file.unlink()
