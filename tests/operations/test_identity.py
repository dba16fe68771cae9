"""A different study never replaces finished results by default; the same study always may."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from operations.runs import (
    RELEASED_VERSIONS,
    extract_released_study,
    find_refitted_jobs,
    hash_results,
    run_snakemake,
    run_with_snakemake,
)
from studies import StudyDirectory, run_foldwise, simulate_data

from foldwise.cli import main
from foldwise.config.load import load_study
from foldwise.core.messages import UserError
from foldwise.workflow.runner.identity import StudySource, resolve_source

REJECTION_MESSAGE = "contains the results of another study"
OTHER_OUTCOME = {"column": "grade"}


def write_variant(study, name, **options):
    path = study.directory / name
    path.write_text(yaml.safe_dump(study.keys | options))
    return path


def is_accepted(file, output_directory):
    try:
        resolve_source(load_study(file), StudySource.from_file(file), output_directory)
    except UserError as error:
        assert REJECTION_MESSAGE in str(error)
        return False
    return True


def read_recorded_file(output_directory):
    record = json.loads((output_directory / ".foldwise/published.json").read_text())
    return Path(record["study"]["source"]["file"])


def test_second_study_is_rejected_without_replace(finished_study, expected_results):
    file = write_variant(finished_study, "titled.yaml", report={"title": "Another"})
    outputs = [
        run_foldwise("run", file.name, cwd=finished_study.directory, expect_success=False),
        run_snakemake(
            "--configfile", file.name, cwd=finished_study.directory, expect_success=False
        ),
    ]
    for output in outputs:
        for text in (
            REJECTION_MESSAGE,
            str(finished_study.file),
            str(file),
            "--out DIR",
            "--replace",
        ):
            assert text in output
    assert hash_results(finished_study.output_directory) == expected_results

    run_foldwise("run", file.name, "--replace", cwd=finished_study.directory)
    assert read_recorded_file(finished_study.output_directory) == file
    assert REJECTION_MESSAGE in finished_study.run(expect_success=False)


@pytest.mark.slow
def test_direct_snakemake_replaces_on_request(finished_study):
    file = write_variant(finished_study, "titled.yaml", report={"title": "Another"})
    run_snakemake("--configfile", file, "--config", "replace=True", cwd=finished_study.directory)
    assert read_recorded_file(finished_study.output_directory) == file


def test_overriding_the_outcome_makes_another_study_and_the_seed_does_not(finished_study):
    assert REJECTION_MESSAGE in run_with_snakemake(
        finished_study, "-n", "--config", "outcome={column: grade}", expect_success=False
    )
    run_with_snakemake(finished_study, "-n", "--config", "seed=2")


def test_same_file_name_in_another_directory_is_distinguished_by_data(
    finished_study, tmp_path, capsys
):
    other = StudyDirectory.write(tmp_path / "other", *simulate_data(n=36, p=12, seed=9)).update(
        **finished_study.keys
    )
    assert main(["run", str(other.file), "--out", str(finished_study.output_directory)]) == 1
    assert REJECTION_MESSAGE in capsys.readouterr().err
    other.write_data(*simulate_data(n=36, p=12))
    assert is_accepted(other.file, finished_study.output_directory)


def test_any_edit_of_the_same_file_is_accepted_in_a_copied_project(finished_study):
    assert is_accepted(
        finished_study.update(outcome=OTHER_OUTCOME, seed=3).file, finished_study.output_directory
    )


def test_deleting_the_study_file_does_not_release_its_results(finished_study):
    file = write_variant(finished_study, "grade.yaml", outcome=OTHER_OUTCOME)
    finished_study.file.unlink()
    assert not is_accepted(file, finished_study.output_directory)


def test_unedited_copy_of_study_file_keeps_original_source(finished_study):
    file = write_variant(finished_study, "copy.yaml")
    source = resolve_source(
        load_study(file), StudySource.from_file(file), finished_study.output_directory
    )
    assert source.file == str(finished_study.file)


@pytest.mark.slow
def test_a_renamed_file_refits_nothing_and_can_then_be_edited(study):
    study.run()
    file = study.file.rename(study.directory / "renamed.yaml")
    assert not find_refitted_jobs(
        study, lambda _: run_foldwise("run", file, "--out", study.output_directory)
    )
    assert is_accepted(
        write_variant(study, file.name, outcome=OTHER_OUTCOME), study.output_directory
    )


@pytest.mark.parametrize("version", RELEASED_VERSIONS)
def test_results_of_a_released_version_are_protected(tmp_path, version):
    study = extract_released_study(version, tmp_path)
    grade = write_variant(study, "grade.yaml", outcome=OTHER_OUTCOME)
    assert REJECTION_MESSAGE in run_foldwise(
        "run", grade, cwd=study.directory, expect_success=False
    )
    assert not is_accepted(write_variant(study, "knn.yaml", models=["knn"]), study.output_directory)
    assert is_accepted(study.file, study.output_directory)
    assert is_accepted(study.update(seed=7).file, study.output_directory)


def test_interrupted_publishing_is_protected_and_reported_by_audit(
    finished_study, expected_results
):
    pending = finished_study.output_directory / "results-being-published"
    for name in expected_results:
        (pending / name).parent.mkdir(parents=True, exist_ok=True)
        (finished_study.output_directory / name).rename(pending / name)
    shutil.copy(
        finished_study.output_directory / ".foldwise/published.json", pending / ".published.json"
    )
    output = run_foldwise("audit", finished_study.output_directory, expect_success=False)
    assert "Finish the run" in output
    assert "do not trust" not in output
    assert not is_accepted(
        write_variant(finished_study, "lda.yaml", models=["lda"]), finished_study.output_directory
    )
    assert not find_refitted_jobs(finished_study, StudyDirectory.run)
    assert hash_results(finished_study.output_directory) == expected_results
