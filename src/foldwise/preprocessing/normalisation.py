"""Per-sample normalisation for sequencing depth or dilution: total sum, TMM and PQN."""

from dataclasses import dataclass

import numpy as np

from foldwise.core import column_statistics
from foldwise.core.arrays import Array, compute_row_sums
from foldwise.core.messages import UserError
from foldwise.preprocessing import aggregates
from foldwise.preprocessing.base import FitMetadata, FittedTransformer, PipelineState, Transformer
from foldwise.preprocessing.imputation import ZeroMasker


@dataclass(frozen=True)
class NonNegativeCheck(Transformer):
    """Raises `UserError` for a negative value."""

    requirement: str
    """The key and the method that need non-negative values."""
    remedy: str

    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        minimum = np.fmin.reduce(state.x, axis=None)
        if minimum < 0:
            raise UserError(
                f"{self.requirement} needs non-negative values, but the minimum is {minimum:g}. "
                f"{self.remedy}"
            )
        return ""


@dataclass(frozen=True)
class TotalSumNormaliser(Transformer):
    per_million: bool

    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        depths = compute_row_sums(state.x)
        state.mean_depth, state.median_depth = float(depths.mean()), float(np.median(depths))
        if self.per_million:
            state.add_transformer(TotalSumScaler(1e6))
            return "Values were converted to counts per million."
        state.add_transformer(TotalSumScaler(1.0))
        return "Values were converted to relative abundances."


@dataclass(frozen=True)
class TotalSumScaler(FittedTransformer, serialized_name="Proportions"):
    total: float

    def transform(self, x: Array) -> Array:
        return _rescale_rows(x, compute_row_sums(x), self.total)


@dataclass(frozen=True)
class SignatureInput(FittedTransformer, serialized_name="Markers"):
    """First transformer of a signature. Uses float64, so that manual scoring agrees."""

    total: float | None
    """If set, the last column is the depth, and the other columns are scaled to this depth."""

    def transform(self, x: Array) -> Array:
        x = x.astype(np.float64)
        if self.total is None:
            return x
        return x[:, :-1] * (self.total / np.where(x[:, -1:] > 0, x[:, -1:], self.total))


class TMMNormaliser(Transformer):
    """TMM normalisation against the training samples' mean profile at their mean depth.

    Unlike a single reference sample, the mean has no zeros and stores no individual's counts.
    """

    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        depths = compute_row_sums(state.x)
        state.add_transformer(TMMScaler(_compute_mean_profile(state.x, depths)))
        factors = 1e6 / np.maximum(compute_row_sums(state.x), 1)
        state.mean_depth = float((depths * factors).mean())
        return (
            "Counts were normalised by TMM (Robinson and Oshlack 2010) against the training "
            "samples' mean profile, to counts per million."
        )


@dataclass(frozen=True)
class TMMScaler(FittedTransformer, serialized_name="Tmm"):
    """Counts per million, with library sizes scaled by the trimmed mean of M-values.

    Robinson and Oshlack 2010, Genome Biology 11:R25.
    """

    reference: Array

    def transform(self, x: Array) -> Array:
        sizes = compute_row_sums(x)
        return _rescale_rows(x, sizes * self.compute_factors(x, sizes), 1e6)

    def compute_factors(self, x: Array, library_sizes: Array) -> Array:
        reference_size = float(self.reference.sum(dtype=np.float64))
        return np.array(
            [
                self._compute_factor(row, library_size, reference_size)
                for row, library_size in zip(x, library_sizes, strict=True)
            ]
        )

    def _compute_factor(self, counts: Array, library_size: float, reference_size: float) -> float:
        reference, positive_count = self.reference, np.count_nonzero(counts > 0)
        zero_count = np.count_nonzero(counts <= 0)
        # M and A are the logarithms of this ratio and this product, so they have the same ranks.
        ratio, valid_range = counts / reference, slice(zero_count, zero_count + positive_count)
        is_central_m = _compute_trim_mask(ratio, valid_range, 0.3)
        is_central_a = _compute_trim_mask(counts * reference, valid_range, 0.05)
        retained_indices = np.flatnonzero(is_central_m & is_central_a)
        if not len(retained_indices):
            return 1.0
        retained_reference = reference.take(retained_indices).astype(counts.dtype)
        variance = 1 / counts.take(retained_indices) + 1 / retained_reference
        weights = 1 / np.maximum(variance - float(1 / library_size + 1 / reference_size), 1e-30)
        weighted = (np.log(ratio.take(retained_indices)) * weights).sum(dtype=np.float64)
        return float(
            np.exp(weighted / weights.sum(dtype=np.float64)) * reference_size / library_size
        )


