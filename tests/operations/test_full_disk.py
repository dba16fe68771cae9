"""A full disk or quota gives one message that names the path, and loses nothing."""

import errno
import os
import subprocess
import sys

import pytest
from operations.runs import (
    find_refitted_jobs,
    hash_results,
    install_startup_hook,
    run_with_snakemake,
)
from studies import StudyDirectory, run_foldwise

slow = pytest.mark.slow

# From the first write to a path that contains `trigger`, every process fails to write below
# `directory`. As on a real disk, a file can be created but stays empty.
FULL_DISK = """
    import os

    def fail_writes(event, arguments):
        is_open = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if not (is_open or event == "os.mkdir") or isinstance(arguments[0], int):
            return
        path = os.path.abspath(os.fsdecode(arguments[0]))
        if not path.startswith({directory!r}) or path.endswith(".lock"):
            return
        if not is_open and os.path.isdir(path):
            return
        if {trigger!r} in path and not os.path.lexists({marker!r}):
            os.symlink(path, {marker!r})
        if os.path.lexists({marker!r}):
            if is_open and os.path.isdir(os.path.dirname(path)) and not os.path.exists(path):
                os.mknod(path)
            raise OSError({error_number}, os.strerror({error_number}))

    sys.addaudithook(fail_writes)
"""


def simulate_full_disk(study, tmp_path, trigger="", error_number=errno.ENOSPC):
    code = FULL_DISK.format(
        directory=str(study.directory),
        trigger=trigger,
        marker=str(tmp_path / "disk-is-full"),
        error_number=error_number,
    )
    return install_startup_hook(tmp_path, code)


def assert_one_message(output, path, error_number=errno.ENOSPC):
    [message] = [line for line in output.splitlines() if line.startswith("Error")]
    assert message.startswith(f"Error: {path}")
    assert f"cannot be written: {os.strerror(error_number)}" in message
    assert "Errno" not in output


@pytest.mark.parametrize(
    "trigger",
    [
        "",
        "logs/ingest.log",
        pytest.param("snakemake.log", marks=slow),
        pytest.param("logs/report.log", marks=slow),
        pytest.param(".published.json", marks=slow),
    ],
)
def test_a_run_stops_with_one_message_and_resumes(
    finished_study, expected_results, tmp_path, trigger
):
    finished_study.update(report={"title": "New"})
    env = simulate_full_disk(finished_study, tmp_path, trigger, errno.EDQUOT)
    output = finished_study.run(expect_success=False, env=env)
    assert_one_message(output, finished_study.output_directory, errno.EDQUOT)
    assert hash_results(finished_study.output_directory) == expected_results
    if trigger not in ("", "logs/ingest.log"):
        assert not find_refitted_jobs(finished_study, StudyDirectory.run)


@slow
def test_failed_metadata_write_after_publishing_keeps_results(
    finished_study, expected_results, tmp_path
):
    """Snakemake writes its metadata for each result after `publish`."""
    code = """
        from snakemake.persistence import PersistenceBase

        async def fail_for_results(self, job, finished=PersistenceBase.finished):
            if job.rule.name.endswith("_result"):
                raise OSError(28, "No space left on device")
            await finished(self, job)

        PersistenceBase.finished = fail_for_results
    """
    output = run_with_snakemake(
        finished_study, expect_success=False, env=install_startup_hook(tmp_path, code)
    )
    assert f"Error: {finished_study.output_directory}: cannot be written" in output
    assert "Errno" not in output
    assert hash_results(finished_study.output_directory) == expected_results


@pytest.mark.parametrize(
    "arguments",
    [
        ["init", "table.tsv", "samples.tsv", "--out", "new.yaml"],
        ["export", "results/model.foldwise", "--out", "lasso.foldwise"],
        pytest.param(["adapt", "results/model.foldwise", "table.tsv", "--out", "site"], marks=slow),
        pytest.param(["predict", "results/model.foldwise", "table.tsv", "--out", "p"], marks=slow),
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_command_names_its_output_and_leaves_no_file(finished_study, tmp_path, arguments):
    before = hash_results(finished_study.directory)
    env = simulate_full_disk(finished_study, tmp_path)
    output = run_foldwise(*arguments, cwd=finished_study.directory, expect_success=False, env=env)
    assert_one_message(output, finished_study.directory / arguments[-1])
    assert hash_results(finished_study.directory) == before


@slow
def test_audit_names_the_results_directory(original_study, tmp_path):
    output = run_foldwise(
        "audit",
        original_study.output_directory,
        expect_success=False,
        env=simulate_full_disk(original_study, tmp_path),
    )
    assert_one_message(output, original_study.output_directory)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_standard_output_is_named(study):
    command = [sys.executable, "-m", "foldwise.cli", "check", study.file]
    with open("/dev/full", "w") as full_device:  # noqa: PTH123
        process = subprocess.run(command, stdout=full_device, stderr=subprocess.PIPE, text=True)
    assert process.returncode == 1
    assert_one_message(process.stderr, "standard output")
