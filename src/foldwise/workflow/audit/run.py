"""Test a finished run for leakage from held-out samples into their fold's model."""

import filecmp
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from foldwise.config.ingest_config import IngestConfig
from foldwise.config.load import validate_section
from foldwise.config.schema import StudyConfig
from foldwise.core.archive import read_archive
from foldwise.core.arrays import Array
from foldwise.core.messages import UserError, format_count, format_examples
from foldwise.data.ingest.blocks import IngestResult, read_blocks
from foldwise.data.ingest.build_samples import build_samples, ingest_data
from foldwise.data.ingest.dimensions import parse_repeat_name
from foldwise.data.outcomes.survival import SurvivalOutcome
from foldwise.evaluation.fold_results import RepeatResult
from foldwise.io.join.dataset import read_dataset
from foldwise.workflow.audit.inner_cv import find_inner_cv_leak
from foldwise.workflow.audit.perturbation import write_perturbed_study
from foldwise.workflow.jobs import fit
from foldwise.workflow.jobs.blocks import write_blocks
from foldwise.workflow.jobs.ingest import write_ingest_result
from foldwise.workflow.runner import cache_keys, paths, store
from foldwise.workflow.runner.job import Job
from foldwise.workflow.runner.output_directory import read_published_plan
from foldwise.workflow.runner.plan import InputRecord, Plan
from foldwise.workflow.runner.run_context import hash_study_code

_RERUN_SOURCES = ("ingest", "blocks", "fit", "estimators")
"""The source hashes of the code that the audit runs again."""


@dataclass(frozen=True)
class AuditResult:
    passed: bool
    text: str


@dataclass(frozen=True)
class OuterFold:
    repeat_name: str
    number: int
    test_ids: Array

    @property
    def job_name(self) -> str:
        return paths.format_job_name("fit", self.repeat_name, self.number)

    @property
    def model_path(self) -> str:
        return paths.FOLD_MODEL.format(round=self.repeat_name, fold=self.number)


def audit_run(output_directory: Path, refit_count: int) -> Iterator[AuditResult]:
    """Yield the results of checking every fit job's inputs and refitting `refit_count` folds."""
    plan = read_published_plan(output_directory)
    study = validate_section(StudyConfig, plan.study | {"cohorts": {}}, str(output_directory))
    # This comes first, because other code may have written the jobs' files in another form.
    source_hashes = hash_study_code(study)
    if any(source_hashes[name] != plan.source_hashes.get(name) for name in _RERUN_SOURCES):
        raise _build_changed_error(output_directory, "the code that reads or fits has")
    folds = []
    for repeat_name in plan.dimensions.scored:
        scored: RepeatResult = read_archive(
            output_directory / plan.get_directory("score", repeat_name) / paths.JOB_ARCHIVE
        )
        folds += [
            OuterFold(repeat_name, scored_fold.fold, scored_fold.ids)
            for scored_fold in scored.folds
        ]
    yield from _check_inputs(output_directory, plan, folds)

    input_record = InputRecord.read(output_directory / plan.get_directory("ingest"))
    if cache_keys.compute_checksums(cache_keys.list_data_files(study)) != input_record.checksums:
        raise _build_changed_error(output_directory, "the input files have")
    for index in np.unique(np.linspace(0, len(folds) - 1, min(refit_count, len(folds))).round()):
        yield _check_refit(output_directory, plan, study, folds[int(index)])
        yield _check_inner_cv(output_directory, plan, folds[int(index)])


def _check_inputs(
    output_directory: Path, plan: Plan, folds: list[OuterFold]
) -> Iterator[AuditResult]:
    ingest_result: IngestResult = read_archive(
        output_directory / plan.get_directory("ingest") / paths.JOB_ARCHIVE
    )
    design = ingest_result.samples.design
    group_by_id = dict(zip(design.ids, design.groups, strict=True))
    ids_by_path: dict[str, set[str]] = {}
    leaking_jobs, split_group_jobs, modified_jobs = [], [], []
    for fold in folds:
        manifest = store.Manifest.read(
            output_directory / plan.get_directory("fit", fold.repeat_name, fold.number)
        )
        input_ids: set[str] = set()
        for path in manifest.inputs:
            if path not in ids_by_path:
                # An input that is not a block of this repeat is assumed to contain every sample.
                is_block = Path(path).parent == Path(plan.get_directory("blocks", fold.repeat_name))
                input_design = (
                    read_archive(output_directory / path)[0].design if is_block else design
                )
                ids_by_path[path] = set(input_design.ids)
            input_ids |= ids_by_path[path]
        if input_ids.intersection(fold.test_ids):
            leaking_jobs.append(fold.job_name)
        groups = {group_by_id[sample] for sample in input_ids}
        if any(group_by_id[sample] in groups for sample in fold.test_ids):
            split_group_jobs.append(fold.job_name)
        for name, checksum in manifest.results.items():
            if (
                not (output_directory / name).is_file()
                or store.compute_checksum(output_directory / name) != checksum
            ):
                modified_jobs.append(fold.job_name)
    job_count_text = format_count(len(folds), "fit job")
    checks = (
        (
            leaking_jobs,
            f"None of {job_count_text} received a held-out sample.",
            "Held-out samples are among the inputs of",
        ),
        (split_group_jobs, "No group is on both sides of a split.", "A group is on both sides in"),
        (
            modified_jobs,
            "Every fold model is the one that its job wrote.",
            "Models changed since the run",
        ),
    )
    for failed_jobs, success_text, failure_text in checks:
        if failed_jobs:
            yield AuditResult(False, f"{failure_text}: {format_examples(failed_jobs)}.")
        else:
            yield AuditResult(True, success_text)


