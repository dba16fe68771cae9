"""The per-fold tables: splits, predictions, tuning, filters and job inputs."""

import json

import numpy as np
import pandas as pd

from foldwise.config.names import OMICS
from foldwise.evaluation.fold_results import RepeatResult
from foldwise.evaluation.results.study_outputs import StudyOutputs
from foldwise.inference.decisions import make_decision_policy

_MAX_DIAGRAM_FOLDS = 10


def build_fold_table(outputs: StudyOutputs) -> pd.DataFrame:
    columns = {"sample": outputs.design.ids}
    for repeat, repeat_result in outputs.repeats.items():
        fold_numbers = np.zeros(len(outputs.design), int)
        for fold in repeat_result.folds:
            fold_numbers[outputs.get_row_indices(fold.ids)] = fold.fold
        columns[f"repeat{repeat}"] = fold_numbers
    return pd.DataFrame(columns)


def build_prediction_table(outputs: StudyOutputs, repeats: dict[int, RepeatResult]) -> pd.DataFrame:
    truth, policy = outputs.outcome.truth_columns, make_decision_policy(outputs.outcome)
    parts = []
    for repeat, repeat_result in repeats.items():
        for fold in repeat_result.folds:
            sample_count, row_indices = len(fold.ids), outputs.get_row_indices(fold.ids)
            for model in fold.predictions.scores:
                part = {
                    "sample": fold.ids,
                    "repeat": np.full(sample_count, repeat),
                    "fold": np.full(sample_count, fold.fold),
                    "model": np.array([model], object).repeat(sample_count),
                    **{name: column[row_indices] for name, column in truth.items()},
                    **policy.build_model_columns(fold.predictions, model),
                }
                has_assay = fold.predictions.is_scored(model)
                parts.append({name: column[has_assay] for name, column in part.items()})
    # Leave-one-out gives thousands of parts, and a DataFrame for each would be slow.
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return pd.DataFrame(columns, copy=False)


def build_tuning_table(outputs: StudyOutputs) -> pd.DataFrame:
    metric = outputs.settings.metric
    rows = [
        (
            repeat,
            fold.fold,
            model,
            json.dumps(params),
            score,
            index == cv_results.best_index,
            metric,
        )
        for repeat, fold in outputs.iter_folds()
        for model, cv_results in fold.record.cv_results.items()
        for index, (params, score) in enumerate(
            zip(cv_results.params, cv_results.scores, strict=True)
        )
    ]
    columns = ["repeat", "fold", "model", "params", "score", "chosen", "metric"]
    return pd.DataFrame(rows, columns=columns)


def build_final_tuning_table(outputs: StudyOutputs) -> pd.DataFrame:
    return pd.concat(
        pd.DataFrame(
            {
                "model": model,
                "params": [json.dumps(params) for params in cv_results.params],
                "score": cv_results.scores,
                "training_score": cv_results.training_scores,
                "chosen": np.arange(len(cv_results.scores)) == cv_results.best_index,
            }
        )
        for model, cv_results in outputs.record.cv_results.items()
    )


def build_filter_table(outputs: StudyOutputs) -> pd.DataFrame:
    """Return the feature count after each filter, for the first alternative of each table."""
    tables = outputs.ingested.samples.tables
    rows = pd.DataFrame(
        {"repeat": repeat, "fold": fold.fold, "filter": name, "left": feature_count, "assay": assay}
        for repeat, fold in outputs.iter_folds()
        for assay, record in fold.record.preprocessing.items()
        if assay in tables
        for name, feature_count in (
            {"read": len(tables[assay].features)} | record.feature_counts
        ).items()
    )
    return rows.drop(columns="assay") if list(tables) == [OMICS] else rows


def build_weight_table(outputs: StudyOutputs) -> pd.DataFrame:
    return pd.DataFrame(
        {"repeat": repeat, "fold": fold.fold, "model": model, "part": component, "weight": weight}
        for repeat, fold in outputs.iter_folds()
        for model, ensemble in fold.ensembles.items()
        if model in outputs.model.names
        for component, weight in ensemble.weights.items()
    )


def build_input_block_table(outputs: StudyOutputs) -> pd.DataFrame:
    """Return a row for each block that a job of the first repeat read, for the report's diagram.

    The table is empty if there are too many folds to draw, as it grows with their square.
    """
    rows, folds = [], outputs.repeats[1].folds
    if len(folds) <= _MAX_DIAGRAM_FOLDS:
        for fold in folds:
            job_inputs = outputs.job_inputs[1, fold.fold]
            rows += [(fold.fold, block) for block in job_inputs.block_numbers]
    return pd.DataFrame(rows, columns=["fold", "block"], dtype=int)


def build_job_table(outputs: StudyOutputs) -> pd.DataFrame:
    """Return the inputs of each fold's job, as recorded by that job."""
    rows = []
    for repeat, fold in outputs.iter_folds():
        job_inputs = outputs.job_inputs[repeat, fold.fold]
        rows.append(
            {
                "repeat": repeat,
                "fold": fold.fold,
                "given": " ".join(job_inputs.blocks),
                "training_samples": job_inputs.sample_count,
                "withheld": job_inputs.withheld,
                "held_out_samples": len(fold.ids),
                "inner_folds": fold.record.inner_fold_count,
            }
        )
    return pd.DataFrame(rows)
