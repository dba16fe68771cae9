"""Helpers to start, control and compare real workflow runs."""

import os
import shutil
import signal
import subprocess
import sys
import tarfile
import textwrap
import time
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

import yaml
from studies import StudyDirectory, run_foldwise

ROOT = Path(__file__).parents[2]
FIT_JOBS = {"fit-repeat1-1", "fit-repeat1-2", "final"}
TIMEOUT_SECONDS = 300
RELEASED_VERSIONS = ("0.1.0", "0.2.0")


def run_snakemake(
    *arguments, cwd, snakefile=ROOT / "workflow/Snakefile", expect_success=True, env=None
):
    command = [sys.executable, "-m", "snakemake", "--cores", "2", "-s", snakefile, *arguments]
    process = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env)
    assert (process.returncode == 0) == expect_success, process.stdout + process.stderr
    assert "Traceback" not in process.stderr, process.stderr
    return process.stdout + process.stderr


def run_with_snakemake(study, *arguments, **options):
    """Run `study` with Snakemake directly, without `foldwise run`."""
    return run_snakemake("--configfile", study.file, *arguments, cwd=study.directory, **options)


def hash_results(output_directory):
    """Return the SHA-256 of every result file by path, excluding logs and internal files."""
    files = {
        path.relative_to(output_directory).as_posix(): path
        for path in output_directory.rglob("*")
        if path.is_file()
    }
    excluded_prefixes = (".snakemake/", ".foldwise/", "logs/")
    return {
        name: sha256(path.read_bytes()).hexdigest()
        for name, path in files.items()
        if not name.startswith(excluded_prefixes)
    }


def list_run_artifacts(output_directory):
    """Return the job names, log files and subdirectories in `output_directory`."""
    jobs = [path.parts[-3] for path in output_directory.glob(".foldwise/jobs/*/*/manifest.json")]
    logs = [path.name for path in output_directory.glob("logs/*") if path.name != "snakemake.log"]
    directories = [
        path.relative_to(output_directory).as_posix() for path in output_directory.glob("[!.]*/**/")
    ]
    return sorted(jobs), sorted(logs), sorted(directories)


def get_finish_times(output_directory):
    manifests = output_directory.glob(".foldwise/jobs/*/*/manifest.json")
    return {(path.parts[-3], path.parts[-2]): path.stat().st_mtime_ns for path in manifests}


def find_executed_jobs(study, run, **options):
    """Call `run(study)` and return the names of the jobs that it executed."""
    before = get_finish_times(study.output_directory)
    run(study, **options)
    after = get_finish_times(study.output_directory)
    return {
        job for (job, key), finish_time in after.items() if finish_time != before.get((job, key))
    }


def find_refitted_jobs(study, run, **options):
    return {
        job for job in find_executed_jobs(study, run, **options) if job.startswith(("fit", "final"))
    }


def hash_fresh_results(study):
    """Run `study` into a new directory and return the hashes of its results."""
    run_foldwise("run", study.file, "--out", study.directory / "fresh")
    return hash_results(study.directory / "fresh")


def extract_released_study(version, directory):
    """Extract into `directory` a study of two repeats, with the results that `version` wrote.

    scored.tsv has that version's predictions for new.tsv. The recorded absolute paths do not exist.
    """
    with tarfile.open(ROOT / f"tests/stored/results-{version}.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return StudyDirectory(directory, yaml.safe_load((directory / "study.yaml").read_text()))


def copy_package(directory):
    """Return an editable copy of the package, and an environment that imports it."""
    for name in ("src", "scripts", "workflow", "envs"):
        shutil.copytree(ROOT / name, directory / "other" / name)
    return directory / "other/src/foldwise", prepend_python_path(directory / "other/src")


def install_startup_hook(directory, code, job=""):
    """Return an environment in which `job`, or else every Python process, first runs `code`."""
    hook_directory = directory / "hooks"
    hook_directory.mkdir(exist_ok=True)
    condition = f"sys.argv[1:2] == [{job!r}]" if job else "True"
    body = textwrap.indent(textwrap.dedent(code), "    ")
    (hook_directory / "sitecustomize.py").write_text(f"import sys\nif {condition}:\n{body}")
    return prepend_python_path(hook_directory)


def prepend_python_path(directory):
    path = filter(None, (str(directory), os.environ.get("PYTHONPATH")))
    return os.environ | {"PYTHONPATH": os.pathsep.join(path)}


class JobBarrier:
    """Blocks one job before its fit until `release` is called."""

    def __init__(self, directory, job="fit-repeat1-2"):
        self.arrival_file, self.release_file = directory / "arrived", directory / "released"
        code = f"""
            import os, pathlib, time
            from foldwise.workflow.jobs import fit as fitting

            def fit_after_release(*arguments, fit=fitting.fit):
                with open({str(self.arrival_file)!r}, "a") as file:
                    print(os.environ.get("SLURM_JOB_ID", os.getpid()), file=file)
                for _ in range({TIMEOUT_SECONDS * 20}):
                    if pathlib.Path({str(self.release_file)!r}).exists():
                        break
                    time.sleep(0.05)
                return fit(*arguments)

            fitting.fit = fit_after_release
        """
        self.env = install_startup_hook(directory, code, job)

    def wait_for_job(self, arrival_count=1):
        """Return the PID or SLURM id of the job once it has arrived `arrival_count` times."""
        wait_until(
            lambda: (
                self.arrival_file.exists()
                and self.arrival_file.read_text().count("\n") >= arrival_count
            )
        )
        return int(self.arrival_file.read_text().split()[arrival_count - 1])

    def release(self):
        self.release_file.touch()


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"condition not met within {TIMEOUT_SECONDS} s"
        time.sleep(0.01)


@contextmanager
def start_run(study, *arguments, use_snakemake=False, env=None):
    """Yield a run's process in a new process group, as a shell would start it."""
    command = ["foldwise.cli", "run", study.file, "--out", study.output_directory]
    if use_snakemake:
        command = ["snakemake", "-c2", "-s", ROOT / "Snakefile", "--configfile", study.file]
    # A background test runner ignores SIGINT, and its children would inherit that.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(
        [sys.executable, "-m", *command, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        cwd=study.directory,
        env=env,
        start_new_session=True,
    )
    signal.signal(signal.SIGINT, previous_handler)
    with process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_for_exit(process, expected_code):
    output = process.communicate(timeout=TIMEOUT_SECONDS)[0]
    assert process.returncode == expected_code, output
    assert "Traceback" not in output, output
    return output
