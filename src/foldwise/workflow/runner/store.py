"""Job directories. Each is created atomically, with a manifest of its files."""

import json
import os
import shutil
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from foldwise.core.messages import UserError
from foldwise.workflow.runner import paths

type Checksum = list[int]
"""A file's size and its CRC-32."""


@dataclass(frozen=True)
class Manifest:
    outputs: dict[str, Checksum]
    """By path relative to the job directory."""
    inputs: list[str] = field(default_factory=list)
    """Relative to the output directory."""
    wildcards: dict[str, str] = field(default_factory=dict)
    samples: int = 0
    """The number of training samples of a fit job."""
    block_numbers: list[int] = field(default_factory=list)
    """The blocks that those samples belong to. Empty before 0.3.0."""
    seconds: float = 0
    peak_mb: int = 0

    @property
    def key(self) -> str:
        return self.wildcards["key"]

    @property
    def results(self) -> dict[str, Checksum]:
        """The outputs to publish, by path relative to the output directory."""
        prefix = f"{paths.RESULTS}/"
        result_names = [name for name in self.outputs if name.startswith(prefix)]
        return {name.removeprefix(prefix): self.outputs[name] for name in result_names}

    @classmethod
    def read(cls, directory: Path) -> Self:
        return cls(**json.loads((directory / paths.MANIFEST).read_text()))

    def write(self, directory: Path) -> None:
        (directory / paths.MANIFEST).write_text(json.dumps(asdict(self), indent=1))


def compute_checksum(path: Path) -> Checksum:
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 22):
            crc = zlib.crc32(chunk, crc)
        return [file.tell(), crc]


def compute_checksums(directory: Path) -> dict[str, Checksum]:
    files = sorted(path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): compute_checksum(path) for path in files}


def has_expected_sizes(directory: Path, files: dict[str, Checksum]) -> bool:
    """Return True if all `files` exist with their recorded sizes. No file is read."""
    try:
        return all((directory / name).stat().st_size == size for name, (size, _) in files.items())
    except OSError:
        return False


def is_complete(directory: Path) -> bool:
    try:
        return has_expected_sizes(directory, Manifest.read(directory).outputs)
    except OSError, ValueError:  # not run yet, or truncated by a power failure
        return False


def make_scratch_path(output_directory: Path) -> Path:
    """Return an unused path that can be renamed atomically within `output_directory`."""
    (output_directory / paths.SCRATCH).mkdir(parents=True, exist_ok=True)
    return output_directory / paths.SCRATCH / os.urandom(8).hex()


def commit_directory(scratch_directory: Path, directory: Path) -> None:
    directory.parent.mkdir(parents=True, exist_ok=True)
    try:
        scratch_directory.rename(directory)
    except OSError:
        # An orphaned cluster job may have finished first. Equal keys imply equal files.
        if not is_complete(directory):
            raise
        shutil.rmtree(scratch_directory)


def remove_path(output_directory: Path, path: Path) -> None:
    """Delete `path`. A directory is renamed first, so a kill cannot leave part of it behind."""
    if path.is_dir():
        shutil.rmtree(path.rename(make_scratch_path(output_directory)))
    else:
        path.unlink(missing_ok=True)


def verify_checksum(
    output_directory: Path, directory: Path, name: str, expected: Checksum | None
) -> None:
    """Raise if the checksum of the file `name` in `directory` is not `expected`.

    `directory` is then deleted, so that the next run repeats its job.
    """
    path = directory / name
    if not path.is_file() or compute_checksum(path) != expected:
        remove_path(output_directory, directory)
        raise UserError(
            f"{Path(name).name} of job {directory.parent.name} was changed after it was written: "
            "its checksum differs from the manifest. Run the same command again to regenerate it."
        )
