"""Multithreading does not change results."""

import pytest
from studies import make_samples, make_settings, simulate_data

from foldwise.core.archive import write_archive
from foldwise.inference.persistence import save_model
from foldwise.tuning.fit import fit
from foldwise.workflow.runner.resources import ResourceEstimate


@pytest.mark.parametrize("classes", [2, 0])
def test_threads_give_the_same_bytes(classes, tmp_path):
    samples = make_samples(*simulate_data(classes=classes))
    fit_settings = make_settings("classification" if classes else "regression")
    for thread_count in (1, 3):
        model, record = fit(
            samples, fit_settings, (1, 1, 1), explain=True, thread_count=thread_count
        )
        save_model(model, tmp_path / f"model{thread_count}")
        write_archive(tmp_path / f"record{thread_count}", record)
    for name in ("model", "record"):
        assert (tmp_path / f"{name}1").read_bytes() == (tmp_path / f"{name}3").read_bytes()


def test_a_warning_in_a_thread_is_recorded(monkeypatch):
    monkeypatch.setattr("foldwise.learners.svm.select_solvers", lambda *_: [])
    monkeypatch.setattr("foldwise.learners.solvers.svm_dual._MAX_LIBSVM_ITERATIONS", 2)
    samples = make_samples(*simulate_data(classes=0))
    fit_settings = make_settings("regression", models=["svm"])
    _, record = fit(samples, fit_settings, (1, 1, 1), thread_count=2)
    assert record.warnings == ["libsvm did not reach its tolerance"]


def test_only_a_long_job_gets_threads_and_only_within_memory():
    assert (
        ResourceEstimate(300, seconds=1, megabytes_per_thread=10).choose_thread_count(core_count=5)
        == 1
    )
    assert (
        ResourceEstimate(300, seconds=60, megabytes_per_thread=10).choose_thread_count(core_count=5)
        == 5
    )
    assert (
        ResourceEstimate(300, seconds=60, megabytes_per_thread=10).choose_thread_count(core_count=0)
        == 1
    )
    assert (
        ResourceEstimate(9000, seconds=60, megabytes_per_thread=5000).choose_thread_count(
            core_count=5
        )
        == 1
    )
