"""The tables of permutation tests, learning curves and transfer between units."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from foldwise.config.tasks import METRICS
from foldwise.evaluation.metrics import make_evaluator
from foldwise.evaluation.refits import compute_permutation_p_value
from foldwise.evaluation.results.study_outputs import StudyOutputs


def build_permutation_tables(outputs: StudyOutputs) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the table of permutation tests by model, and the table of their null distributions."""
    folds = [fold for fold in outputs.permutations if fold]
    if not folds:
        return pd.DataFrame(), pd.DataFrame()
    metric, tests, nulls = outputs.outcome.task.refit_metric, [], []
    for model in outputs.model.names:
        # A fold may have too few samples with the model's assay.
        statistics = pd.DataFrame([fold[model] for fold in folds]).mean().to_numpy()
        if np.isnan(statistics).any():
            if model in (outputs.model.primary_model, outputs.omics_model):
                return pd.DataFrame(), pd.DataFrame()
            continue
        values = make_evaluator(outputs.outcome).to_refit_metric(statistics)
        tests.append(
            {
                "model": model,
                "metric": metric,
                "observed": values[0],
                "p": compute_permutation_p_value(values, METRICS[metric].higher_is_better),
                "permutations": len(values) - 1,
            }
        )
        permutation_numbers = np.arange(1, len(values))
        nulls.append(
            pd.DataFrame({"model": model, "permutation": permutation_numbers, "value": values[1:]})
        )
    return pd.DataFrame(tests), pd.concat(nulls)


def _build_refit_table(
    outputs: StudyOutputs, rows_by_fold: Mapping[int, Sequence[Mapping[str, object]]]
) -> pd.DataFrame:
    """Concatenate `rows_by_fold`, adding the fold and converting values to the reported scale."""
    metric = outputs.outcome.task.refit_metric
    table = pd.DataFrame(
        {"fold": fold, "metric": metric, **row}
        for fold, rows in rows_by_fold.items()
        for row in rows
    )
    if table.empty:
        return table
    return table.assign(
        value=make_evaluator(outputs.outcome).to_refit_metric(table["value"].to_numpy())
    )


def build_learning_curve_table(outputs: StudyOutputs) -> pd.DataFrame:
    return _build_refit_table(outputs, outputs.learning_curves)


def build_transfer_table(outputs: StudyOutputs) -> pd.DataFrame:
    table = _build_refit_table(outputs, outputs.transfers)
    if table.empty:
        return table
    units = dict(enumerate(outputs.ingested.scheme.unit_names, 1))
    table = table.assign(trained=table["fold"].map(units), tested=table["tested"].map(units))
    return table[["trained", "tested", "metric", "model", "value"]]
