"""`foldwise predict`: score a table with a saved model."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from foldwise.cli import outputs
from foldwise.cli.printing import print_findings, print_results
from foldwise.cli.tables import build_sources, locate_error, read_new_samples
from foldwise.config.names import OMICS
from foldwise.config.settings import FitSettings
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_count
from foldwise.inference.cohorts.alignment import align_features
from foldwise.inference.cohorts.cohort_scoring import score_cohort
from foldwise.inference.cohorts.scored_cohort import ScoredCohort
from foldwise.inference.cohorts.scoring import score_samples
from foldwise.inference.cohorts.table_validation import validate_tables
from foldwise.inference.explanation.tables import (
    BASE,
    CLASS,
    SAMPLE,
    VERSUS,
    ContributionTable,
    build_contribution_table,
    validate_contrast,
)
from foldwise.inference.model import Model
from foldwise.io.join.sources import TableSource
from foldwise.io.paths import list_source_files
from foldwise.io.tsv import TABLE_SUFFIXES, find_table_suffix, write_table
from foldwise.loaded_model import load_model
from foldwise.workflow.runner import paths

_COHORT_NAME = "new"
"""The value of the `cohort` column in the metrics table."""


def main(args: Namespace) -> None:
    outputs.validate_extension(args.out, TABLE_SUFFIXES)
    loaded_model = load_model(args.file, args.load_estimators)
    model, model_name = loaded_model.model, loaded_model.resolve_model_name(args.model)
    sources = build_sources(args, model, model_name)
    if args.prevalence is not None and not (len(model.classes) == 2 and 0 < args.prevalence < 1):
        raise UserError(
            f"--prevalence {args.prevalence:g}: expected a number between 0 and 1, and a model of "
            "two classes."
        )
    training_path = args.file.parent / paths.DATASET
    inputs = [
        args.file,
        training_path,
        *(file for source in sources.values() for file in list_source_files(source)),
    ]
    if args.mapping:
        inputs.append(args.mapping)
    if conflict := outputs.find_overwrite_conflict(args.out, inputs, outputs.is_predictions_table):
        raise UserError(f"--out: {args.out} {conflict}, and would be lost. Choose another name.")
    _validate_explanation_options(args, model, inputs)
    suffix = find_table_suffix(args.out) or ".tsv"

    scored, contributions = _score_tables(args, model, model_name, sources, training_path)
    is_evaluated = (scored.exclusion_reasons == "") & scored.predictions.is_scored(model_name)
    has_metrics = is_evaluated.any()
    metrics_path = outputs.get_metrics_path(args.out)
    conflict = outputs.find_overwrite_conflict(metrics_path, inputs, _is_metrics_table)
    if conflict and has_metrics:
        raise UserError(
            f"--out: the metrics would go to {metrics_path}, which {conflict}. Choose another name."
        )
    with outputs.write_output(args.out) as temporary_path:
        write_table(temporary_path, scored.to_table(model_name), suffix)
        if not conflict:  # remove the stale metrics of earlier predictions
            metrics_path.unlink(missing_ok=True)
    print(f"Scored {format_count(len(scored.ids), 'sample')} with {model_name}: {args.out}")
    if contributions:
        with outputs.write_output(args.explain) as temporary_path:
            explanation_suffix = find_table_suffix(args.explain) or ".tsv"
            write_table(temporary_path, contributions.to_columns(), explanation_suffix)
        print(f"Wrote each feature's contribution to each score: {args.explain}")
    for assay, coverage in scored.coverage.items():
        table = "The table" if assay == OMICS else f"The table of {assay}"
        print(f"{table} covers {coverage:.1%} of the model's feature importance.")
    findings = list(scored.findings)
    if has_metrics:
        settings = FitSettings.from_dict(model.settings)
        if args.confidence is not None:
            settings = replace(settings, confidence=args.confidence)
        findings += _report_metrics(scored, model_name, settings, args.prevalence, metrics_path)
        if not training_path.is_file():
            print(
                f"Note: no {paths.DATASET} is beside the model, so training samples cannot be "
                "detected."
            )
    print_findings(findings)


def _validate_explanation_options(args: Namespace, model: Model, inputs: list[Path]) -> None:
    if args.explain is None:
        if args.contrast:
            raise UserError("--contrast: applies to explanations. Add --explain FILE, or omit it.")
        return
    outputs.validate_extension(args.explain, TABLE_SUFFIXES, "--explain")
    validate_contrast(model, args.contrast)
    other_outputs = args.out, outputs.get_metrics_path(args.out)
    if args.explain.resolve() in (path.resolve() for path in other_outputs):
        raise UserError(f"--explain: {args.explain} is written by --out. Choose another name.")
    if conflict := outputs.find_overwrite_conflict(args.explain, inputs, _is_contribution_table):
        raise UserError(
            f"--explain: {args.explain} {conflict}, and would be lost. Choose another name."
        )


def _score_tables(
    args: Namespace,
    model: Model,
    model_name: str,
    sources: dict[str, TableSource],
    training_path: Path,
) -> tuple[ScoredCohort, ContributionTable | None]:
    """Return the predictions and, with --explain, the contributions to them."""
    samples, read_findings, mapping = read_new_samples(args, model, model_name, sources)
    try:
        cohort = score_cohort(
            model,
            model_name,
            samples,
            read_findings,
            training_path if training_path.is_file() else None,
            mapping,
            args.confidence,
            args.min_coverage,
        )
    except UserError as error:
        raise locate_error(error, args, model, samples) from None
    if args.explain is None:
        return cohort, None
    alignment = align_features(model, [model_name], samples, mapping)
    validated = validate_tables(model, [model_name], alignment, args.min_coverage)
    scored = score_samples(model, [model_name], validated)
    return cohort, build_contribution_table(model, model_name, scored, args.contrast)


def _is_contribution_table(rows: list[list[str]]) -> bool:
    return rows[0][:2] == [SAMPLE, BASE] or rows[0][:4] == [SAMPLE, CLASS, VERSUS, BASE]


def _is_metrics_table(rows: list[list[str]]) -> bool:
    from foldwise.evaluation.resampling import METRIC_COLUMNS

    header, first_row = rows
    return header == list(METRIC_COLUMNS) and first_row[:1] == [_COHORT_NAME]


def _report_metrics(
    scored: ScoredCohort,
    model_name: str,
    settings: FitSettings,
    prevalence: float | None,
    path: Path,
) -> list[Finding]:
    """Write the metrics to `path`, print them, and return the findings about them."""
    import pandas as pd

    from foldwise.evaluation.resampling import METRIC_COLUMNS, ResampleResult, iter_metric_rows
    from foldwise.evaluation.results import cohort_checks
    from foldwise.evaluation.results.columns import select_summary_metrics

    resample_result = ResampleResult.from_cohort(_COHORT_NAME, scored, prevalence)
    assert resample_result, "some sample is labelled"
    rows = list(iter_metric_rows(resample_result))
    with outputs.write_output(path) as temporary_path:
        write_table(temporary_path, pd.DataFrame(rows, columns=list(METRIC_COLUMNS)), ".tsv")
    print(f"\nOn {format_count(rows[0]['n'], 'labelled sample')}, with 95% intervals: {path}")
    print_results(rows, select_summary_metrics(resample_result.outcome, settings.decision))
    return cohort_checks.check_cohort_result(resample_result, model_name, settings)
