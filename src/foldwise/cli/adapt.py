"""`foldwise adapt`: adapt a model to a new site from a reference batch of its samples."""

import math
from argparse import Namespace
from pathlib import Path

from foldwise.cli.outputs import (
    MODEL_EXTENSIONS,
    validate_extension,
    validate_new_file,
    write_output,
)
from foldwise.cli.printing import format_interval, print_findings, print_results
from foldwise.cli.tables import build_sources, locate_error, read_new_samples
from foldwise.core.messages import UserError, format_count, format_examples
from foldwise.evaluation.estimate import MetricRow
from foldwise.evaluation.metrics import make_evaluator
from foldwise.inference.cohorts.alignment import align_features
from foldwise.inference.cohorts.overlap import validate_not_in_training
from foldwise.inference.model import Model
from foldwise.inference.persistence import (
    get_estimators_path,
    get_external_predictors,
    get_training_data_path,
    save_estimators,
    write_model_files,
)
from foldwise.loaded_model import adapt_model, load_model
from foldwise.workflow.runner import paths

_TARGET_MEAN_SOURCES = {
    "labels": "from the labels",
    "prevalence": "from --prevalence",
    "values": "estimated from the features; labels or --prevalence would be more accurate",
}


def main(args: Namespace) -> None:
    validate_extension(args.out, MODEL_EXTENSIONS)
    model = load_model(args.file, args.load_estimators).model
    has_estimators = bool(get_external_predictors(model))
    training_data_path = get_training_data_path(args.out)
    validate_new_file(args.out)
    validate_new_file(training_data_path)
    if has_estimators:
        validate_new_file(get_estimators_path(args.out))
    sources = build_sources(args, model, model.primary_model)
    samples, findings, mapping = read_new_samples(args, model, model.primary_model, sources)
    training_path = args.file.parent / paths.DATASET
    source = " ".join(Path(argument).name for argument in args.tables)
    try:
        alignment = align_features(model, model.names, samples, mapping)
        if training_path.is_file():
            validate_not_in_training(training_path, model, alignment)
        adapted = adapt_model(
            model, alignment, findings, args.prevalence, args.min_coverage, source
        )
    except UserError as error:
        raise locate_error(error, args, model, samples) from None
    with (
        write_output(training_data_path) as temporary_training_path,
        write_output(args.out) as temporary_path,
    ):
        write_model_files(adapted.model, temporary_path, temporary_training_path)
        if has_estimators:  # nested, so that a failed write leaves no file
            with write_output(get_estimators_path(args.out)) as temporary_estimators_path:
                save_estimators(adapted.model, temporary_estimators_path)

    _print_adaptation(adapted.model, str(args.out))
    print(f"{training_data_path} belongs beside it, and is as confidential as the samples' data.")
    if model.study_models:
        print(
            f"Without {get_training_data_path(args.file)}, only these models were adapted: "
            f"{format_examples(model.names, 12)}."
        )
    if adapted.performance:
        sample_count_text = format_count(adapted.performance[0]["n"], "labelled sample")
        print(f"\nOn {sample_count_text}, each scored by a model that was adapted without it:")
        print_results(adapted.performance, make_evaluator(adapted.model.outcome).summary_metrics)
        _print_rates(adapted.performance, adapted.model)
    print_findings(finding for finding in adapted.findings if finding.code != "samples-unlabelled")


def _print_rates(rows: list[MetricRow], model: Model) -> None:
    """Print sensitivity and specificity, which are defined even for a single-class batch."""
    for row in rows:
        is_rate = row["metric"] in ("sensitivity", "specificity")
        if is_rate and row["model"] == model.primary_model and not math.isnan(row["estimate"]):
            print(f"  {row['metric']} {format_interval(row)}")


def _print_adaptation(model: Model, output_path: str) -> None:
    adaptation = model.adaptation
    assert adaptation
    print(
        f"Adapted to {format_count(adaptation.samples, 'sample')}, {adaptation.labelled:,} "
        f"labelled: {output_path}"
    )
    if adaptation.other_scale:
        print("Their values are on another scale than the training data's, and were aligned to it.")
    else:
        print(f"Their shift from the training data is {adaptation.shift:.2f} standard deviations.")
    names = [f"fraction of {name}" for name in model.classes] or ["mean outcome"]
    target_mean_text = ", ".join(
        f"{name} {value:.3g}" for name, value in zip(names, adaptation.mix, strict=True)
    )
    if not model.outcome.horizons:  # a mean risk score is relative, so not interpretable
        print(
            f"Assumed for the batch: {target_mean_text} "
            f"({_TARGET_MEAN_SOURCES[adaptation.mix_from]})."
        )
    if adaptation.renewed:
        print(f"Refitted on the labels: {', '.join(adaptation.renewed)}.")
