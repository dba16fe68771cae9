"""`foldwise check`: validate a study and print its data, folds and cost. Writes no file."""

from argparse import Namespace
from pathlib import Path

import numpy as np

from foldwise.cli.column_listing import list_columns
from foldwise.cli.printing import print_columns, print_findings
from foldwise.config.ingest_config import IngestConfig
from foldwise.config.load import load_study
from foldwise.config.names import OMICS
from foldwise.config.schema import StudyConfig
from foldwise.config.tasks import SURVIVAL, format_metric_name
from foldwise.core.annotated_data import get_matrix
from foldwise.core.arrays import Array
from foldwise.core.findings import attach_answers
from foldwise.core.messages import format_count
from foldwise.data.ingest.blocks import IngestResult
from foldwise.data.ingest.build_samples import ingest_data
from foldwise.data.ingest.dimensions import EXTRA_REPEAT, StudyDimensions
from foldwise.data.ingest.repeats import draw_repeats
from foldwise.data.outcomes.matched import MatchedOutcome
from foldwise.data.splitting.validation import count_categories
from foldwise.evaluation.results.summary import prefix_cohort_findings
from foldwise.io.join.dataset import Dataset
from foldwise.workflow import preflight
from foldwise.workflow.runner import cache_keys, paths, resources
from foldwise.workflow.runner.planning import build_fit_settings
from foldwise.workflow.training_set_validation import validate_training_sets

_MAX_PRINTED_FOLDS = 12
_METADATA_KEYS = ("format", "orientation", "kind", "rank")


def main(args: Namespace) -> None:
    study = load_study(args.study or paths.get_example_study())
    cache_keys.list_cohort_files(study)  # report a missing file before the slow read
    dataset, ingest_result = ingest_data(IngestConfig.from_study(study))
    dimensions, folds_by_repeat = draw_repeats(ingest_result, study)
    first_folds = folds_by_repeat[dimensions.scored[0]]
    preflight.validate_settings(ingest_result, study)
    cohorts = preflight.check_cohorts(dataset.adata, ingest_result, study)
    samples = ingest_result.samples.with_values(get_matrix(dataset.adata))
    preflight.validate_preprocessing(samples, np.flatnonzero(first_folds != 1), study)
    scored_folds = {name: folds_by_repeat[name] for name in dimensions.scored}
    validate_training_sets(samples, ingest_result.scheme, scored_folds, study)
    preflight.validate_estimators(samples, scored_folds, study)

    _print_data(study, dataset, ingest_result)
    print("\nSheet columns")
    print_columns(list_columns(study, dataset, ingest_result))
    _print_folds(ingest_result, dimensions, first_folds)
    _print_cohorts(cohorts)
    _print_resources(study, dimensions)
    findings = list(ingest_result.findings)
    for name, cohort in cohorts.items():
        findings += prefix_cohort_findings(name, cohort.findings)
    print()
    print_findings(attach_answers(findings, study.acknowledge))
    if warning_count := sum(finding.level == "warning" for finding in findings):
        print(f"The study is ready to run. Review its {format_count(warning_count, 'warning')}.")
    else:
        print("The study is ready to run.")


def _print_data(study: StudyConfig, dataset: Dataset, ingest_result: IngestResult) -> None:
    design, rows = ingest_result.samples.design, []
    for name, table in dataset.tables.items():
        metadata = {key: table.uns[key] for key in _METADATA_KEYS if key in table.uns}
        if "orientation" in metadata:
            metadata["orientation"] = metadata["orientation"].replace("_", " ")
        if name == OMICS and len(dataset.tables) == 1:
            rows += [
                *metadata.items(),
                ("samples", f"{len(design):,}"),
                ("features", f"{table.n_vars:,}"),
            ]
        else:
            size = f"{format_count(table.n_obs, 'sample')}, {format_count(table.n_vars, 'feature')}"
            rows.append((name, f"{size}; {', '.join(metadata.values())}"))
    if len(dataset.tables) > 1:
        rows.append(("samples", f"{len(design):,}"))
    if study.split.group_column:
        rows.append(("groups", f"{design.group_count:,} by {study.split.group_column}"))
    if isinstance(design.outcome, MatchedOutcome):
        set_count = len(set(design.outcome.set_ids[design.outcome.is_comparable]))
        rows.append(("matched sets", f"{set_count:,} by {study.split.matched} have both classes"))
    rows.append(("outcome", f"{study.outcome.column}: {design.outcome.describe()}"))
    if horizons := design.outcome.restrict_to_observed().horizons:
        rows.append(("horizons", ", ".join(f"{horizon:g}" for horizon in horizons)))
    print("Data")
    print_columns(rows)


