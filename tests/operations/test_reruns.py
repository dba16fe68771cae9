"""A rerun executes only the necessary jobs, and gives the results of a fresh run."""

import os
import shutil

import pytest
from operations.runs import (
    FIT_JOBS,
    copy_package,
    find_executed_jobs,
    find_refitted_jobs,
    get_finish_times,
    hash_fresh_results,
    hash_results,
    list_run_artifacts,
    prepend_python_path,
    run_with_snakemake,
)
from studies import StudyDirectory, run_foldwise, simulate_data

pytestmark = pytest.mark.slow

SETUP_AND_PUBLISH_JOBS = {"ingest", "split", "publish"}


@pytest.fixture(
    params=[StudyDirectory.run, run_with_snakemake],
    ids=["run", "snakemake"],
)
def run(request):
    return request.param


def add_cohort(study):
    table, sheet = simulate_data(n=12, p=12, seed=5)
    StudyDirectory.write(
        study.directory / "other {1}", table.add_prefix("x", 0), sheet.add_prefix("x", 0)
    )
    os.utime(study.directory / "other {1}/table.tsv", (4e9, 4e9))  # a timestamp in the future
    files = {"table": "other {1}/table.tsv", "samples": "other {1}/samples.tsv"}
    study.update(cohorts={"other-site": files})


def test_copied_study_is_ingested_again_and_then_up_to_date(finished_study, expected_results):
    assert find_executed_jobs(finished_study, StudyDirectory.run) == SETUP_AND_PUBLISH_JOBS
    before = get_finish_times(finished_study.output_directory)
    output = finished_study.run()
    assert output.startswith("Nothing to do")
    assert "report.html" in output
    assert get_finish_times(finished_study.output_directory) == before
    assert hash_results(finished_study.output_directory) == expected_results


@pytest.mark.parametrize("name", ["table.tsv", "samples.tsv"])
def test_a_changed_file_of_the_same_size_and_an_older_date_refits_everything(
    finished_study, run, name
):
    assert not find_refitted_jobs(finished_study, run)
    path = finished_study.directory / name
    path.write_text(
        path.read_text().replace("s000", "@").replace("s001", "s000").replace("@", "s001")
    )
    os.utime(path, (1e9, 1e9))
    assert find_refitted_jobs(finished_study, run) == FIT_JOBS


@pytest.mark.parametrize(
    "change",
    [
        pytest.param({"filters": {"top_variance": 8}}, id="filter"),
        pytest.param({"models": {"knn": {"k": [3]}, "lasso": {}}}, id="grid"),
        pytest.param({"models": ["knn", "lasso", "lda"]}, id="model"),
        pytest.param({"seed": 2}, id="seed"),
    ],
)
def test_a_changed_fit_setting_refits_the_folds(finished_study, run, change):
    assert find_refitted_jobs(finished_study.update(**change), run) == FIT_JOBS


def test_changed_code_reruns_only_the_jobs_that_depend_on_it(finished_study, run, tmp_path):
    package, env = copy_package(tmp_path)
    with (package / "report/assets/page.css").open("a") as file:
        file.write("/* a later version */\n")
    assert "found no leak" in run_foldwise(
        "audit", finished_study.output_directory, "--folds", 1, env=env
    )
    assert find_executed_jobs(finished_study, run, env=env) - SETUP_AND_PUBLISH_JOBS == {"report"}
    with (package / "io/tables/read.py").open("a") as file:
        file.write("# a later version\n")
    executed_jobs = find_executed_jobs(finished_study, run, env=env)
    assert executed_jobs - SETUP_AND_PUBLISH_JOBS == {"evaluate", "report"}
    with (package / "tuning/fit.py").open("a") as file:
        file.write("# a later version\n")
    assert "code that reads or fits has changed" in run_foldwise(
        "audit", finished_study.output_directory, expect_success=False, env=env
    )
    assert find_refitted_jobs(finished_study, run, env=env) == FIT_JOBS


def test_renamed_sample_directories_refit_everything(study, run):
    table, _ = simulate_data(n=36, p=12, kind="counts")
    for sample, counts in table.iterrows():
        (study.directory / "q" / sample).mkdir(parents=True)
        rows = [f"{gene}\t900\t750\t{count / 10}\t{count}\n" for gene, count in counts.items()]
        header = "Name\tLength\tEffectiveLength\tTPM\tNumReads\n"
        (study.directory / "q" / sample / "quant.sf").write_text(header + "".join(rows))
    sheet = study.directory / "samples.tsv"
    sheet.write_text(sheet.read_text() + "s035b\tcontrol\n")
    run(study.update(data={"table": "q/*/quant.sf", "samples": "samples.tsv", "kind": "counts"}))
    (study.directory / "q/s035").rename(study.directory / "q/s035b")  # the files keep their order
    assert find_refitted_jobs(study, run) == FIT_JOBS
    assert "s035b" in set(study.read_table("folds")["sample"])


def test_an_edited_estimator_or_an_upgrade_of_its_library_refits_the_folds(study, run, tmp_path):
    (tmp_path / "code/library").mkdir(parents=True)
    library, estimator_module = tmp_path / "code/library/__init__.py", tmp_path / "code/mine.py"
    library.write_text("from sklearn.naive_bayes import GaussianNB\n__version__ = '1'\n")
    estimator_module.write_text("import library\nclass Mine(library.GaussianNB): pass\n")
    env = prepend_python_path(tmp_path / "code")
    run(study.update(models={"mine": {"estimator": "mine.Mine"}}), env=env)
    assert not find_executed_jobs(study, run, env=env)
    estimator_module.write_text(estimator_module.read_text().replace("pass", "edited = True"))
    assert find_refitted_jobs(study, run, env=env) == FIT_JOBS
    library.write_text(library.read_text().replace("'1'", "'2'"))
    assert find_refitted_jobs(study, run, env=env) == FIT_JOBS


