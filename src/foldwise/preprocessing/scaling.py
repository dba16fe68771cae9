"""Centring and scaling of features."""

from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Array
from foldwise.preprocessing.base import (
    FitMetadata,
    FittedTransformer,
    PipelineState,
    Transformer,
)

_MIN_WEIGHT = 0.5


@dataclass(frozen=True)
class Standardiser(Transformer):
    with_std: bool

    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        mean, std = state.moments
        if not self.with_std:
            state.add_transformer(build_scaler(mean, np.ones_like(std)))
            return "The remaining features were centred."
        state.add_transformer(build_scaler(mean, std))
        state.is_standardised = bool(std.all())
        return "The remaining features were centred and scaled to unit variance."


class ModeratedStandardiser(Transformer):
    """Standardises, then down-weights features whose variance is below the median.

    Of two equally predictive markers, the one with larger changes is more likely real and easier to
    measure. The minimum weight protects features that are merely in smaller units.
    """

    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        mean, std = state.moments
        weights = np.maximum(2 * std / (std + np.median(std)), _MIN_WEIGHT)
        state.add_transformer(build_scaler(mean, std / weights))
        return "The remaining features were centred, and scaled by their moderated variance."


@dataclass(frozen=True)
class Scaler(FittedTransformer, serialized_name="Scale", serialized_fields={"scale": "spread"}):
    centre: Array
    scale: Array

    def transform(self, x: Array) -> Array:
        x -= self.centre
        x /= self.scale
        return x

    def select_columns(self, column_indices: Array) -> FittedTransformer:
        return Scaler(self.centre[column_indices], self.scale[column_indices])


def build_scaler(mean: Array, std: Array) -> Scaler:
    std = np.where(std > 0, std, 1)
    return Scaler(mean.astype(np.float32), std.astype(np.float32))
