"""The Snakefile's interface to foldwise: each rule's paths, settings and resources.

Nothing here reads a table, and only `lock_output_directory` modifies the output directory.
"""

import atexit
import json
import os
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from snakemake.io import ancient, local

from foldwise.core.disk import find_disk_error, probe_disk
from foldwise.core.messages import UserError
from foldwise.workflow.runner import locks, paths, publishing, resources
from foldwise.workflow.runner.config import LOCAL_KEY, can_replace_results, load_study_from_config
from foldwise.workflow.runner.disk_errors import disable_result_backups, install_disk_error_filter
from foldwise.workflow.runner.job import QUIET_VARIABLE, JobInvocation, read_distinct_errors
from foldwise.workflow.runner.output_directory import PublishedResults
from foldwise.workflow.runner.plan import PLANNED_RULES, Plan
from foldwise.workflow.runner.run_context import RunContext
from foldwise.workflow.runner.slurm import patch_slurm_plugin

type Wildcards = Any
"""Snakemake's wildcards object, with one attribute per wildcard."""
type InputFunction = Callable[[Wildcards], list[str]]


@contextmanager
def _exit_on_user_error(output_directory: Path) -> Iterator[None]:
    """Exit with the message of a `UserError` or `OSError`, without Snakemake's traceback."""
    try:
        yield
    except (UserError, OSError) as error:
        sys.exit(f"Error: {find_disk_error(error, output_directory.absolute()) or error}")


