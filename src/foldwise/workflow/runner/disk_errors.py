"""Handle a full disk in Snakemake: one error message instead of tracebacks, and no lost results."""

import logging
import re
from pathlib import Path
from typing import Any

from foldwise.core.disk import DiskFullError, parse_disk_errno
from foldwise.workflow.runner import paths

_RESULT_PATTERN = re.compile(f"{paths.READABLE_RESULT}|{paths.BINARY_RESULT}")
_FILENAME_PATTERN = re.compile(r"\[Errno \d+\] [^:\n]+: '([^'\n]+)'")


class DiskErrorFilter(logging.Filter):
    """Rewrites the first log record about a full disk, and drops the later ones."""

    def __init__(self, output_directory: Path, is_silent: bool) -> None:
        super().__init__()
        self.output_directory, self.is_silent = output_directory.absolute(), is_silent
        self.error: DiskFullError | None = None

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        text = record.getMessage()
        error_number = parse_disk_errno(text)
        if error_number is None:
            return True
        if self.error:
            return False
        match = _FILENAME_PATTERN.search(text)
        path = Path(match[1]).absolute() if match else self.output_directory
        self.error = DiskFullError(
            self.output_directory if path.is_relative_to(self.output_directory) else path,
            error_number,
        )
        record.msg, record.args, record.exc_info = f"Error: {self.error}", (), None
        return not self.is_silent


def disable_result_backups(output_directory: Path) -> None:
    """Stop Snakemake from backing up, restoring and deleting the results in `output_directory`.

    The rules that declare the results run no command, so there is nothing to roll back. On a full
    disk, Snakemake would restore a truncated backup over a result, or delete one that has none.
    """
    from snakemake import persistence

    mixin: Any = getattr(persistence, "FileBackupMixin", None)
    if mixin is None:
        return
    backup_output, restore_output = mixin.backup_output, mixin.restore_output
    directory = output_directory.absolute()

    def is_result(path: Path) -> bool:
        path = path.absolute()
        return path.is_relative_to(directory) and bool(
            _RESULT_PATTERN.fullmatch(path.relative_to(directory).as_posix())
        )

    def backup_unless_result(self: Any, path: Path) -> None:
        if not is_result(path):
            backup_output(self, path)

    def restore_unless_result(self: Any, path: Path) -> bool:
        return is_result(path) or restore_output(self, path)

    mixin.backup_output, mixin.restore_output = backup_unless_result, restore_unless_result


def install_disk_error_filter(output_directory: Path, is_silent: bool = False) -> DiskErrorFilter:
    """Return the filter on Snakemake's logger, installing it on the first call.

    With `is_silent`, nothing is logged, and the caller reports the filter's `error`.
    """
    from snakemake.logging import logger

    logging.raiseExceptions = False  # else each record that a log file rejects prints a traceback
    for installed in logger.filters:
        if isinstance(installed, DiskErrorFilter):
            return installed
    disk_filter = DiskErrorFilter(output_directory, is_silent)
    logger.addFilter(disk_filter)
    return disk_filter