def test_adding_repeats_fits_only_new_folds_and_removing_fits_none(
    finished_study, run, original_study
):
    finished_study.update(split={"folds": 2, "repeats": 2})
    assert find_refitted_jobs(finished_study, run) == {"fit-repeat2-1", "fit-repeat2-2"}
    assert set(finished_study.read_table("predictions")["repeat"]) == {1, 2}
    assert not find_refitted_jobs(finished_study.update(split={"folds": 2, "repeats": 1}), run)
    assert hash_results(finished_study.output_directory) == hash_results(
        original_study.output_directory
    )
    assert list_run_artifacts(finished_study.output_directory) == list_run_artifacts(
        original_study.output_directory
    )


def test_optional_analyses_refit_no_fold_and_are_cleaned_up_when_removed(
    finished_study, run, original_study
):
    add_cohort(finished_study)
    finished_study.update(permutations=19, learning_curve=True, report={"top_features": 5})
    assert not find_refitted_jobs(finished_study, run)
    assert (finished_study.output_directory / "cohorts/other-site/predictions.tsv").exists()
    assert len(finished_study.read_table("permutations"))
    assert len(finished_study.read_table("tables/learning_curve"))

    finished_study.update(cohorts=None, permutations=None, learning_curve=None, report=None)
    assert not find_refitted_jobs(finished_study, run)
    assert hash_results(finished_study.output_directory) == hash_results(
        original_study.output_directory
    )
    assert list_run_artifacts(finished_study.output_directory) == list_run_artifacts(
        original_study.output_directory
    )


def test_deleted_and_edited_results_are_restored_without_refit(
    finished_study, run, expected_results
):
    run(finished_study)
    shutil.rmtree(finished_study.output_directory / "folds/repeat1/fold2")
    for name in ("dataset.h5ad", "metrics.tsv"):
        (finished_study.output_directory / name).write_text("my edit")
    assert find_executed_jobs(finished_study, run) == {"split", "publish"}
    assert hash_results(finished_study.output_directory) == expected_results
    backups = finished_study.output_directory.glob(".foldwise/edited/*/*")
    assert [path.read_text() for path in backups] == ["my edit"] * 2


def test_only_corrupted_fold_is_refitted(finished_study, run, expected_results):
    shutil.rmtree(finished_study.output_directory / ".foldwise/jobs/blocks-repeat1")
    next(
        finished_study.output_directory.glob(".foldwise/jobs/fit-repeat1-2/*/product.zip")
    ).write_text("cut")
    assert find_refitted_jobs(finished_study, run) == {"fit-repeat1-2"}
    assert hash_results(finished_study.output_directory) == expected_results


def test_overwritten_fold_model_is_never_used(study, expected_results):
    study.run()
    model = study.output_directory / "folds/repeat1/fold1/model.foldwise"
    model.write_bytes(model.read_bytes()[::-1])
    assert "was changed after it was written" in study.update(report={"title": "x"}).run(
        expect_success=False
    )
    assert find_refitted_jobs(study.update(report=None, seed=1), StudyDirectory.run) == {
        "fit-repeat1-1"
    }
    assert (
        hash_results(study.output_directory)["predictions.tsv"]
        == expected_results["predictions.tsv"]
    )


def test_sequence_of_changes_matches_fresh_run(finished_study, run):
    add_cohort(finished_study)
    for change in ({"split": {"folds": 2, "repeats": 2}}, {"models": ["lda", "knn"]}):
        run(finished_study.update(**change))
    run(finished_study.update(models=["knn", "lda"], split={"folds": 2, "repeats": 3}))
    assert hash_results(finished_study.output_directory) == hash_fresh_results(finished_study)


def test_leave_one_out_and_extra_folds_are_cleaned_up(study, run, original_study):
    run(study.update(split={"scheme": "loo"}))
    assert (study.output_directory / "folds/extra").is_dir()
    assert (study.output_directory / "folds/repeat1/fold36").is_dir()
    run(study.update(split={"folds": 2, "repeats": 1}))
    assert hash_results(study.output_directory) == hash_results(original_study.output_directory)
    assert list_run_artifacts(study.output_directory) == list_run_artifacts(
        original_study.output_directory
    )


def test_one_core_gives_the_same_bytes_as_two(study, expected_results):
    output = study.run("--cores", 1)
    assert hash_results(study.output_directory) == expected_results
    assert {"metrics.tsv", "model.foldwise", "folds/repeat1/fold1/model.foldwise"} <= set(
        expected_results
    )
    assert output.startswith("Running 11 jobs.\n\nSupported: The omics predicts")


def test_forcing_every_job_gives_the_same_results(study, expected_results):
    study.run()
    assert study.run("--", "--forceall").startswith("Running 11 jobs.")
    assert hash_results(study.output_directory) == expected_results


def test_one_core_gives_the_same_bytes_as_two_on_the_example(tmp_path):
    for cores in (1, 2):
        run_foldwise("run", "--out", tmp_path / str(cores), "--cores", cores)
    assert hash_results(tmp_path / "1") == hash_results(tmp_path / "2")
