"""Contributions to held-out scores, each sample's by the fold model that predicted it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Array, iter_chunks
from foldwise.data.samples import Samples
from foldwise.inference.explanation.models import (
    FeatureKey,
    explain_aligned,
    needs_sampling,
)
from foldwise.inference.model import Model

type FoldModel = tuple[Model, Array]
"""A fold's model, and the row indices of samples that it held out."""

_ENUMERATION_BUDGET = 1 << 13
"""Low, so that explaining costs about as much as predicting, even with few features."""
_CHUNK_SIZE = 1 << 23


class SlowExplanationError(Exception):
    """A fold's model can be explained only by sampling, which is too slow for a run."""


@dataclass(frozen=True)
class HeldOutContributions:
    row_indices: Array
    base: Array
    values: Array
    """Shape (rows, features of all assays); 0 for a feature that the fold's model lacks."""


def iter_held_out_contributions(
    folds: Iterable[FoldModel], name: str, samples: Samples, contrasts: Array
) -> Iterator[HeldOutContributions]:
    """Yield chunks of the samples that model `name` scored in `folds`.

    `contrasts` has a row for each of `samples`, as in `explain_aligned`.
    """
    keys = [
        (table, feature) for table, assay in samples.assays.items() for feature in assay.features
    ]
    column_by_key: dict[FeatureKey, int] = {key: index for index, key in enumerate(keys)}
    for model, fold_indices in folds:
        if needs_sampling(model, name, _ENUMERATION_BUDGET):
            raise SlowExplanationError(name)
        for chunk in iter_chunks(len(fold_indices), len(keys), _CHUNK_SIZE):
            rows = fold_indices[chunk]
            aligned = model.select_features(samples.take(rows))
            explanation = explain_aligned(
                model, name, aligned, contrasts[rows], _ENUMERATION_BUDGET
            )
            is_scored = ~np.isnan(explanation.base)
            values = np.zeros((int(is_scored.sum()), len(keys)))
            columns = np.array([column_by_key[key] for key in explanation.features], int)
            values[:, columns] = explanation.contributions[is_scored]
            yield HeldOutContributions(rows[is_scored], explanation.base[is_scored], values)
