"""Atomic file writes. Uses only the standard library, because saving a model imports it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` when the block exits without an error.

    A symbolic link is followed. A device or a pipe, such as /dev/stdout, is written directly.
    """
    if path.exists() and not path.is_file():
        yield path
        return
    path = path.resolve()
    temporary_path = path.with_name(f".foldwise-{os.urandom(4).hex()}.partial")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        with suppress(FileNotFoundError, NotADirectoryError):
            temporary_path.unlink()
