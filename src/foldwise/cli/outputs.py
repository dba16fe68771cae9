"""Output files of the commands: atomic writes, and protection against overwriting."""

import csv
import gzip
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from foldwise.core.disk import DiskFullError, parse_disk_errno
from foldwise.core.messages import UserError
from foldwise.io.atomic import write_atomically
from foldwise.io.tsv import find_table_suffix
from foldwise.workflow.runner import output_directory

_EXTENSION = re.compile(r"(?i)\.(?!\d+$)[a-z\d]+$")
"""A numeric suffix, as in `scores-0.5`, is not an extension."""
MODEL_EXTENSIONS = (".foldwise",)
STUDY_EXTENSIONS = (".yaml", ".yml")
_PREDICTIONS_HEADER = re.compile(
    r"sample\t(predicted\t(lower\tupper|(p_[^\t]*\t)+doubt)|risk\t(survival_[^\t]*\t)+risk_group)"
    r"\toutlier(\toutlier_[^\t]*)*\tmodel(\ttruth(\ttime\tevent)?\tleft_out)?"
)
_MAX_LINE_LENGTH = 1 << 16


def validate_extension(
    output_path: Path, extensions: tuple[str, ...], option: str = "--out"
) -> None:
    """Raise if `output_path` has an extension that is not in `extensions`. It may have none."""
    is_expected = output_path.name.lower().endswith(tuple(map(str.lower, extensions)))
    if _EXTENSION.search(output_path.name) and not is_expected:
        *leading, last = extensions[:4]
        choices = f"{', '.join(leading)} or {last}" if leading else last
        raise UserError(
            f"{option}: this command writes no {output_path.suffix} file. End the name in "
            f"{choices}."
        )


def validate_new_file(output_path: Path) -> None:
    if output_path.exists():
        raise UserError(f"--out: {output_path} exists already. Remove it, or choose another name.")


def get_metrics_path(output_path: Path) -> Path:
    suffix = find_table_suffix(output_path)
    stem = output_path.name[: -len(suffix)] if suffix else output_path.stem
    return output_path.with_name(f"{stem}.metrics.tsv")


def is_predictions_table(rows: list[list[str]]) -> bool:
    return bool(_PREDICTIONS_HEADER.fullmatch("\t".join(rows[0])))


def find_overwrite_conflict(
    path: Path, inputs: Iterable[Path], is_replaceable: Callable[[list[list[str]]], bool]
) -> str | None:
    """Return why `path` must not be overwritten, or None.

    `is_replaceable` receives the first two rows of the file.
    """
    if not path.exists():
        return None
    if path.is_dir():
        return "is a directory"
    if any(input_path.exists() and path.samefile(input_path) for input_path in inputs):
        return "is one of the inputs"
    if output_directory.is_result_file(path):
        return "is a result file of a run"
    if path.stat().st_size and not is_replaceable(_read_first_rows(path)):
        return "exists, and is not an unedited output of `foldwise predict`"
    return None


def _read_first_rows(path: Path) -> list[list[str]]:
    try:
        with path.open("rb") as file:
            is_compressed = file.read(2) == b"\x1f\x8b"
        open_file = gzip.open if is_compressed else open
        with open_file(path, "rt", encoding="utf-8") as file:
            lines = [file.readline(_MAX_LINE_LENGTH) for _ in range(2)]
        return list(csv.reader(lines, delimiter="\t" if "\t" in lines[0] else ","))
    except OSError, EOFError, UnicodeError, csv.Error:
        return [[], []]


@contextmanager
def write_output(path: Path) -> Iterator[Path]:
    """Write atomically, creating parent directories and reporting failure as `UserError`."""
    try:
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            yield temporary_path
    except BrokenPipeError:  # the reader of /dev/stdout has exited
        raise
    except OSError as error:
        if error_number := parse_disk_errno(str(error)):
            raise DiskFullError(path.resolve(), error_number) from None
        raise UserError(f"{path.resolve()}: {error.strerror}. Nothing was written.") from None
