"""Estimate memory, time and disk use from a study's dimensions and models.

The constants were fitted to the runs in benchmarks/. Memory is deliberately overestimated.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil, comb, log
from pathlib import Path

from foldwise.config.names import get_assay_name
from foldwise.config.settings import (
    DEFAULT_INNER_FOLD_COUNT,
    MAX_POLYNOMIAL_TERMS,
    FitSettings,
    PreprocessingSettings,
)
from foldwise.data.ingest.dimensions import StudyDimensions
from foldwise.workflow.runner import paths
from foldwise.workflow.runner.plan import PLANNED_RULES, REFIT_RULES, list_job_names
from foldwise.workflow.runner.settings import FitJobSettings

_FITTING_RULES = ("fit", "final", *REFIT_RULES)
_FLOPS = 2.5e10
_STARTUP_SECONDS = 0.25
_LARGE_SAMPLE_COUNT = 2500
"""Above this training set size, inner folds are fitted without samples × samples matrices."""
_FULL_EIGENBASIS_FAMILIES = {"qda", "mlp"}
_NO_EIGENBASIS_FAMILIES = {"lasso", "elastic_net", "random_forest", "boosting"}
_MIN_SECONDS_PER_THREAD = 2
"""The minimum work that justifies another thread."""
_THREAD_BUDGET_MEGABYTES = 4000
SNAKEMAKE_MEGABYTES = 450
"""The overhead of a cluster job: two Snakemake processes and their launchers."""


@dataclass(frozen=True)
class ResourceEstimate:
    megabytes: int
    seconds: float
    megabytes_per_thread: int = 0
    """The memory that each additional thread adds."""

    def choose_thread_count(self, core_count: int) -> int:
        """Return how many of `core_count` cores are worth their additional memory."""
        memory_limit = 1 + _THREAD_BUDGET_MEGABYTES // max(self.megabytes_per_thread, 1)
        return max(min(core_count, memory_limit, int(self.seconds / _MIN_SECONDS_PER_THREAD)), 1)

    def get_runtime_minutes(self, attempt: int) -> int:
        return ceil(10 + self.seconds / 15) * 2 ** (attempt - 1)


def estimate_reading(files: Iterable[Path]) -> ResourceEstimate:
    """Return an estimate from the sizes of `files`, which may be compressed."""
    byte_count = sum(path.stat().st_size for path in set(files) if path.exists())
    return ResourceEstimate(1000 + byte_count // 50_000, 60 + byte_count / 1e6)


def estimate_job(
    rule: str,
    dimensions: StudyDimensions,
    job_settings: FitJobSettings,
    cohort_files: Iterable[Path] = (),
) -> ResourceEstimate:
    if rule in _FITTING_RULES:
        return _estimate_fit(rule, dimensions, job_settings)
    if rule == "biomarkers":
        return _estimate_biomarkers(dimensions, job_settings.settings)
    sample_count = dimensions.samples
    column_count = sum(
        _count_max_columns(table, job_settings.settings)
        for table in _list_tables(dimensions, job_settings.settings)
    )
    copies = {"describe": 1.3, "score": 4, "report": 0}.get(rule, 3)
    total_bytes = (
        3e8
        + copies * _estimate_matrix_bytes(dimensions)
        + _estimate_metadata_bytes(dimensions, job_settings.settings)
        + 16 * sample_count * column_count
        + 3e4 * sample_count
    )
    megabytes = ceil(total_bytes / 1e6)
    if rule == "cohort":
        megabytes += estimate_reading(cohort_files).megabytes
    seconds_per_sample = 4e-5 + (1e-7 if rule == "describe" else 3e-8) * dimensions.feature_count
    return ResourceEstimate(megabytes, 0.7 + seconds_per_sample * sample_count)


def count_jobs(dimensions: StudyDimensions, cohorts: list[str]) -> dict[str, int]:
    counts = {
        rule: len(list_job_names(rule, dimensions, cohorts))
        for rule in (*PLANNED_RULES, "split", "publish")
    }
    return {rule: count for rule, count in counts.items() if count}


def estimate_study(
    dimensions: StudyDimensions, job_settings: FitJobSettings, cohorts: list[str]
) -> ResourceEstimate:
    """Return the peak memory of the largest job, and the single-core time of the full run."""
    job_counts = count_jobs(dimensions, cohorts)
    estimates = {rule: estimate_job(rule, dimensions, job_settings) for rule in job_counts}
    seconds = sum(estimates[rule].seconds * count for rule, count in job_counts.items())
    return ResourceEstimate(max(estimate.megabytes for estimate in estimates.values()), seconds)


@dataclass(frozen=True)
class _TableSpec:
    """One table with one combination of preprocessing options."""

    feature_count: int
    preprocessing: PreprocessingSettings


def _list_tables(dimensions: StudyDimensions, settings: FitSettings) -> list[_TableSpec]:
    return [
        _TableSpec(feature_count, preprocessing)
        for name, feature_count in dimensions.widths.items()
        for preprocessing in settings.build_alternatives(
            dimensions.kinds[name], get_assay_name(name)
        ).values()
    ]


def _estimate_biomarkers(dimensions: StudyDimensions, settings: FitSettings) -> ResourceEstimate:
    """Return the estimate for a sparse signal. Each table is sampled in turn."""
    sample_count = dimensions.samples
    output_count = dimensions.classes if dimensions.classes > 2 else 1
    seconds, max_column_count = _STARTUP_SECONDS, 0
    for name, feature_count in dimensions.widths.items():
        preprocessing = settings.get_first_alternative(dimensions.kinds[name], get_assay_name(name))
        column_count = min(feature_count, preprocessing.top_variance or feature_count)
        max_column_count = max(max_column_count, column_count)
        seconds += sample_count * (2e-8 * feature_count + 3e-8 * column_count)
        seconds += output_count * (0.4 + 6e-5 * (sample_count + column_count))
    total_bytes = (
        3.5e8
        + 2.5 * _estimate_matrix_bytes(dimensions)
        + 800 * dimensions.feature_count
        + (8 * sample_count + 2500 * output_count) * max_column_count
        + 1e4 * sample_count * output_count
    )
    return ResourceEstimate(ceil(total_bytes / 1e6), seconds)


def _estimate_fit(
    rule: str, dimensions: StudyDimensions, job_settings: FitJobSettings
) -> ResourceEstimate:
    """Return the estimate of a fit job.

    Tables are fitted sequentially, and their preprocessed values stay in memory.
    """
    tables = _list_tables(dimensions, job_settings.settings)
    estimates = [_estimate_table_fit(rule, dimensions, table, job_settings) for table in tables]
    column_counts = sorted(_count_max_columns(table, job_settings.settings) for table in tables)
    retained_bytes = (
        (40 if rule == "permute" else 12) * dimensions.samples * sum(column_counts[:-1])
    )
    megabytes = max(estimate.megabytes for estimate in estimates) + ceil(retained_bytes / 1e6)
    seconds = _STARTUP_SECONDS + sum(estimate.seconds for estimate in estimates)
    return ResourceEstimate(
        megabytes, seconds, max(estimate.megabytes_per_thread for estimate in estimates)
    )


def _estimate_table_fit(
    rule: str, dimensions: StudyDimensions, table: _TableSpec, job_settings: FitJobSettings
) -> ResourceEstimate:
    settings = job_settings.settings
    sample_count, column_count = dimensions.samples, _count_max_columns(table, settings)
    rank = min(sample_count, column_count)
    inner_fold_count = dimensions.inner_folds
    families = _list_families(settings)
    is_large = sample_count > _LARGE_SAMPLE_COUNT
    needs_eigenbasis = not is_large or families & _FULL_EIGENBASIS_FAMILIES
    if table.preprocessing.pca and column_count <= _LARGE_SAMPLE_COUNT:
        needs_eigenbasis = True

    working_bytes = 14 * sample_count * column_count + 1e4 * sample_count + 1e8 if is_large else 0
    if needs_eigenbasis:
        working_bytes += 32 * sample_count * column_count + 48 * sample_count * rank + 48 * rank**2
    if not is_large and (column_count > sample_count or families & {"svm", "knn"}):
        working_bytes += 40 * sample_count**2  # all pairs of samples
    # every candidate's scores, in calibration
    working_bytes += 2e3 * inner_fold_count * sample_count * dimensions.classes
    cached_fold_count = max(inner_fold_count / 2, 1) if rule == "permute" else 1
    total_bytes = (
        2.5e8
        + 2.2 * _estimate_matrix_bytes(dimensions)
        + _estimate_metadata_bytes(dimensions, settings)
        + working_bytes * cached_fold_count
    )

    preprocessing_seconds = _estimate_preprocessing_seconds(table, sample_count, column_count)
    learner_seconds = 0.0
    if needs_eigenbasis and (table.preprocessing.pca or families - _NO_EIGENBASIS_FAMILIES):
        learner_seconds = (sample_count * column_count * rank + 3 * rank**3) / _FLOPS
    learner_seconds += sum(
        _estimate_learner_seconds(model["family"], sample_count, column_count, dimensions)
        for model in settings.models.values()
    )
    for sizes in _list_tuned_sizes(table, settings):
        learner_seconds *= len(sizes)
    if rule == "permute":  # preprocesses once; solvers are slower on permuted labels
        fold_seconds = (
            preprocessing_seconds + (1.5 * job_settings.permutations + 1) * learner_seconds
        )
    elif rule == "curve":
        fold_seconds = sum(job_settings.training_fractions) * (
            preprocessing_seconds + learner_seconds
        )
    else:
        fold_seconds = preprocessing_seconds + learner_seconds
    # smaller training sets use more inner folds
    if rule in REFIT_RULES and inner_fold_count < DEFAULT_INNER_FOLD_COUNT:
        inner_fold_count += 1
    return ResourceEstimate(
        ceil(total_bytes / 1e6),
        (0.65 * inner_fold_count + 0.5) * fold_seconds,
        ceil(working_bytes / 1e6),
    )


def _estimate_preprocessing_seconds(
    table: _TableSpec, sample_count: int, column_count: int
) -> float:
    """Return the preprocessing time of one inner fold."""
    preprocessing = table.preprocessing
    needs_sorting = preprocessing.normalize in ("tmm", "pqn") or preprocessing.transform == "rank"
    seconds = sample_count * table.feature_count * (3e-8 if needs_sorting else 1e-8)
    if preprocessing.correlation is not False:
        computed_fraction = 0.2 if column_count > max(sample_count, 3000) else 1
        seconds += computed_fraction * column_count**2 * sample_count / (3 * _FLOPS)
    return seconds


def _estimate_matrix_bytes(dimensions: StudyDimensions) -> int:
    return 4 * dimensions.samples * dimensions.feature_count


def _estimate_metadata_bytes(dimensions: StudyDimensions, settings: FitSettings) -> int:
    """Return the memory for feature names and each model's per-feature statistics."""
    return 400 * dimensions.feature_count * (2 + len(settings.models))


