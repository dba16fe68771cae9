"""The tables of held-out contributions: of the top features, and to the surest mistakes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from foldwise.config.tasks import REGRESSION
from foldwise.core.arrays import Array, sample_row_indices
from foldwise.data.outcomes.base import Outcome
from foldwise.data.samples import Samples
from foldwise.evaluation.held_out_contributions import (
    SlowExplanationError,
    iter_held_out_contributions,
)
from foldwise.evaluation.results.feature_tables import drop_single_assay_column, iter_fold_models
from foldwise.evaluation.results.study_outputs import StudyOutputs
from foldwise.inference.explanation.models import build_contrasts, find_rival_classes

_MISTAKE_COUNT, _FEATURES_PER_MISTAKE = 10, 5
_MIN_SAMPLE_COUNT, _MAX_SAMPLE_COUNT, _MAX_VALUE_COUNT = 50, 300, 1 << 22
"""Bounds on the samples that are explained; between them, samples × features is the limit."""


@dataclass(frozen=True)
class _Mistakes:
    """The held-out predictions of the first repeat, with a row for every sample of the study."""

    contrasts: Array
    severities: Array
    """Positive for a mistake, and larger for a surer one. NaN for a sample without a score."""
    directions: Array
    """The sign of the contributions that lead to the mistake."""
    classes: dict[str, Array]
    """The columns `class` and `versus`, which name each contrast. Empty without classes."""

    @property
    def surest_indices(self) -> Array:
        order = np.argsort(-self.severities, kind="stable")[:_MISTAKE_COUNT]
        return order[self.severities[order] > 0]


def build_contribution_tables(
    outputs: StudyOutputs, samples: Samples, top_columns: Array
) -> dict[str, pd.DataFrame]:
    """Return the tables `contributions` and `mistakes` of the primary model, in the first repeat.

    `top_columns` index the features of all assays. A model that is slow to explain has neither.
    """
    mistakes, features = _find_mistakes(outputs), _list_features(samples)
    scored_indices = np.flatnonzero(~np.isnan(mistakes.severities))
    if not len(top_columns) or not len(scored_indices):
        return {}
    max_count = int(
        np.clip(_MAX_VALUE_COUNT // len(features), _MIN_SAMPLE_COUNT, _MAX_SAMPLE_COUNT)
    )
    drawn_indices = np.sort(scored_indices[sample_row_indices(len(scored_indices), max_count)])
    surest_indices = mistakes.surest_indices
    folds = iter_fold_models(outputs, [1], np.union1d(drawn_indices, surest_indices))
    top_values, mistake_parts = {}, {}
    try:
        for chunk in iter_held_out_contributions(
            folds, outputs.model.primary_model, samples, mistakes.contrasts
        ):
            for row, base, values in zip(chunk.row_indices, chunk.base, chunk.values, strict=True):
                top_values[row] = values[top_columns]
                if row in surest_indices:
                    direction = mistakes.directions[row]
                    mistake_parts[row] = _explain_mistake(features, base, values, direction)
    except SlowExplanationError:
        return {}

    contributions = features.iloc[np.repeat(top_columns, len(drawn_indices))].assign(
        contribution=np.float32([top_values[row] for row in drawn_indices]).T.ravel()
    )
    row_indices = np.tile(drawn_indices, len(top_columns))
    tables = {"contributions": _add_sample_columns(outputs, contributions, row_indices, mistakes)}
    if len(surest_indices):
        parts = [mistake_parts[row] for row in surest_indices]
        row_indices = np.repeat(surest_indices, list(map(len, parts)))
        table = _add_sample_columns(outputs, pd.concat(parts), row_indices, mistakes)
        tables["mistakes"] = table.assign(**outputs.outcome.take(row_indices).truth_columns)
    return tables


def _list_features(samples: Samples) -> pd.DataFrame:
    return pd.concat(
        pd.DataFrame({"feature": assay.features, "label": assay.display_names, "assay": name})
        for name, assay in samples.assays.items()
    )


def _explain_mistake(
    features: pd.DataFrame, base: float, values: Array, direction: float
) -> pd.DataFrame:
    """Return the `features` whose `values` go furthest in `direction`."""
    columns = np.argsort(-direction * values, kind="stable")[:_FEATURES_PER_MISTAKE]
    columns = columns[direction * values[columns] > 0]
    return features.iloc[columns].assign(
        contribution=values[columns].astype(np.float32),
        base=np.float32(base),
        score=np.float32(base + values.sum()),
    )


def _add_sample_columns(
    outputs: StudyOutputs, table: pd.DataFrame, row_indices: Array, mistakes: _Mistakes
) -> pd.DataFrame:
    table = table.assign(**{key: labels[row_indices] for key, labels in mistakes.classes.items()})
    table.insert(0, "sample", outputs.design.ids[row_indices])
    return drop_single_assay_column(outputs, table)


def _find_mistakes(outputs: StudyOutputs) -> _Mistakes:
    outcome, name = outputs.outcome, outputs.model.primary_model
    scores = np.full((len(outcome), max(len(outcome.classes), 1)), np.nan)
    predicted_labels = np.zeros(len(outcome))
    for fold in outputs.repeats[1].folds:
        rows = outputs.get_row_indices(fold.ids)
        scores[rows] = fold.predictions.scores[name]
        predicted_labels[rows] = fold.predictions.predicted_labels[name]
    if outcome.classes:
        return _find_misclassifications(outcome, scores, predicted_labels)
    contrasts, targets = np.ones((len(outcome), 1)), outcome.encoded_targets[:, 0]
    if outcome.task.name == REGRESSION:
        errors = scores[:, 0] - targets
        return _Mistakes(contrasts, np.abs(errors), np.sign(errors), {})
    # A high risk with a long survival, or a low risk with an early event. Risks are centred.
    return _Mistakes(contrasts, -scores[:, 0] * targets, np.sign(scores[:, 0]), {})


def _find_misclassifications(outcome: Outcome, scores: Array, predicted_labels: Array) -> _Mistakes:
    """Explain the positive class or, of more than two, the true class against its closest rival."""
    truth, labels = outcome.values, np.array(outcome.classes, object)
    class_indices = truth if len(labels) > 2 else np.ones_like(truth)
    versus_indices = find_rival_classes(scores, class_indices)
    log_losses = -scores[np.arange(len(truth)), truth]
    return _Mistakes(
        build_contrasts(len(labels), class_indices, versus_indices),
        log_losses * (predicted_labels != truth),
        np.where(class_indices == truth, -1, 1),
        {"class": labels[class_indices], "versus": labels[versus_indices]},
    )
