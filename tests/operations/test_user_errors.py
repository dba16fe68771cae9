"""A user error never destroys a result or one of the user's files."""

import pytest
from operations.runs import (
    FIT_JOBS,
    RELEASED_VERSIONS,
    extract_released_study,
    find_refitted_jobs,
    hash_results,
    run_snakemake,
    run_with_snakemake,
    start_run,
)
from studies import StudyDirectory, read_tsv, run_foldwise, simulate_data

pytestmark = pytest.mark.slow


def test_missing_study_argument_does_not_overwrite_results_with_example(
    finished_study, expected_results
):
    assert "of another study" in run_foldwise(
        "run", cwd=finished_study.directory, expect_success=False
    )
    assert "of another study" in run_snakemake(cwd=finished_study.directory, expect_success=False)
    assert hash_results(finished_study.output_directory) == expected_results


@pytest.mark.parametrize(
    "arguments",
    [
        ["-nc1"],
        ["--unlock"],
        ["--report", "x.html"],
        ["--summary"],
        ["--touch"],
        ["--until", "split"],
    ],
    ids=" ".join,
)
def test_snakemake_options_on_changed_study_keep_results(
    finished_study, expected_results, arguments
):
    with start_run(finished_study.update(seed=2), "--", *arguments) as process:
        assert "Traceback" not in process.communicate()[0]
    (finished_study.output_directory / "x.html").unlink(missing_ok=True)
    assert hash_results(finished_study.output_directory) == expected_results


def test_targeting_one_file_of_changed_study_publishes_all_results(
    finished_study, expected_results
):
    """The change is on the command line, so no file timestamp reflects it."""
    run_with_snakemake(finished_study, "--config", "seed=2", "--", "results/associations.tsv")
    actual = hash_results(finished_study.output_directory)
    for name in ("report.html", "folds.tsv", "metrics.tsv", "folds/repeat1/fold1/model.foldwise"):
        assert actual[name] != expected_results[name]


def add_incompatible_cohort(study):
    table, sheet = simulate_data(n=12, p=12, seed=5)
    table = table.add_prefix("x", axis=0).add_prefix("other_", axis=1)
    StudyDirectory.write(study.directory / "other", table, sheet.add_prefix("x", axis=0))
    study.update(cohorts={"other": {"table": "other/table.tsv", "samples": "other/samples.tsv"}})


def set_oversized_polynomial(study):
    study.write_data(*simulate_data(n=36, p=40))
    study.update(preprocess={"polynomial": 5})


def set_overly_strict_filter(study):
    study.write_data(*simulate_data(n=36, p=12, kind="abundance"))
    study.update(filters={"abundance": 1})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (set_oversized_polynomial, "past the limit of 50,000"),
        (set_overly_strict_filter, "no feature is left after 'abundance'"),
        (add_incompatible_cohort, "cohorts.other: The table has 0 of the study's 12 features"),
    ],
)
def test_check_predicts_failure_and_failed_run_keeps_results(
    finished_study, expected_results, change, message
):
    original_keys = finished_study.keys
    change(finished_study)
    assert message in run_foldwise("check", finished_study.file, expect_success=False)
    output = finished_study.run(expect_success=False)
    assert message in output
    assert len(output.splitlines()) <= 4
    assert hash_results(finished_study.output_directory) == expected_results

    reverted = StudyDirectory(finished_study.directory, original_keys).update()
    reverted.write_data(*simulate_data(n=36, p=12))
    assert not find_refitted_jobs(reverted, StudyDirectory.run)
    assert hash_results(finished_study.output_directory) == expected_results


@pytest.mark.parametrize("run", [StudyDirectory.run, run_with_snakemake])
@pytest.mark.parametrize(
    ("typo", "expected_text"),
    [
        ({"sed": 2}, "seed"),
        ({"outcome": {"column": "why", "positive": "case"}}, "why"),
        ({"split": {"folds": 50}}, "50"),
    ],
)
def test_typo_is_reported_and_keeps_results(
    finished_study, run, expected_results, typo, expected_text
):
    output = run(finished_study.update(**typo), expect_success=False)
    assert [
        line for line in output.splitlines() if line.startswith("Error: ") and expected_text in line
    ]
    assert run is run_with_snakemake or len(output.splitlines()) == 1
    assert hash_results(finished_study.output_directory) == expected_results


def test_study_with_result_file_as_input_is_rejected(finished_study, expected_results):
    finished_study.update(split={"scheme": "given", "file": "results/folds.tsv"})
    assert "also a result that this run would replace" in finished_study.run(expect_success=False)
    assert "also a result that this run would replace" in run_with_snakemake(
        finished_study, expect_success=False
    )
    assert hash_results(finished_study.output_directory) == expected_results


def test_user_files_are_never_deleted_or_overwritten(finished_study, expected_results):
    names = ["notes.txt", "folds/repeat1/fold1/mine.txt", "tables/mine.tsv", "figures/mine.svg"]
    names += ["logs/fit-findings.log", "tables/learning_curve.tsv"]
    for name in names:
        (finished_study.output_directory / name).write_text("mine")
    before = hash_results(finished_study.output_directory)
    output = finished_study.update(seed=3, learning_curve=[1]).run(expect_success=False)
    assert "did not write: 'tables/learning_curve.tsv'" in output
    assert hash_results(finished_study.output_directory) == before

    assert not find_refitted_jobs(finished_study.update(learning_curve=None), StudyDirectory.run)
    assert (
        hash_results(finished_study.output_directory)["folds.tsv"] != expected_results["folds.tsv"]
    )
    assert {(finished_study.output_directory / name).read_text() for name in names} == {"mine"}


@pytest.mark.parametrize("run", [StudyDirectory.run, run_with_snakemake])
def test_unmanaged_directory_is_rejected_and_unchanged(study, run):
    study.output_directory.mkdir()
    (study.output_directory / "metrics.tsv").write_text("mine")
    assert "foldwise did not write ('metrics.tsv')" in run(study, expect_success=False)
    assert [path.read_text() for path in study.output_directory.iterdir()] == ["mine"]


@pytest.mark.parametrize("version", RELEASED_VERSIONS)
def test_output_directory_of_released_version_is_migrated(tmp_path, version):
    study = extract_released_study(version, tmp_path)
    output_directory = study.output_directory
    for name in ("notes.txt", "figures/mine.svg"):
        (output_directory / name).write_text("mine")
    before, scored = hash_results(output_directory), read_tsv(tmp_path / "scored.tsv")

    run_foldwise(
        "predict", "results/model.foldwise", "new.tsv", "--out", "scored.tsv", cwd=tmp_path
    )
    assert read_tsv(tmp_path / "scored.tsv")["p_case"].tolist() == pytest.approx(scored["p_case"])
    assert "another study" in run_foldwise("run", cwd=tmp_path, expect_success=False)
    assert "Run the study" in run_foldwise("audit", output_directory, expect_success=False)
    assert hash_results(output_directory) == before

    study.update(split={"folds": 2, "repeats": 1})
    assert find_refitted_jobs(study, StudyDirectory.run) == FIT_JOBS
    assert set(read_tsv(output_directory / "predictions.tsv")["repeat"]) == {1}
    assert {
        (output_directory / name).read_text() for name in ("notes.txt", "figures/mine.svg")
    } == {"mine"}
    assert not [
        *output_directory.glob("**/*repeat2*"),
        *output_directory.glob("**/*.stamp"),
        *output_directory.glob(".foldwise/blocks"),
    ]
    assert {
        path.parts[-3] for path in output_directory.glob(".foldwise/jobs/fi*/*/manifest.json")
    } == FIT_JOBS
