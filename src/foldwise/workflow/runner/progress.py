"""The Snakemake logger plugin of `foldwise run`: progress bar, log file and error reporting."""

import sys
from contextlib import suppress
from dataclasses import dataclass, field
from logging import ERROR, LogRecord
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

from foldwise.core.messages import format_count
from foldwise.workflow.runner import paths
from foldwise.workflow.runner.job import read_distinct_errors

if TYPE_CHECKING:
    from rich.progress import Progress

_RESULT_RULES = ("readable_result", "binary_result")
_COMMANDLESS_RULES = ("all", "request", *_RESULT_RULES)
_SETUP_AND_PUBLISH_RULES = ("ingest", "split", "publish")
RESUME_HINT = "Run the same command to resume."


@dataclass(frozen=True)
class JobFailure:
    job: str
    error_log: Path | None
    """The file with the job's error message, if it could write one."""
    message: str | None
    """The executor's message."""


@dataclass
class RunStatus:
    """The outcome of one Snakemake invocation."""

    output_directory: Path
    declared_result_count: int
    """The number of result files that the workflow declares before they exist."""
    has_log: bool = False
    has_executed: bool = False
    """False for a dry run, `--dag` and other queries."""
    has_run_jobs: bool = False
    """Whether any job ran between the checkpoint and `publish`."""
    failures: dict[int, JobFailure] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)

    def format_error(self) -> str:
        log = self.output_directory / paths.SNAKEMAKE_LOG
        details = f"Details: {log}" if self.has_log else ""
        failures = sorted(self.failures.values(), key=lambda failure: failure.job)
        if messages := read_distinct_errors(
            {failure.job: failure.error_log for failure in failures if failure.error_log}
        ):
            return "\n".join(messages)
        if not failures:
            first_lines = "\n".join(self.errors).splitlines()[:4]
            return "\n".join(["Snakemake failed:", *first_lines, details]).strip()
        job = failures[0].job
        executor_message = "\n".join((failures[0].message or "").splitlines()[:2])
        if executor_message:
            return f"Job {job} failed on the cluster: {executor_message}\n{RESUME_HINT} {details}"
        return (
            f"Job {job} was killed or could not start, usually because it exceeded a memory, disk "
            f"or time limit. {RESUME_HINT} {details}"
        )


class LogHandler(LogHandlerBase):
    """Sends Snakemake's messages to the log file if jobs run, and otherwise to the terminal."""

    writes_to_stream = True
    writes_to_file = False
    has_filter = False
    has_formatter = False
    needs_rulegraph = False
    status: RunStatus

    def __post_init__(self) -> None:
        self._buffered_lines: list[str] = []
        self._log_file: IO[str] | None = None
        self._progress_bar: Progress | None = None
        self._rule_by_id: dict[int, str] = {}
        self._name_by_id: dict[int, str] = {}
        self._commandless_count = 0
        self._finished_count = 0
        self._has_started_progress = False

    def emit(self, record: LogRecord) -> None:
        fields: dict[str, Any] = vars(record)
        event, status = fields.get("event"), self.status
        if event == LogEvent.WORKFLOW_STARTED:
            status.has_executed = not self.common_settings.dryrun
        elif event == LogEvent.RUN_INFO:
            self._commandless_count = self._count_commandless_jobs(fields["stats"])
        elif event == LogEvent.JOB_STARTED:
            self._open_log()
        elif event == LogEvent.JOB_INFO:
            self._record_job(fields["jobid"], fields["rule_name"], fields["wildcards"])
        elif event == LogEvent.JOB_FINISHED:
            status.failures.pop(fields["job_id"], None)  # from an earlier attempt
            if self._rule_by_id.get(fields["job_id"]) not in _COMMANDLESS_RULES:
                self._finished_count += 1
        elif event == LogEvent.JOB_ERROR:
            name = self._name_by_id.get(fields["jobid"], fields["rule_name"])
            log = status.output_directory / fields["log"][0] if fields["log"] else None
            status.failures[fields["jobid"]] = JobFailure(name, log, fields["rule_msg"])
        elif event == LogEvent.PROGRESS:
            self._show_progress(fields["total"] - self._commandless_count)
        elif record.levelno >= ERROR:
            status.errors.append(record.getMessage())
        self._write(self.format(record))

    def _count_commandless_jobs(self, job_counts: dict[str, int]) -> int:
        result_count = sum(job_counts.get(rule, 0) for rule in _RESULT_RULES)
        if "split" in job_counts:  # after the checkpoint, only declared results stay in the DAG
            result_count = min(result_count, self.status.declared_result_count)
        return result_count + job_counts.get("all", 0) + job_counts.get("request", 0)

    def _record_job(self, job_id: int, rule: str, wildcards: dict[str, str]) -> None:
        self._rule_by_id[job_id] = rule
        self._name_by_id[job_id] = paths.format_job_name_from_wildcards(rule, wildcards)
        if rule not in (*_COMMANDLESS_RULES, *_SETUP_AND_PUBLISH_RULES):
            self.status.has_run_jobs = True

    def _show_progress(self, total: int) -> None:
        """Update the progress display. It starts after the checkpoint, which determines `total`."""
        if not self.status.has_run_jobs:
            return
        if not self._has_started_progress:
            self._has_started_progress = True
            if sys.stdout.isatty():
                self._progress_bar = _start_progress_bar()
            else:
                print(f"Running {format_count(total, 'job')}.", flush=True)
        if self._progress_bar:
            self._progress_bar.update(
                self._progress_bar.task_ids[0], completed=self._finished_count, total=total
            )

    def _open_log(self) -> None:
        """Open the log file when the first job starts. Until then, another run may be using it."""
        if self._log_file is None:
            path = self.status.output_directory / paths.SNAKEMAKE_LOG
            try:
                path.parent.mkdir(exist_ok=True)
                self._log_file = path.open("w", buffering=1, errors="backslashreplace")
                self.status.has_log = True
            except OSError as error:
                self.status.errors.append(str(error))

    def _write(self, text: str) -> None:
        self._buffered_lines.append(f"{text}\n")
        if self._log_file:
            try:
                self._log_file.writelines(self._buffered_lines)
            except OSError as error:  # a full disk, which the jobs also report
                self.status.errors.append(str(error))
            self._buffered_lines.clear()

    def close(self) -> None:
        if self._progress_bar:
            self._progress_bar.stop()
        if not self.status.has_executed:
            stream = sys.stdout if self.common_settings.dryrun else sys.stderr
            stream.writelines(self._buffered_lines)
        self._buffered_lines.clear()
        if self._log_file:
            with suppress(OSError):  # a full disk
                self._log_file.close()
        super().close()


def _start_progress_bar() -> Progress:
    from rich import progress

    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
    bar = progress.Progress("Jobs", *columns, refresh_per_second=2)
    bar.add_task("")
    bar.start()
    return bar
