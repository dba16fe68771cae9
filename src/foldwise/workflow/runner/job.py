"""Run one job. It writes to a scratch directory, which is atomically renamed to its output."""

import gc
import json
import os
import resource
import shutil
import sys
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from pathlib import Path

from foldwise.core.disk import find_disk_error
from foldwise.core.messages import UserError
from foldwise.workflow.runner import locks, paths, store
from foldwise.workflow.runner.settings import JobSettings

QUIET_VARIABLE = "FOLDWISE_REPORTS_ERRORS"
"""The environment variable set by `foldwise run`, which prints job errors itself."""
THREADS_VARIABLE = "FOLDWISE_THREADS"
_SETTINGS_DESCRIPTOR = 3
_MAX_ERROR_MESSAGES = 3


@dataclass
class Job:
    """The inputs, settings and output location of a running job."""

    output_directory: Path
    """The run's output directory."""
    job_directory: Path
    """The output of the Snakemake rule."""
    inputs: dict[str, list[Path]] = field(default_factory=dict)
    wildcards: dict[str, str] = field(default_factory=dict)
    params: str = "{}"
    sample_count: int = 0
    """The number of training samples, set by fit jobs."""
    block_numbers: list[int] = field(default_factory=list)
    """The blocks that those samples belong to, set by fit jobs."""
    thread_count: int = 1
    start_time: float = field(default_factory=time.monotonic)

    def parse_settings[S: JobSettings](self, settings_type: type[S]) -> S:
        return settings_type(**json.loads(self.params))

    def get_input(self, name: str) -> Path:
        [path] = self.inputs[name]
        return path

    @cached_property
    def scratch_directory(self) -> Path:
        directory = store.make_scratch_path(self.output_directory)
        directory.mkdir()
        return directory

    @property
    def archive_path(self) -> Path:
        """The path of the archive that downstream jobs read."""
        return self.scratch_directory / paths.JOB_ARCHIVE

    def prepare_result_path(self, name: str) -> Path:
        """Return the scratch path of the result `name`, creating its directory."""
        path = self.scratch_directory / paths.RESULTS / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def verify_result(self, job_directory: Path, result_name: str) -> Path:
        """Return the path of an upstream job's result after verifying its checksum."""
        name = f"{paths.RESULTS}/{result_name}"
        store.verify_checksum(
            self.output_directory,
            job_directory,
            name,
            store.Manifest.read(job_directory).outputs[name],
        )
        return job_directory / name

    def verify_model(self, job_directory: Path, result_name: str) -> Path:
        """Return the path of an upstream job's model after verifying both of its files."""
        self.verify_result(job_directory, result_name.replace(paths.MODEL, paths.TRAINING_DATA))
        return self.verify_result(job_directory, result_name)

    def validate_key(self, settings_hash: str) -> None:
        """Raise if the job's key does not start with `settings_hash`.

        A cluster job reads the study file again, and it may have been edited since the submission.
        """
        if not self.wildcards["key"].startswith(settings_hash):
            raise UserError(
                "The study file or foldwise's code changed during the run. Run the same command "
                "again."
            )

    def commit(self) -> None:
        """Write the manifest and rename the scratch directory to `job_directory`."""
        peak_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        inputs = [path for input_paths in self.inputs.values() for path in input_paths]
        store.Manifest(
            outputs=store.compute_checksums(self.scratch_directory),
            inputs=[os.path.relpath(path, self.output_directory) for path in inputs],
            wildcards=self.wildcards,
            samples=self.sample_count,
            block_numbers=self.block_numbers,
            seconds=round(time.monotonic() - self.start_time, 3),
            peak_mb=peak_rss >> (20 if sys.platform == "darwin" else 10),
        ).write(self.scratch_directory)
        store.commit_directory(self.scratch_directory, self.job_directory)


@dataclass(frozen=True)
class JobInvocation:
    """The description of a job that Snakemake passes on its standard input."""

    rule: str
    name: str
    output_directory: str
    job_directory: str
    error_log: str
    inputs: dict[str, list[str]]
    wildcards: dict[str, str]


def main() -> None:
    """Run the job described on standard input, with the settings on file descriptor 3."""
    invocation = JobInvocation(**json.load(sys.stdin))
    inputs = {name: list(map(Path, files)) for name, files in invocation.inputs.items()}
    with os.fdopen(_SETTINGS_DESCRIPTOR) as params:
        job = Job(
            Path(invocation.output_directory),
            Path(invocation.job_directory),
            inputs,
            invocation.wildcards,
            params.read(),
        )
    job.thread_count = int(os.environ.get(THREADS_VARIABLE, 1))
    console = os.fdopen(os.dup(2), "w")
    try:
        _redirect_output(job.output_directory / paths.format_log_path(invocation.name))
        _run_job(invocation.rule, job)
    except Exception as error:
        disk_error = find_disk_error(error, job.output_directory.absolute())
        message = str(disk_error) if disk_error else _format_error(error, invocation.name)
        # On a full disk each of these can fail, and the first frees space for the second.
        with suppress(OSError):
            shutil.rmtree(job.scratch_directory)
        with suppress(OSError):
            Path(invocation.error_log).write_text(message)
        if not disk_error:
            with suppress(OSError):
                traceback.print_exc()
        if QUIET_VARIABLE not in os.environ:
            print(f"Error: {message}", file=console, flush=True)
        sys.exit(1)
    try:
        print(
            f"{invocation.name}: finished in {time.monotonic() - job.start_time:.2f} s", flush=True
        )
    except OSError:  # a failing exit status would make Snakemake delete the committed output
        os._exit(0)
    _exit_without_cleanup()


def _exit_without_cleanup() -> None:
    """Skip interpreter shutdown, which takes 5% of a small job, unless threads are running."""
    sys.stdout.flush()
    if threading.active_count() == 1:
        os._exit(0)


def _redirect_output(log: Path) -> None:
    log.parent.mkdir(exist_ok=True)
    with log.open("w") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)


def _run_job(rule: str, job: Job) -> None:
    locks.disable_hdf5_locks()
    # A Snakemake module never runs `onstart`, so `publish` takes the lock itself.
    needs_lock = rule == "publish" and not locks.is_locked_by_parent(job.output_directory)
    with (
        locks.lock_as_owner(job.output_directory)
        if needs_lock
        else locks.lock_as_worker(job.output_directory)
    ):
        module = import_module(f"foldwise.workflow.jobs.{rule}")
        gc.freeze()
        gc.enable()  # disabled by scripts/job.py, because imports create no garbage
        job.start_time = time.monotonic()
        module.run(job)
        job.commit()


def read_distinct_errors(logs: dict[str, Path]) -> list[str]:
    """Return the distinct error messages in `logs`, which maps job names to error logs."""
    messages = {job: log.read_text() for job, log in sorted(logs.items()) if log.exists()}
    distinct = {message.replace(job, ""): message for job, message in messages.items() if message}
    return list(distinct.values())[:_MAX_ERROR_MESSAGES]


def _format_error(error: Exception, job_name: str) -> str:
    if isinstance(error, UserError):
        is_study_level = job_name in ("ingest", "split", "publish")
        return str(error) if is_study_level else f"{error} (In job {job_name}.)"
    if isinstance(error, MemoryError):
        return (
            f"Job {job_name} ran out of memory. Use fewer --cores, or lower `filters.top_variance`."
        )
    if isinstance(error, OSError):
        return (
            f"Job {job_name} failed: {error}. Fix the cause, then run the same command to resume."
        )
    return (
        f"Job {job_name} failed: {type(error).__name__}: {error}. See "
        f"{paths.format_log_path(job_name)}."
    )