def _compute_mean_profile(x: Array, depths: Array) -> Array:
    weights = (depths.mean() / np.where(depths > 0, depths, 1) / len(x)).astype(np.float32)
    profile = weights @ x
    has_missing = np.isnan(profile)
    if has_missing.any():
        profile[has_missing] = len(x) * np.nanmean(x[:, has_missing] * weights[:, None], axis=0)
    # The mean of a few carriers would reveal their counts. Their ratios are trimmed in any case.
    carrier_counts = column_statistics.count_matches(x, np.greater, 0)
    is_rare = carrier_counts < aggregates.get_min_count(len(x))
    profile[is_rare] = 1 if is_rare.all() else profile[~is_rare].min()
    return profile


def _compute_trim_mask(values: Array, valid_range: slice, trim: float) -> Array:
    """Return a mask of the `values` outside the lowest and highest `trim` fraction of ranks.

    Ranks are computed within `valid_range` of the sorted values, which excludes zeros and NaN.
    """
    sorted_values = np.sort(values)[valid_range]
    n, trim_count = len(sorted_values), int(len(sorted_values) * trim)
    if not n:
        return np.zeros(len(values), bool)
    bounds = sorted_values[[trim_count, n - 1 - trim_count]]
    first_ranks = sorted_values.searchsorted(bounds) + 1
    last_ranks = sorted_values.searchsorted(bounds, "right")
    low_rank, high_rank = (first_ranks + last_ranks) / 2
    is_above = values >= bounds[0] if low_rank >= trim_count + 1 else values > bounds[0]
    return is_above & (values <= bounds[1] if high_rank <= n - trim_count else values < bounds[1])


class PQNNormaliser(Transformer):
    """Probabilistic quotient normalisation against the median profile after total-sum scaling."""

    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        depths = compute_row_sums(state.x)
        median_depth = float(np.median(depths[depths > 0])) if depths.any() else 1.0
        scaled = ZeroMasker().transform(TotalSumScaler(median_depth).transform(state.x.copy()))
        state.add_transformer(PQNScaler(aggregates.compute_smoothed_medians(scaled)))
        return (
            "Values were normalised by probabilistic quotients (Dieterle et al. 2006) against the "
            "training samples' median profile."
        )


@dataclass(frozen=True)
class PQNScaler(FittedTransformer, serialized_name="Pqn"):
    """Probabilistic quotient normalisation.

    Dieterle et al. 2006, Analytical Chemistry 78:4281.
    """

    reference: Array

    def transform(self, x: Array) -> Array:
        return _rescale_rows(x, compute_dilution_factors(x, self.reference), 1.0)


def compute_dilution_factors(x: Array, reference: Array) -> Array:
    """Return each sample's median ratio to `reference`, over features positive in both."""
    factors, is_in_reference = np.ones(len(x)), reference > 0
    for index, row in enumerate(x):
        is_common = (row > 0) & is_in_reference
        if is_common.any():
            factors[index] = np.median(row[is_common] / reference[is_common])
    return factors


def _rescale_rows(x: Array, sizes: Array, target: float) -> Array:
    x *= (target / np.where(sizes > 0, sizes, target)).astype(x.dtype)[:, None]
    return x
