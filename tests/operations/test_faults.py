"""After any interruption, rerunning the same command completes the study."""

import errno
import os
import random
import signal
import subprocess
import time
from contextlib import suppress

import pytest
from operations.runs import (
    FIT_JOBS,
    JobBarrier,
    find_refitted_jobs,
    get_finish_times,
    hash_results,
    install_startup_hook,
    run_with_snakemake,
    start_run,
    wait_for_exit,
    wait_until,
)
from studies import StudyDirectory, run_foldwise

pytestmark = pytest.mark.slow

NO_FLOCK = """
    import fcntl

    def flock(*_):
        raise OSError({errno}, "No locks here")

    fcntl.flock = flock
"""


def test_concurrent_run_is_rejected_and_interrupted_run_resumes(study, expected_results, tmp_path):
    barrier = JobBarrier(tmp_path)
    with start_run(study, env=barrier.env) as process:
        barrier.wait_for_job()
        assert "another run is using this directory" in study.run(expect_success=False)
        assert "another run is using this directory" in run_with_snakemake(
            study, expect_success=False
        )
        os.killpg(process.pid, signal.SIGINT)
        assert "Interrupted" in wait_for_exit(process, 130)
    finished_jobs = {job for job, _ in get_finish_times(study.output_directory)}
    assert find_refitted_jobs(study, StudyDirectory.run) == FIT_JOBS - finished_jobs
    assert hash_results(study.output_directory) == expected_results


def test_next_run_waits_for_orphaned_jobs_and_reuses_their_output(
    study, expected_results, tmp_path
):
    barrier = JobBarrier(tmp_path)
    with start_run(study, env=barrier.env) as first:
        barrier.wait_for_job()
        first.kill()
        first.wait()
        with start_run(study) as second:
            assert second.stdout.readline().startswith("Waiting for an earlier run")
            barrier.release()
            assert "Running" in second.stdout.read()  # the first run did not continue
            assert second.wait() == 0
    assert (
        "fit-repeat1-2"
        not in (study.output_directory / "logs/snakemake.log").read_text().split("rule score")[0]
    )
    assert hash_results(study.output_directory) == expected_results


def test_direct_snakemake_resumes_after_kill(study, expected_results, tmp_path):
    barrier = JobBarrier(tmp_path)
    with start_run(study, use_snakemake=True, env=barrier.env):
        barrier.wait_for_job()
    run_with_snakemake(study, "--unlock")
    run_with_snakemake(study, "--rerun-incomplete")
    assert hash_results(study.output_directory) == expected_results


@pytest.mark.parametrize("seed", range(10))
def test_first_run_killed_at_random_time_resumes_to_identical_results(
    study, expected_results, seed
):
    """The kill time is counted in finished jobs, so it falls within the run on any machine."""
    rng = random.Random(seed)
    job_count, delay_seconds = rng.randrange(10), rng.uniform(0, 0.15)
    with start_run(study) as process:
        wait_until(lambda: len(get_finish_times(study.output_directory)) >= job_count)
        time.sleep(delay_seconds)
        with suppress(ProcessLookupError):
            kill = os.killpg if seed % 2 else os.kill
            kill(process.pid, signal.SIGKILL)
        process.wait()
        study.run()
    assert hash_results(study.output_directory) == expected_results


def test_failed_fold_reports_error_and_keeps_previous_results(
    finished_study, expected_results, tmp_path
):
    code = """
        from foldwise.workflow.jobs import fit as fitting
        fitting.fit = lambda *_: 1 / 0
    """
    env = install_startup_hook(tmp_path, code, "fit-repeat1-2")
    output = finished_study.update(seed=2).run("--", "--keep-going", expect_success=False, env=env)
    assert "Job fit-repeat1-2 failed: ZeroDivisionError: division by zero" in output
    assert "Traceback" in (finished_study.output_directory / "logs/fit-repeat1-2.log").read_text()
    assert hash_results(finished_study.output_directory) == expected_results


def test_solver_non_convergence_warns(study, tmp_path):
    code = "from foldwise.learners.solvers import lasso_path; lasso_path.MAX_ITERATIONS = 1"
    output = study.run(env=install_startup_hook(tmp_path, code, "fit-repeat1-1"))
    assert "Warning: In 1 of 3 fits, the lasso's solver did not reach its tolerance" in output


def test_externally_killed_job_is_reported(study, tmp_path):
    env = install_startup_hook(tmp_path, "import os; os.kill(os.getpid(), 9)", "final")
    assert "Job final was killed" in study.run(expect_success=False, env=env)


@pytest.mark.parametrize("job", ["ingest", "final", "publish"])
def test_a_full_disk_is_reported_and_resumed(study, expected_results, tmp_path, job):
    code = """
        import resource
        sys.dont_write_bytecode = True
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
    """
    assert "File too large" in study.run(
        expect_success=False, env=install_startup_hook(tmp_path, code, job)
    )
    assert not (study.output_directory / "model.foldwise").exists()
    study.run()
    assert hash_results(study.output_directory) == expected_results


@pytest.mark.parametrize("error_number", [524, errno.ENOSYS])
def test_pid_file_locks_directory_without_flock(finished_study, tmp_path, error_number):
    env = install_startup_hook(tmp_path, NO_FLOCK.format(errno=error_number))
    remote_pid_file = finished_study.output_directory / ".foldwise/7@node2.owner"
    remote_pid_file.touch()
    assert "If process 7 on node2 has ended, delete" in finished_study.run(
        expect_success=False, env=env
    )
    live_pid_file = remote_pid_file.rename(
        remote_pid_file.with_name(f"{os.getpid()}@{os.uname().nodename}.owner")
    )
    assert "another run is using this directory" in finished_study.run(
        expect_success=False, env=env
    )

    live_pid_file.rename(live_pid_file.with_name(f"99999999@{os.uname().nodename}.owner"))
    (finished_study.output_directory / "report.html").unlink()
    assert "has no file locks" in finished_study.run(env=env)
    assert (finished_study.output_directory / "report.html").exists()
    assert not list(finished_study.output_directory.glob(".foldwise/*.owner"))


@pytest.mark.parametrize("error_number", [errno.ENOLCK, errno.EOPNOTSUPP, 524])
def test_commands_work_when_flock_fails_for_hdf5_too(
    study, expected_results, tmp_path, error_number
):
    source, library = tmp_path / "flock.c", tmp_path / "flock.so"
    source.write_text(f"#include <errno.h>\nint flock() {{ errno = {error_number}; return -1; }}\n")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    env = os.environ | {"LD_PRELOAD": str(library)}
    env.pop("HDF5_USE_FILE_LOCKING", None)
    assert "has no file locks" in study.run(env=env)
    assert hash_results(study.output_directory) == expected_results
    run_foldwise("audit", study.output_directory, "--folds", 1, env=env)
    arguments = [
        "results/model.foldwise",
        "table.tsv",
        "--samples",
        "samples.tsv",
        "--out",
        "p.tsv",
    ]
    assert "in the training set" in run_foldwise(
        "predict", *arguments, cwd=study.directory, env=env
    )