class WorkflowAdapter:
    """Provides the input functions, params and resources of the Snakefile's rules."""

    def __init__(self, config: Mapping[str, Any], config_files: Sequence[Path]) -> None:
        self._output_pattern = Path(str(config.get("out", "results")))
        self._is_local = LOCAL_KEY in config
        self._start_time = time.time()
        self._plans: dict[tuple[str, str], Plan] = {}
        self._estimates: dict[str, resources.ResourceEstimate] = {}
        patch_slurm_plugin()
        with _exit_on_user_error(self._output_pattern):
            if {"{", "}"} & set(str(self._output_pattern)):
                raise UserError(
                    f"out='{self._output_pattern}' contains braces, which Snakemake reads as "
                    "wildcards. Choose a path without braces, or use `foldwise run`."
                )
            self._study, self._is_example, self._source = load_study_from_config(
                config, config_files
            )
            self._may_replace = can_replace_results(config)

    def resolve_output_directory(self, publish_output: str) -> None:
        """Set the output directory from `publish_output`, which includes a module's `prefix`."""
        self.output_directory = Path(publish_output).parents[3]
        self.context = RunContext(
            self._study, self.output_directory, self._is_example, self._source, self._may_replace
        )
        disable_result_backups(self.output_directory)
        self._disk_filter = install_disk_error_filter(self.output_directory)
        with _exit_on_user_error(self.output_directory):
            self.context.validate_output()

    def lock_output_directory(self) -> None:
        """Lock the output directory until this process exits, and clean up after a killed run."""
        exit_stack = ExitStack()
        atexit.register(exit_stack.close)
        with _exit_on_user_error(self.output_directory):
            (self.output_directory / paths.PRIVATE).mkdir(parents=True, exist_ok=True)
            exit_stack.enter_context(locks.lock_as_owner(self.output_directory))
            publishing.finish_publishing(self.output_directory)
            shutil.rmtree(self.output_directory / paths.SCRATCH, ignore_errors=True)

    def print_job_errors(self) -> None:
        """Print the failed jobs' error messages again, after Snakemake's long error output."""
        if QUIET_VARIABLE in os.environ:
            return
        logs = (self.output_directory / paths.JOBS).glob("*/*.log")
        recent_logs = {
            log.parent.name: log for log in logs if log.stat().st_mtime > self._start_time
        }
        messages = read_distinct_errors(recent_logs)
        is_explained = messages or self._disk_filter.error
        if not is_explained and (disk_error := probe_disk(self.output_directory)):
            messages = [str(disk_error)]
        for message in messages:
            print(f"Error: {message}", file=sys.stderr)

    # Paths for use in rules. Snakemake prepends a module's prefix to them.

    def get_path(self, relative: str) -> str:
        return str(self._output_pattern / relative)

    def _get_paths(self, relative: Iterable[str]) -> list[str]:
        return [self.get_path(path) for path in relative]

    def get_job_directory(self, job: str) -> str:
        return self.get_path(paths.format_job_directory(job, "{key}"))

    def get_error_log(self, job: str) -> str:
        """Return the file for a failed job's error message. Its standard output goes to `logs/`."""
        return f"{self.get_job_directory(job)}.log"

    def _get_run_directory(self, rule: str) -> str:
        key = self.context.ingest_key if rule == "ingest" else self.context.split_key
        return self.get_path(paths.format_job_directory(rule, key))

    def make_directory_input(self, rule: str) -> Callable[[Wildcards], str]:
        """Return an input function for the directory of a `rule` whose key needs no plan."""
        return lambda wildcards: self._get_run_directory(rule)

    def get_data_files(self, wildcards: Wildcards) -> list[str]:
        return _format_input_paths(self.context.data_files)

    def get_study_files(self, wildcards: Wildcards) -> list[str]:
        return _format_input_paths([*self.context.data_files, *self.context.cohort_files])

    def get_result_files(self, wildcards: Wildcards) -> list[str]:
        if self._is_publish_complete():
            return self._get_paths(PublishedResults.read(self.output_directory).files)
        return self._get_paths(self.context.declared_results)

    def get_result_inputs(self, wildcards: Wildcards) -> list[str]:
        """Return the inputs of a result file. `publish` finishes after it, so it is `ancient`."""
        publish = self._get_run_directory("publish")
        if self._is_publish_complete():
            publish = ancient(publish)
        return [publish, self._get_run_directory("split"), self._get_run_directory("request")]

    def is_outdated(self) -> bool:
        request_marker = self.context.get_job_directory("request", self.context.split_key)
        return not (self.context.is_published() and request_marker.exists())

    def _is_publish_complete(self) -> bool:
        """Return True if `publish` finished after the current `split`.

        Not cached: the checkpoint reruns under the same key when another rule has regenerated the
        table.
        """
        key = self.context.split_key
        manifests = [
            self.context.get_job_directory(rule, key) / paths.MANIFEST
            for rule in ("split", "publish")
        ]
        split_time, publish_time = (
            path.stat().st_mtime_ns if path.exists() else 0 for path in manifests
        )
        return 0 < split_time <= publish_time

    def get_rerun_trigger(self, wildcards: Wildcards) -> list[str]:
        return [self._trigger_file.name]

    @cached_property
    def _trigger_file(self) -> Any:
        """A file whose timestamp is just after the newest result, as cluster clocks may differ."""
        files = (
            self.output_directory / name
            for name in PublishedResults.read(self.output_directory).files
        )
        newest = max((path.stat().st_mtime for path in files if path.exists()), default=0)
        file = NamedTemporaryFile(prefix="foldwise-")  # noqa: SIM115
        os.utime(file.name, (newest + 0.001, newest + 0.001))
        return file

    # After the checkpoint.

    def list_job_directories(self, split_directory: str) -> list[str]:
        """Return the directories of all jobs in the plan in `split_directory`."""
        plan = Plan.read(Path(split_directory))
        self._plans = dict.fromkeys(plan.keys.items(), plan)
        return self._get_paths(plan.list_directories(*PLANNED_RULES))

    def _get_plan(self, rule: str, wildcards: Wildcards) -> Plan:
        """Return the plan of a job, found by key: a cluster job never runs the checkpoint."""
        plan_key = rule, wildcards.key
        if plan_key not in self._plans:
            files = (self.output_directory / paths.JOBS).glob(f"split/*/{paths.PLAN}")
            for file in sorted(files, key=os.path.getmtime):
                plan = Plan.read(file.parent)
                self._plans.update(dict.fromkeys(plan.keys.items(), plan))
        return self._plans[plan_key]

    def make_jobs_input(self, rule: str, needed_by: str) -> InputFunction:
        return lambda wildcards: self._get_paths(
            self._get_plan(needed_by, wildcards).list_directories(rule)
        )

    def make_training_input(self, rule: str) -> InputFunction:
        """Return an input function for every block except the fold's test block.

        The no-leakage guarantee depends on this.
        """
        return lambda wildcards: self._get_paths(
            self._get_plan(rule, wildcards).list_training_paths(
                wildcards.round, int(wildcards.fold)
            )
        )

    def make_test_input(self, rule: str) -> InputFunction:
        return lambda wildcards: self._get_paths(
            [self._get_plan(rule, wildcards).get_block_path(wildcards.round, int(wildcards.fold))]
        )

    def get_all_blocks(self, wildcards: Wildcards) -> list[str]:
        return self._get_paths(self._get_plan("final", wildcards).list_final_training_paths())

    def get_repeat_fits(self, wildcards: Wildcards) -> list[str]:
        plan = self._get_plan("score", wildcards)
        return self._get_paths(plan.list_fit_directories(wildcards.round))

    def get_repeat_blocks(self, wildcards: Wildcards) -> list[str]:
        return self._get_paths(self._get_plan("score", wildcards).list_test_paths(wildcards.round))

    # Params and resources.

    def make_settings_param(self, rule: str) -> Callable[[Wildcards], str]:
        def get_settings(wildcards: Wildcards) -> str:
            if rule == "ingest":
                return self.context.ingest_settings.to_json()
            if rule == "split":
                return self.context.split_settings.to_json()
            if rule == "publish":
                return "{}"
            return self._get_plan(rule, wildcards).settings.get(rule, "{}")

        return get_settings

    def make_command_param(self, rule: str) -> Callable[..., str]:
        """Return a function that builds a job's command.

        File lists go to standard input, because they can exceed the command-line limit.
        """
        package_directory = paths.PACKAGE_DIRECTORY.parent
        script = paths.get_job_script()

        def build_command(wildcards: Wildcards, input: Any, output: Any) -> str:
            values = dict(wildcards.items())
            name = paths.format_job_name_from_wildcards(rule, values)
            inputs = {
                label: [files] if isinstance(files, str) else list(files)
                for label, files in input.items()
            }
            invocation = JobInvocation(
                rule,
                name,
                str(self.output_directory),
                output[0],
                f"{output[0]}.log",
                inputs,
                values,
            )
            arguments = [sys.executable, "-P", str(script), name, str(package_directory)]
            arguments.append(os.environ.get("CONDA_PREFIX", ""))
            return f"{shlex.join(arguments)} <<< {shlex.quote(json.dumps(asdict(invocation)))}"

        return build_command

    def _estimate_resources(self, rule: str, wildcards: Wildcards) -> resources.ResourceEstimate:
        """Return the estimate for `rule`, uncached if its input files may not exist yet."""
        data_files, cohort_files = self.context.data_files, self.context.cohort_files
        if rule == "ingest":
            return resources.estimate_reading(data_files)
        if rule == "split":
            return resources.estimate_reading([*data_files, *cohort_files])
        if rule not in self._estimates:
            plan = self._get_plan(rule, wildcards)
            self._estimates[rule] = resources.estimate_job(
                rule, plan.dimensions, plan.get_fit_settings(rule), cohort_files
            )
        return self._estimates[rule]

    def make_threads_function(self, rule: str, workflow: Any) -> Callable[[Wildcards], int]:
        """Return a `threads` function. A local run divides spare cores among the fit jobs."""

        def get_threads(wildcards: Wildcards) -> int:
            if not self._is_local:
                return 1
            plan = self._get_plan(rule, wildcards)
            core_count = min(
                workflow.cores // len(plan.list_directories("fit", "final")),
                plan.dimensions.inner_folds,
            )
            return self._estimate_resources(rule, wildcards).choose_thread_count(core_count)

        return get_threads

    def make_memory_function(self, rule: str) -> Callable[[Wildcards, int, int], int]:
        overhead_megabytes = 0 if self._is_local else resources.SNAKEMAKE_MEGABYTES

        def get_megabytes(wildcards: Wildcards, threads: int, attempt: int) -> int:
            estimate = self._estimate_resources(rule, wildcards)
            thread_megabytes = (threads - 1) * estimate.megabytes_per_thread
            return (estimate.megabytes + thread_megabytes + overhead_megabytes) * attempt

        return get_megabytes

    def make_runtime_function(self, rule: str) -> Callable[[Wildcards, int], int]:
        def get_minutes(wildcards: Wildcards, attempt: int) -> int:
            return self._estimate_resources(rule, wildcards).get_runtime_minutes(attempt)

        return get_minutes


def _format_input_paths(files: list[Path]) -> list[str]:
    """Return `files` as an upstream rule would name them: relative if in the working directory.

    Snakemake fails on a brace in a name or a future timestamp. Such files are omitted, and only the
    cache key detects their changes.
    """
    inputs = []
    for path in dict.fromkeys(files):
        relative = os.path.relpath(path)
        is_below = not relative.startswith("..") and Path(relative).resolve() == path.resolve()
        name = relative if is_below else str(path)
        if "{" not in name and not (path.exists() and path.stat().st_mtime > time.time()):
            inputs.append(local(name))  # so that a module's `prefix` is not added
    return inputs