def _print_folds(
    ingest_result: IngestResult, dimensions: StudyDimensions, first_folds: Array
) -> None:
    design, scheme = ingest_result.samples.design, ingest_result.scheme
    repeat_name = dimensions.scored[0]
    folds = dimensions.list_folds(repeat_name)
    repeat_count = len(set(dimensions.scored) - {EXTRA_REPEAT})
    sizes = f"{format_count(len(folds), 'fold')}, {format_count(repeat_count, 'repeat')}"
    print(f"\nFolds: {scheme.name}, {sizes}. Held out in the first repeat:")
    classes, counts = sorted(design.outcome.classes), count_categories(design, first_folds)
    if design.outcome.task.name == SURVIVAL:
        classes = ["events"]
    names = scheme.unit_names or list(map(str, folds))
    rows = [["fold", "samples", *classes, "training blocks"]]
    for name, fold in zip(names[:_MAX_PRINTED_FOLDS], folds, strict=False):
        files = paths.list_training_files(dimensions.list_blocks(repeat_name), fold)
        inputs = " ".join(Path(file).stem for file in files)
        rows.append([name, counts[fold].sum(), *counts[fold][: len(classes)], inputs])
    print_columns(rows)
    if len(folds) > _MAX_PRINTED_FOLDS:
        print(f"  and {len(folds) - _MAX_PRINTED_FOLDS:,} more")
    metric = format_metric_name(design.outcome.task.main_metric)
    defined_count = int(design.outcome.is_metric_defined(counts[1:]).sum())
    if EXTRA_REPEAT in dimensions.scored:
        extra_fold_count = len(dimensions.list_folds(EXTRA_REPEAT))
        print(
            f"  The {metric} is undefined in some folds, so it is computed on {extra_fold_count} "
            "additional folds."
        )
    elif not defined_count:
        print(
            f"  The {metric} is NA in each of these folds: none has a comparable pair of samples."
        )
    elif defined_count < len(folds):
        print(
            f"  The {metric} is undefined in {len(folds) - defined_count} of these folds, which "
            "its mean excludes."
        )


def _print_cohorts(cohorts: dict[str, preflight.CohortSummary]) -> None:
    for name, cohort in cohorts.items():
        samples = format_count(cohort.sample_count, "sample")
        features = format_count(cohort.feature_count, "feature")
        print(
            f"\nCohort {name}: Read {samples} ({cohort.labelled_count:,} labelled) and {features}."
        )


def _print_resources(study: StudyConfig, dimensions: StudyDimensions) -> None:
    job_settings = build_fit_settings(study)
    job_counts = resources.count_jobs(dimensions, list(study.cohorts))
    estimate = resources.estimate_study(dimensions, job_settings, list(study.cohorts))
    job_count, fit_count = sum(job_counts.values()), job_counts["fit"]
    disk_megabytes = resources.estimate_disk_megabytes(dimensions, job_settings.settings)
    print("\nWould run")
    print_columns(
        [
            ("models", ", ".join(job_settings.settings.models)),
            ("jobs", f"{job_count:,}, of which {fit_count:,} fit an outer fold"),
            ("time", f"roughly {_format_duration(estimate.seconds)} on one core; less on several"),
            ("memory", f"up to {estimate.megabytes:,} MB per job"),
            ("disk", f"about {disk_megabytes:,} MB"),
        ]
    )


def _format_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.0f} h"
