"""The table of contributions that `foldwise predict --explain` and `LoadedModel.explain` give."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Array
from foldwise.core.messages import UserError, format_examples
from foldwise.inference.cohorts.scoring import ScoredSamples
from foldwise.inference.explanation.models import (
    FeatureKey,
    build_contrasts,
    explain_aligned,
    find_rival_classes,
)
from foldwise.inference.model import Model

SAMPLE, CLASS, VERSUS, BASE = "sample", "(class)", "(versus)", "(base)"


@dataclass(frozen=True)
class ContributionTable:
    ids: Array
    columns: list[str]
    """`BASE`, then the features."""
    values: Array
    """Shape (samples, columns)."""
    classes: dict[str, Array]
    """`CLASS` and `VERSUS`, whose log-odds each row sums to. Empty without classes."""

    def to_columns(self) -> dict[str, Array]:
        """Return the columns of the file."""
        contributions = dict(zip(self.columns, self.values.T, strict=True))
        return {SAMPLE: self.ids} | self.classes | contributions


def build_contribution_table(
    model: Model, name: str, scored: ScoredSamples, contrast: Sequence[str] | None = None
) -> ContributionTable:
    """Explain the predictions of model `name` in `scored`.

    `contrast` names the two classes whose log-odds are explained. By default they are the positive
    and the negative class or, of more than two, the predicted class and the most probable other.
    """
    samples, classes = scored.samples, {}
    validate_contrast(model, contrast)
    contrasts = np.ones((len(samples), 1))
    if model.classes:
        class_indices, versus_indices = _select_classes(model, name, scored, contrast)
        contrasts = build_contrasts(len(model.classes), class_indices, versus_indices)
        labels, is_scored = np.array(model.classes, object), scored.predictions.is_scored(name)
        classes = {
            CLASS: np.where(is_scored, labels[class_indices], ""),
            VERSUS: np.where(is_scored, labels[versus_indices], ""),
        }
    explanation = explain_aligned(model, name, samples, contrasts)
    values = np.column_stack([explanation.base, explanation.contributions])
    columns = [BASE, *_format_feature_names(explanation.features)]
    return ContributionTable(samples.design.ids, columns, values, classes)


def validate_contrast(model: Model, contrast: Sequence[str] | None) -> None:
    if contrast is None:
        return
    if not model.classes:
        raise UserError("contrast: this model predicts no classes. Omit it.")
    if isinstance(contrast, str) or len(contrast) != 2 or len({*contrast} & {*model.classes}) != 2:
        raise UserError(
            f"contrast: expected two different classes of {format_examples(model.classes, 20)}, "
            f"got {contrast!r}."
        )


def _select_classes(
    model: Model, name: str, scored: ScoredSamples, contrast: Sequence[str] | None
) -> tuple[Array, Array]:
    """Return the indices of each sample's `CLASS` and `VERSUS`."""
    if contrast is None and len(model.classes) > 2:
        predicted_labels = scored.predictions.predicted_labels[name].astype(int)
        return predicted_labels, find_rival_classes(
            scored.predictions.scores[name], predicted_labels
        )
    first, second = map(model.classes.index, contrast or model.classes[::-1])
    return np.full(len(scored.samples), first), np.full(len(scored.samples), second)


def _format_feature_names(features: Sequence[FeatureKey]) -> list[str]:
    """Return each feature's id, as `table:id` if another column has the same name."""
    counts = Counter([SAMPLE, CLASS, VERSUS, BASE, *(feature for _, feature in features)])
    return [f"{table}:{feature}" if counts[feature] > 1 else feature for table, feature in features]