def _build_changed_error(output_directory: Path, changed: str) -> UserError:
    return UserError(
        f"{output_directory}: {changed} changed since this run, so its folds cannot be "
        "reproduced. Run the study again, then audit it."
    )


def _check_inner_cv(output_directory: Path, plan: Plan, fold: OuterFold) -> AuditResult:
    job_directory = output_directory / plan.get_directory("fit", fold.repeat_name, fold.number)
    job_settings = plan.get_fit_settings("fit")
    samples, _, _ = read_blocks(
        [output_directory / path for path in store.Manifest.read(job_directory).inputs]
    )
    seed = job_settings.seed, parse_repeat_name(fold.repeat_name), fold.number
    leak = find_inner_cv_leak(
        samples, job_settings.settings, seed, read_archive(job_directory / paths.JOB_ARCHIVE)
    )
    success_text = "no validation sample affects a model in the inner cross-validation"
    return AuditResult(leak is None, f"{fold.job_name}: {leak or success_text}.")


def _copy_metadata(original: IngestResult, copy: IngestResult) -> IngestResult:
    """Return `copy` with the reader options and feature labels of `original`.

    A saved model records both, and the perturbed files contain neither.
    """
    assays = dict(copy.samples.assays)
    for name, table in original.samples.tables.items():
        label_by_feature = dict(zip(table.features, table.display_names, strict=True))
        labels = np.array(
            [label_by_feature.get(feature, feature) for feature in assays[name].features], object
        )
        assays[name] = replace(assays[name], labels=labels, rank=table.rank)
    return replace(copy, samples=replace(copy.samples, assays=assays), origin=original.origin)


def _copy_regrouping(original: IngestResult, copy: IngestResult, repeat_name: str) -> IngestResult:
    """Return `copy` with the held-out units of `original` as groups, if `repeat_name` uses them.

    The perturbed study has predefined folds, and so no units.
    """
    design = original.scheme.regroup(original.samples.design, parse_repeat_name(repeat_name))
    if design is original.samples.design:
        return copy
    regrouped = replace(copy.samples.design, groups=design.groups)
    return replace(copy, samples=replace(copy.samples, design=regrouped))


def _copy_strata(original: IngestResult, copy: IngestResult) -> IngestResult:
    """Return `copy`, which has one sheet, with the survival strata of the pooled `original`."""
    design, outcome = copy.samples.design, original.samples.outcome
    if isinstance(design.outcome, SurvivalOutcome) and isinstance(outcome, SurvivalOutcome):
        design = replace(design, outcome=replace(design.outcome, strata=outcome.strata))
    return replace(copy, samples=replace(copy.samples, design=design))


def _check_refit(
    output_directory: Path, plan: Plan, study: StudyConfig, fold: OuterFold
) -> AuditResult:
    """Refit `fold` from input files with perturbed test samples, and compare the two models."""
    with TemporaryDirectory(dir=output_directory / paths.PRIVATE, prefix="audit-") as name:
        scratch = Path(name)
        original, original_result = ingest_data(IngestConfig.from_study(study))
        is_test = np.isin(original.adata.obs_names, fold.test_ids.astype(str))
        perturbed_study, sources = write_perturbed_study(original, is_test, study, scratch)
        sheet_names = original.sheet_names
        del original

        # The perturbed study has one sheet, even if the original pools several.
        dataset = replace(read_dataset(perturbed_study, sources), sheet_names=sheet_names)
        ingest_job = Job(scratch, scratch / "ingest")
        perturbed_result = build_samples(dataset, perturbed_study, is_scrambled=True)
        ingest_result = _copy_metadata(original_result, perturbed_result)
        ingest_result = _copy_strata(original_result, ingest_result)
        ingest_result = _copy_regrouping(original_result, ingest_result, fold.repeat_name)
        write_ingest_result(ingest_job, dataset, ingest_result)
        del dataset

        block_numbers = ingest_result.scheme.split_and_validate(ingest_result.samples.design, 1)
        split_job = Job(scratch, scratch / "blocks")
        write_blocks(
            split_job, ingest_result, ingest_job.prepare_result_path(paths.DATASET), block_numbers
        )

        training_files = [
            split_job.job_directory / name
            for name in paths.list_training_files([0, 1], test_block=1)
        ]
        wildcards = {"round": fold.repeat_name, "fold": str(fold.number)}
        job = Job(
            scratch, scratch / "fit", {"training": training_files}, wildcards, plan.settings["fit"]
        )
        fit.run(job)
        published_path = output_directory / fold.model_path
        is_identical = published_path.is_file() and filecmp.cmp(
            job.prepare_result_path(fold.model_path), published_path, shallow=False
        )
    result = "its model is the same, byte for byte" if is_identical else "its model is DIFFERENT"
    sample_count_text = format_count(int(is_test.sum()), "held-out sample")
    return AuditResult(
        is_identical, f"{fold.job_name}: with {sample_count_text} scrambled, {result}."
    )
