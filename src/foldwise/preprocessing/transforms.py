"""Variance-stabilising and rank transforms."""

from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Array, compute_average_ranks, compute_stride, iter_chunks
from foldwise.core.messages import UserError
from foldwise.preprocessing.aggregates import round_significant
from foldwise.preprocessing.base import (
    ElementwiseTransformer,
    FitMetadata,
    FittedTransformer,
    PipelineState,
    Transformer,
)

PRIOR_COUNT = 2
BETA_MARGIN = 1e-3
_MAX_VALUES = 4_000_000


@dataclass(frozen=True)
class LogTransformer(Transformer):
    method: str
    """`log`, or `clr` for the centred log-ratio."""
    pseudocount: float | None
    """None selects the default for `kind`."""
    kind: str
    is_normalised: bool
    """Whether each sample was scaled to a fixed total."""

    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        minimum = float(state.x.min())
        pseudocount = self.pseudocount
        if pseudocount is None:
            pseudocount = self._compute_default_pseudocount(state, minimum)
        if minimum + pseudocount <= 0:
            raise UserError(
                f"preprocess.transform: {self.method} needs positive values, but the minimum is "
                f"{minimum:g} with a pseudocount of {pseudocount:g}. If the table is already "
                "log-transformed, use `transform: none`; otherwise increase `pseudocount`."
            )
        # Rounded, because the minimum is one sample's value.
        floor = float(np.exp2(np.floor(np.log2(minimum + pseudocount)))) / 1024
        state.add_transformer(FittedLogTransformer(pseudocount, floor))
        description = "log2-transformed"
        if self.method == "clr":
            state.add_transformer(RowCentrer())
            description = "transformed to centred log ratios"
        if pseudocount:
            description += f", with a pseudocount of {pseudocount:.3g}"
        if pseudocount and self.pseudocount is None:
            description += " in the final fit"
        return f"Values were {description}."

    def _compute_default_pseudocount(self, state: PipelineState, minimum: float) -> float:
        if minimum < 0:
            return 0.0
        if self.kind == "counts":  # edgeR's prior count, scaled by depth as in edgeR
            return PRIOR_COUNT * (1e6 / state.mean_depth) if self.is_normalised else PRIOR_COUNT
        if self.kind != "abundance" and minimum > 0:
            return 0.0
        # Half the limit of detection, estimated by the 1% quantile because the minimum is too
        # noisy. Unrounded, it would be half of one sample's value.
        subsample = state.x[:: compute_stride(state.x.size, _MAX_VALUES)]
        positive_values = subsample[subsample > 0]
        if not len(positive_values):
            return 1.0
        return float(round_significant(np.quantile(positive_values, [0.01]) / 2, 2)[0])


@dataclass(frozen=True)
class FittedLogTransformer(ElementwiseTransformer, serialized_name="Log"):
    pseudocount: float
    floor: float
    """Lower bound applied before the logarithm, for non-positive values in new samples."""

    def transform(self, x: Array) -> Array:
        x += np.float32(self.pseudocount)
        return np.log2(np.maximum(x, np.float32(self.floor), out=x), out=x)


@dataclass(frozen=True)
class RowCentrer(FittedTransformer, serialized_name="CentreSamples"):
    """Subtracts each row's mean. After a logarithm, this gives the centred log-ratio."""

    def transform(self, x: Array) -> Array:
        x -= x.mean(axis=1, dtype=np.float64).astype(x.dtype)[:, None]
        return x


@dataclass(frozen=True)
class ProportionTransformer(Transformer):
    """Transforms values in [0, 1]."""

    method: str
    """`arcsine` or `m_value`."""

    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        low, high = float(state.x.min()), float(state.x.max())
        if low < 0 or high > 1 + 1e-5:
            raise UserError(
                f"preprocess.transform: {self.method} needs values from 0 to 1, but they range "
                f"from {low:g} to {high:g}. Choose another transform, or correct `data.kind`."
            )
        if self.method == "arcsine":
            state.add_transformer(ArcsineTransformer())
            return "Values were arcsine square root transformed."
        state.add_transformer(MValueTransformer(BETA_MARGIN))
        return "Values were transformed to M-values."


@dataclass(frozen=True)
class ArcsineTransformer(ElementwiseTransformer, serialized_name="Arcsine"):
    def transform(self, x: Array) -> Array:
        return np.arcsin(np.sqrt(np.clip(x, 0, 1, out=x), out=x), out=x)


@dataclass(frozen=True)
class MValueTransformer(ElementwiseTransformer, serialized_name="MValues"):
    """Computes log2(β / (1 − β)), with β clipped to [`margin`, 1 − `margin`]."""

    margin: float

    def transform(self, x: Array) -> Array:
        for rows in iter_chunks(*x.shape):
            beta = np.clip(x[rows], self.margin, 1 - self.margin)
            x[rows] = np.log2(beta / (1 - beta))
        return x


class RankTransformer(Transformer):
    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        state.add_transformer(RowRanker())
        return "Values were replaced by their ranks within each sample."


@dataclass(frozen=True)
class RowRanker(FittedTransformer, serialized_name="Ranks"):
    def transform(self, x: Array) -> Array:
        for rows in iter_chunks(*x.shape):
            x[rows] = compute_average_ranks(x[rows]) / x.shape[1]
        return x


@dataclass(frozen=True)
class QuantileRanker(FittedTransformer, serialized_name="MidRanks", is_private=True):
    """Ranks each value among the training quantiles: 2 per lower quantile, 1 per equal one."""

    quantiles: Array

    def transform(self, x: Array) -> Array:
        for rows in iter_chunks(len(x), x.shape[1], 1 << 16):
            values, ranks = x[rows], np.zeros(x[rows].shape, np.uint8)
            for quantile in self.quantiles:
                ranks += (values > quantile).view(np.uint8)
                ranks += (values >= quantile).view(np.uint8)
            x[rows] = ranks
        return x
