"""Run Snakemake in this process for `foldwise run`, using its command-line parser."""

import gc
import os
import shutil
import signal
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from io import StringIO
from pathlib import Path
from tempfile import NamedTemporaryFile
from types import ModuleType
from typing import TYPE_CHECKING

from foldwise.core.disk import probe_disk
from foldwise.core.messages import UserError
from foldwise.workflow.runner import paths
from foldwise.workflow.runner.config import LOCAL_KEY, SNAPSHOT_KEY
from foldwise.workflow.runner.disk_errors import install_disk_error_filter
from foldwise.workflow.runner.job import QUIET_VARIABLE
from foldwise.workflow.runner.run_context import RunContext

if TYPE_CHECKING:
    from foldwise.workflow.runner.progress import RunStatus

_RESERVED_OPTIONS = ("config", "configfile", "directory", "snakefile")


def run_snakemake(context: RunContext, options: list[str]) -> RunStatus:
    """Run the workflow and return its status.

    The output directory is the working directory, so that its name never appears in a wildcard
    pattern.
    """
    gc.disable()  # imports create many objects and no garbage
    from snakemake.cli import args_to_api

    from foldwise.workflow.runner import progress

    output_directory = context.output_directory
    status = progress.LogHandler.status = progress.RunStatus(
        output_directory, len(context.declared_results)
    )
    _register_logger(progress)
    parser, args = _parse_options(options)
    gc.freeze()
    gc.enable()
    _prepare_environment()
    disk_filter = install_disk_error_filter(output_directory, is_silent=True)
    with _snapshot_study(context) as snapshot_path, _propagate_interrupt():
        args.snakefile = paths.get_bundle_directory() / "workflow" / "Snakefile"
        args.directory = output_directory
        args.config = ["out=.", f"{SNAPSHOT_KEY}={snapshot_path}"]
        if _is_local(args):
            args.config.append(f"{LOCAL_KEY}=1")
        succeeded = args_to_api(args, parser)
        disk_error = None if succeeded else disk_filter.error or probe_disk(output_directory)
    if succeeded:
        if status.has_log:
            with suppress(OSError):  # the results are complete without this line
                _log_cpu_seconds(output_directory)
        return status
    if disk_error:
        raise disk_error
    if not status.has_executed:
        raise UserError("Snakemake failed; its message is above.")
    raise UserError(status.format_error())


def _register_logger(module: ModuleType) -> None:
    from snakemake_interface_logger_plugins.registry import LoggerPluginRegistry

    LoggerPluginRegistry().register_plugin("snakemake_logger_plugin_foldwise", module)


def _is_local(args: Namespace) -> bool:
    return args.executor in (None, "local")


def _parse_options(options: list[str]) -> tuple[ArgumentParser, Namespace]:
    """Parse `options` and the profile, and default to this machine's core and memory limits."""
    import psutil
    from snakemake.utils import available_cpu_count
    from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

    # Cache keys, atomic outputs and the directory lock replace Snakemake's metadata and locks,
    # which go stale when a run is killed.
    arguments = [
        "--drop-metadata",
        "--ignore-incomplete",
        "--nolock",
        "--scheduler=greedy",
        *options,
    ]
    try:
        parser, args = _parse_quietly(arguments)
        if not _is_local(args):
            plugin = ExecutorPluginRegistry().get_plugin(args.executor)
            plugin.validate_settings(plugin.get_settings(args))
        elif not args.resources:
            available_megabytes = psutil.virtual_memory().available // 10**6
            parser, args = _parse_quietly([f"--resources=mem_mb={available_megabytes}", *arguments])
    except Exception as error:
        raise UserError(f"Snakemake could not start: {error}") from None
    for name in _RESERVED_OPTIONS:
        if getattr(args, name):
            raise UserError(
                f"--{name}: this Snakemake option is set by `foldwise run`. Edit the study file or "
                "--out, or run Snakemake directly."
            )
    args.logger = ["foldwise", *args.logger]
    if _is_local(args):
        args.cores = args.cores or args.jobs or available_cpu_count()
        # Rescheduling all pending jobs after each one finishes is quadratic in the fold count.
        args.scheduler_subsample = args.cores + 2
        args.max_jobs_per_timespan = None  # its timers wake the scheduler needlessly
    elif "--cores" in options:
        args.local_cores = args.cores
    return parser, args


def _parse_quietly(arguments: list[str]) -> tuple[ArgumentParser, Namespace]:
    """Parse `arguments`. On error, raise argparse's last line without its 120 lines of usage."""
    from snakemake.cli import parse_args

    with redirect_stderr(StringIO()) as stderr:
        try:
            return parse_args(arguments)
        except SystemExit as system_exit:
            if not system_exit.code:  # after --help
                raise
            raise UserError(stderr.getvalue().strip().rpartition("\n")[2]) from None


def _prepare_environment() -> None:
    os.environ[QUIET_VARIABLE] = "1"
    # jobs run in another directory, and must still find estimators
    if os.environ.get("PYTHONPATH"):
        directories = os.environ["PYTHONPATH"].split(os.pathsep)
        os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, directories))


@contextmanager
def _snapshot_study(context: RunContext) -> Iterator[Path]:
    """Yield the path of a copy of the study, for cluster jobs that parse the Snakefile later."""
    output_directory, is_new = context.output_directory, not context.output_directory.exists()
    snakemake_directory = output_directory / ".snakemake"
    snakemake_directory.mkdir(parents=True, exist_ok=True)
    try:
        with NamedTemporaryFile(
            "w", dir=snakemake_directory, prefix="study-", suffix=".json"
        ) as file:
            file.write(context.split_settings.to_json())
            file.flush()
            yield Path(file.name).relative_to(output_directory)
    finally:
        if is_new and not (output_directory / paths.PRIVATE).exists():  # a dry run or another query
            shutil.rmtree(snakemake_directory)
            with suppress(OSError):
                output_directory.rmdir()


@contextmanager
def _propagate_interrupt() -> Iterator[None]:
    """Re-raise Ctrl-C after the block, because Snakemake reports it as an ordinary failure."""
    interrupted = False

    def handle_interrupt(*_: object) -> None:
        nonlocal interrupted
        if not interrupted:  # a second one would abort the cancellation
            interrupted = True
            raise KeyboardInterrupt

    previous_handler = signal.signal(signal.SIGINT, handle_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    if interrupted:
        raise KeyboardInterrupt


def _log_cpu_seconds(output_directory: Path) -> None:
    times = os.times()
    snakemake_seconds = times.user + times.system
    job_seconds = times.children_user + times.children_system
    with (output_directory / paths.SNAKEMAKE_LOG).open("a") as log:
        print(
            f"CPU seconds: Snakemake {snakemake_seconds:.2f}, its local jobs {job_seconds:.2f}",
            file=log,
        )