def _list_tuned_sizes(table: _TableSpec, settings: FitSettings) -> list[list[int]]:
    """Return the grids of selected feature counts and of PCA component counts."""
    sizes = [settings.select.k] if settings.select else []
    if components := table.preprocessing.pca:
        sizes.append(components)
    return sizes


def _count_max_columns(table: _TableSpec, settings: FitSettings) -> int:
    """Return the maximum number of columns passed to a learner."""
    preprocessing = table.preprocessing
    column_count = min(table.feature_count, preprocessing.top_variance or table.feature_count)
    if not preprocessing.polynomial:
        return column_count
    expanded = min([column_count, *map(max, _list_tuned_sizes(table, settings))])
    return max(
        column_count,
        min(
            comb(expanded + preprocessing.polynomial, preprocessing.polynomial),
            MAX_POLYNOMIAL_TERMS,
        ),
    )


def _list_families(settings: FitSettings) -> set[str]:
    return {model["family"] for model in settings.models.values()}


def _estimate_learner_seconds(
    family: str, sample_count: int, column_count: int, dimensions: StudyDimensions
) -> float:
    """Return the time of the default grid of `family` on one inner fold."""
    output_count = dimensions.classes if dimensions.classes > 2 else 1
    rank = min(sample_count, column_count)
    path_seconds = output_count**0.5 * (
        0.015 + 1e-8 * sample_count * column_count + 2e-10 * sample_count * rank**2
    )
    if sample_count > _LARGE_SAMPLE_COUNT:
        passes = output_count**0.5 * sample_count * column_count
        large_set_seconds = {
            "knn": 6e-8 * sample_count * column_count,
            "lda": 3e-8 * passes,
            "svm": 0.4 + 3e-4 * sample_count * output_count**0.5 + 6e-8 * passes,
            "lasso": 1e-7 * passes,
            "elastic_net": 4e-7 * passes,
            "ridge": 1.5e-7 * passes,
            "least_squares": 1.5e-7 * passes,
            "rank_kernel": 0.5 + sample_count * (1e-4 + 1e-7 * min(column_count, 4000)),
        }
        if family in large_set_seconds:
            return large_set_seconds[family]
    landmark_count = min(sample_count, 600)
    return {
        "knn": 0.002 + 5e-9 * sample_count**2,
        "svm": output_count * (0.005 + 2e-7 * sample_count**2),
        "lasso": path_seconds,
        "elastic_net": 3 * path_seconds,
        "ridge": output_count * (0.01 + 3e-7 * sample_count * rank),
        "rank_kernel": 0.005
        + 1e-10 * sample_count * landmark_count * min(column_count, 4000)
        + 3e-10 * landmark_count**3,
        "random_forest": 0.05
        + 5e-7 * (6 + output_count) * sample_count * log(sample_count) * column_count**0.5,
        "boosting": output_count * (0.3 + 1e-4 * sample_count * column_count**0.5),
        "mlp": 0.2 + 1e-5 * sample_count * rank,
        "estimator": 0.5 + 1e-6 * sample_count * column_count,
    }.get(family, 0.005 + 1e-8 * sample_count * column_count)


def estimate_disk_megabytes(dimensions: StudyDimensions, settings: FitSettings) -> int:
    copies = 2  # dataset.h5ad, as read and as published
    for repeat_name in dimensions.blocks:
        copies += 2 if paths.group_into_bundles(dimensions.list_blocks(repeat_name)) else 1
    fit_count = 2 + sum(
        len(dimensions.list_folds(repeat_name)) for repeat_name in dimensions.scored
    )
    families, stored_sample_count = _list_families(settings), 0
    if families & {"knn", "svm", "rank_kernel"}:
        stored_sample_count = min(dimensions.samples, _LARGE_SAMPLE_COUNT)
    if "qda" in families:
        stored_sample_count = dimensions.samples
    column_count = sum(
        _count_max_columns(table, settings) for table in _list_tables(dimensions, settings)
    )
    model_bytes = fit_count * 4 * column_count * (stored_sample_count + 40)
    return ceil((1e7 + copies * _estimate_matrix_bytes(dimensions) + model_bytes) / 1e6)
