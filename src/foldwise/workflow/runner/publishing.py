"""Replace one complete set of results with another.

Several files cannot be replaced atomically. The new set is therefore staged in
`results-being-published/`, then all old files are deleted, and only then are the new ones linked
in. A kill at that point leaves part of one set, never a mixture, and the complete new set in the
staging directory.
"""

import os
import shutil
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from foldwise.core.messages import UserError, format_examples
from foldwise.workflow.runner import paths, store
from foldwise.workflow.runner.output_directory import PublishedResults


def publish_results(
    output_directory: Path,
    job_directories: Iterable[Path],
    plan_key: str,
    report_key: str,
    study: dict[str, Any] | None = None,
) -> None:
    """Publish the result files of `job_directories`.

    The two keys and `study` are recorded in `PublishedResults`.
    """
    finish_publishing(output_directory)
    staging_directory = store.make_scratch_path(output_directory)
    try:
        files, backup_paths = _stage_results(output_directory, job_directories, staging_directory)
        PublishedResults(files, plan_key, report_key, backup_paths, study or {}).write(
            staging_directory / paths.STAGING_RECORD
        )
    except OSError, UserError:
        shutil.rmtree(staging_directory, ignore_errors=True)
        raise
    with _block_signals():
        staging_directory.rename(output_directory / paths.STAGING)
        finish_publishing(output_directory)


def _stage_results(
    output_directory: Path, job_directories: Iterable[Path], staging_directory: Path
) -> tuple[dict[str, store.Checksum], list[str]]:
    """Stage the result files. Return their checksums, and the backup paths of edited results."""
    previous = PublishedResults.read(output_directory)
    current_checksums = {
        name: store.compute_checksum(output_directory / name)
        for name in previous.files
        if (output_directory / name).is_file()
    }
    files = {}
    for job_directory in job_directories:
        for name, checksum in store.Manifest.read(job_directory).results.items():
            files[name] = checksum
            store.verify_checksum(
                output_directory, job_directory, f"{paths.RESULTS}/{name}", checksum
            )
            source = job_directory / paths.RESULTS / name
            if current_checksums.get(name) == checksum:
                _link_file(output_directory / name, staging_directory / name)
            # large and never edited, so link instead of copying
            elif name.startswith("folds/"):
                _link_file(source, staging_directory / name)
            else:
                _copy_file(source, staging_directory / name)
            # Snakemake treats a result older than its plan as outdated
            os.utime(staging_directory / name)
    _validate_no_conflicts(output_directory, previous, [*files, paths.STAGING])

    edited = {
        name: file_checksum
        for name, file_checksum in current_checksums.items()
        if file_checksum != previous.files[name]
    }
    backup_paths = {
        name: f"{paths.EDITED_BACKUPS}/{crc:08x}/{name}" for name, (_, crc) in edited.items()
    }
    for name, backup_path in backup_paths.items():
        _copy_file(output_directory / name, output_directory / backup_path)
    return files, list(backup_paths.values())


def finish_publishing(output_directory: Path) -> None:
    """Move any staged results into `output_directory`. Safe to kill and repeat at any point."""
    staging_directory = output_directory / paths.STAGING
    staged = PublishedResults.read_pending(output_directory)
    if staged is None:
        return
    previous = PublishedResults.read(output_directory)
    record_path = store.make_scratch_path(output_directory)
    staged.write(record_path)  # before any deletion, since it fails on a full disk
    # The report is deleted first and linked last, so its presence implies a complete set.
    for name in sorted(previous.files, key=lambda name: name != paths.REPORT):
        (output_directory / name).unlink(missing_ok=True)
    record_path.replace(output_directory / paths.PUBLISHED)
    for name in sorted(staged.files, key=lambda name: name == paths.REPORT):
        _link_file(staging_directory / name, output_directory / name)
    store.remove_path(output_directory, staging_directory)
    for name in previous.files.keys() - staged.files.keys():
        with suppress(OSError):  # non-empty directories stay
            os.removedirs((output_directory / name).parent)


def prune_job_directories(output_directory: Path, current_directories: Iterable[Path]) -> None:
    """Delete all job directories and logs except those of `current_directories`."""
    current_keys = {(job.parent.name, job.name) for job in current_directories}
    job_names = {name for name, _ in current_keys}
    for job in (output_directory / paths.JOBS).iterdir():
        for path in job.glob("*") if job.name in job_names else [job]:
            if (job.name, path.name.removesuffix(".log")) not in current_keys:
                store.remove_path(output_directory, path)
    for log in (output_directory / paths.LOGS).glob("*.log"):
        if paths.is_job_log(log.name) and log.stem not in job_names:
            log.unlink()
    # written by foldwise 0.1.0
    for name in ("blocks", "errors", "checksums.json", paths.PLAN):
        store.remove_path(output_directory, output_directory / paths.PRIVATE / name)


def _validate_no_conflicts(
    output_directory: Path, previous: PublishedResults, names: list[str]
) -> None:
    conflicts = {
        name
        for name in names
        if name not in previous.files and os.path.lexists(output_directory / name)
    }
    directories = {str(parent) for name in names for parent in Path(name).parents}
    conflicts |= {name for name in directories if (output_directory / name).is_file()}
    if conflicts:
        raise UserError(
            f"{output_directory.absolute()}: new results have the same paths as files that "
            f"foldwise did not write: {format_examples(sorted(conflicts))}. Move those files, then "
            "run the same command again; nothing is refitted."
        )


def _copy_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def _link_file(source: Path, target: Path) -> None:
    """Hard-link `source` to `target`, which uses no additional space, or copy it if that fails."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(source.resolve())
    except OSError:  # no hard links on this file system
        _copy_file(source, target)


@contextmanager
def _block_signals() -> Iterator[None]:
    previous_mask = signal.pthread_sigmask(
        signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    )
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
