"""Batch correction of features with tied values, such as the zeros of a sparse table.

An offset would give each batch its own tied value, from which a rank kernel or a tree reads the
batch. Here every tied output value is common to all batches. docs/methods.md defines the method.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from foldwise.core.arrays import Array, compute_average_ranks, iter_chunks
from foldwise.preprocessing.base import FitMetadata, FittedTransformer, PipelineState, Transformer
from foldwise.preprocessing.batch_correction import FittedBatchCorrector, estimate_outcome_effects
from foldwise.preprocessing.shrinkage import compute_shrinkage_factors
from foldwise.preprocessing.ties import (
    describe_ties,
    find_concentrated_columns,
    find_tied_columns,
    round_to_levels,
)

_MAX_TIED_FEATURE_FRACTION = 0.05
"""Above it, all features are corrected before `clr` or `rank`, which spread each one's shift."""
_MAX_DISCRETE_RANKS = 100
"""The ranks of at most this many features are themselves tied between samples."""
_REFERENCE_QUANTILE = 0.1
"""Batches with less than this fraction of the samples cannot lower the common detection rate."""
_COMMON_EFFECT_THRESHOLD = 3.0
_MIN_SHRINKAGE_FACTOR = 0.1
"""Smaller factors become 0, so that values stay exactly as they are without a batch effect."""
_MAX_SPURIOUS_Z = 0.5


@dataclass(frozen=True)
class TiedBatchCorrector(Transformer):
    """Aligns the batches of the sheet's `column` in detection, and in the values detected."""

    column: str
    transform: str
    """The value of `preprocess.transform`, which is applied afterwards."""

    @property
    def uses_labels(self) -> bool:
        return True

    @property
    def uses_sheet(self) -> bool:
        return True

    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        assert metadata.outcome is not None
        batch_names, batch_indices = np.unique(metadata.sheet[self.column], return_inverse=True)
        if len(batch_names) in (1, len(state.x)):
            return ""
        batch_rows = [np.flatnonzero(batch_indices == code) for code in range(len(batch_names))]
        is_selected = self._select_columns(state.x, batch_rows)
        if not is_selected.any():
            return ""
        design = _BatchDesign(
            batch_indices, batch_rows, metadata.outcome.encoded_targets, metadata.groups
        )
        x = state.x.compress(is_selected, axis=1)
        fixed_values, is_floor, levels = describe_ties(x)
        is_logarithmic = x.min(axis=0) >= 0
        limits = _fit_detection_limits(x, fixed_values, is_floor, design)
        is_free = (x != fixed_values) & (x > limits[batch_indices])
        np.log(x, out=x, where=is_free & is_logarithmic)
        factors, offsets = _fit_location_scale(x, is_free, design)

        def expand_columns(values: Array, default: float) -> Array:
            expanded = np.full((*values.shape[:-1], len(is_selected)), default, values.dtype)
            expanded[..., is_selected] = values
            return expanded

        corrector = FittedTiedBatchCorrector(
            self.column,
            batch_names.tolist(),
            expand_columns(factors, 1),
            expand_columns(offsets, 0),
            expand_columns(limits, -np.inf),
            expand_columns(fixed_values, np.nan),
            expand_columns(is_logarithmic, False),
            expand_columns(levels, np.nan),
            [float(state.x.min()), float(state.x.max())],
        )
        del x, is_free
        state.add_transformer(corrector, metadata.sheet)
        state.batch_corrected_indices = state.output_indices[is_selected]
        description = (
            "Features with tied values, such as zeros, were aligned between the batches in "
            f"{self.column} in two parts: their detection rates, by censoring the lowest values, "
            "and the location and scale of the other values. Both used empirical Bayes shrinkage "
            "and allowed for the batches' differing outcomes. Held-out samples got their batch's "
            "correction from training."
        )
        # Rounding to common levels cannot remove a fraction of a level.
        has_batch_effect = (offsets != 0).any(axis=0) | (limits > fixed_values).any(axis=0)
        indices = np.flatnonzero(is_selected)[has_batch_effect & np.isfinite(levels).any(axis=0)]
        if not len(indices):
            return description
        z = np.zeros(len(is_selected))
        z[indices] = _compute_spurious_associations(state.x[:, indices], design)
        state.select_features("batch", z <= max(_MAX_SPURIOUS_Z, z.min()))
        return f"{description} Discrete features that still differed by batch were dropped."

    def _select_columns(self, x: Array, batch_rows: list[Array]) -> Array:
        is_selected = find_tied_columns(x)
        if self.transform == "none":
            is_selected |= find_concentrated_columns(x, batch_rows)
        if self.transform in ("clr", "rank") and is_selected.mean() > _MAX_TIED_FEATURE_FRACTION:
            is_selected[:] = True
        if self.transform == "rank" and x.shape[1] <= _MAX_DISCRETE_RANKS:
            is_selected[:] = True
        return is_selected


@dataclass(frozen=True)
class FittedTiedBatchCorrector(
    FittedBatchCorrector, serialized_name="AlignedTiedBatches", is_private=True
):
    """Applies `factors` and `offsets` to untied values only. Unseen batches are unchanged.

    Private, because limits, levels and bounds are training samples' values.
    """

    detection_limits: Array
    """Per batch and feature. A value up to the limit becomes the feature's fixed value."""
    fixed_values: Array
    """Each feature's tied value, which is never moved, or NaN."""
    is_logarithmic: Array
    """Per feature, whether `factors` and `offsets` apply to the natural logarithm."""
    levels: Array
    """Of shape (n_levels, n_features): the outputs of a discrete feature, and NaN for another."""
    bounds: list[float]
    """The training table's range. No value is moved out of it, so the transform stays defined."""

    def transform_with_sheet(self, x: Array, sheet: Mapping[str, Array]) -> Array:
        if self.column not in sheet:
            return x
        for code, batch in enumerate(self.batches):
            rows = np.flatnonzero(sheet[self.column] == batch)
            for chunk in iter_chunks(len(rows), x.shape[1]):
                x[rows[chunk]] = self._correct_batch(x[rows[chunk]], code)
        return x

    def _correct_batch(self, x: Array, code: int) -> Array:
        factors, offsets = self.factors[code], self.offsets[code]
        # A signature computes in float64, so its values can exceed an equal limit by rounding.
        limits = self.detection_limits[code] * (1 + 1e-6 * np.sign(self.detection_limits[code]))
        is_free = (x != self.fixed_values) & (x > limits) & ((x > 0) | ~self.is_logarithmic)
        is_logged = is_free & self.is_logarithmic
        moved = np.log(x, out=x.astype(np.float64), where=is_logged, dtype=np.float64)
        moved = moved * factors + offsets
        np.exp(moved, out=moved, where=is_logged)
        floors = np.where(limits > -np.inf, self.fixed_values, self.bounds[0])
        moved = np.clip(moved, np.minimum(x, floors), np.maximum(x, self.bounds[1]))
        moved = round_to_levels(np.where((factors != 1) | (offsets != 0), moved, x), self.levels)
        return np.where(is_free, moved, np.where(x <= limits, self.fixed_values, x))

    def select_columns(self, column_indices: Array) -> FittedTransformer:
        return replace(
            self,
            factors=self.factors[:, column_indices],
            offsets=self.offsets[:, column_indices],
            detection_limits=self.detection_limits[:, column_indices],
            fixed_values=self.fixed_values[column_indices],
            is_logarithmic=self.is_logarithmic[column_indices],
            levels=self.levels[:, column_indices],
        )


@dataclass(frozen=True)
class _BatchDesign:
    batch_indices: Array
    batch_rows: list[Array]
    targets: Array
    groups: Array

    def sum_by_batch(self, x: Array) -> Array:
        return np.array([x[rows].sum(axis=0, dtype=np.float64) for rows in self.batch_rows])

    def estimate_outcome_shifts(self, centred: Array) -> Array:
        """Return the shift of each batch's column means that its outcome distribution explains.

        `centred` is centred within batches, and is overwritten.
        """
        target_means = np.array([self.targets[rows].mean(axis=0) for rows in self.batch_rows])
        centred_targets = self.targets - target_means[self.batch_indices]
        pseudoinverse = np.linalg.pinv(centred_targets, rcond=1e-8).astype(np.float32)
        std = centred.std(axis=0)
        if not std.any():
            return np.zeros((len(target_means), len(std)))
        centred /= np.where(std > 0, std, 1)
        effects = estimate_outcome_effects(centred, pseudoinverse, self.groups) * std
        return (target_means - self.targets.mean(axis=0)) @ effects


def _fit_detection_limits(
    x: Array, fixed_values: Array, is_floor: Array, design: _BatchDesign
) -> Array:
    """Return the limits, per batch and feature, that equalise detection rates given the outcome.

    A value at the floor cannot be restored, so the batches that detect more are censored.
    """
    limits = np.full((len(design.batch_rows), x.shape[1]), -np.inf, np.float32)
    if not is_floor.any():
        return limits
    x, floors = x[:, is_floor], fixed_values[is_floor]
    is_detected, sizes = x > floors, np.bincount(design.batch_indices)
    counts, pooled_rates = design.sum_by_batch(is_detected), is_detected.mean(axis=0)
    rates = counts / sizes[:, None]
    shifts = design.estimate_outcome_shifts(
        is_detected - rates.astype(np.float32)[design.batch_indices]
    )
    variances = pooled_rates * (1 - pooled_rates)
    errors = np.sqrt(np.outer(1 / sizes - 1 / len(x), variances))
    # A common change in the log-odds of detection, as from depth, is proportional to `variances`.
    deviations = _shrink_deviations(rates - pooled_rates - shifts, errors, variances)
    rates = np.clip(pooled_rates + deviations, 1e-9, 1)
    reference_rates = np.quantile(
        rates, _REFERENCE_QUANTILE, axis=0, weights=sizes, method="inverted_cdf"
    )
    censored_counts = counts * np.maximum(1 - reference_rates / rates, 0)
    for code, rows in enumerate(design.batch_rows):
        floor_counts = len(rows) - counts[code] + censored_counts[code]
        limits[code, is_floor] = _find_cutoffs(np.vstack([floors, x[rows]]), floor_counts + 1)
    return limits


def _find_cutoffs(x: Array, counts: Array) -> Array:
    """Return per column a cutoff with the nearest possible number to `counts` of values up to it.

    The cutoff is the column's minimum if it covers no other value.
    """
    x, columns = np.sort(x, axis=0), np.arange(x.shape[1])
    following = np.vstack([x[1:], x[-1:]])
    distances = np.abs(np.arange(1, len(x) + 1, dtype=np.float32)[:, None] - counts)
    distances[:-1][x[:-1] == x[1:]] = np.inf  # a cutoff cannot divide tied values
    indices = distances.argmin(axis=0)
    lower, upper = x[indices, columns], following[indices, columns]
    return np.where(lower > x[0], lower / 2 + upper / 2, x[0])


def _fit_location_scale(x: Array, is_free: Array, design: _BatchDesign) -> tuple[Array, Array]:
    """Return the factors and offsets, per batch and feature, that align the `is_free` values.

    `x` is overwritten.
    """
    x *= is_free
    counts, sums = design.sum_by_batch(is_free), design.sum_by_batch(x)
    total_counts = np.maximum(counts.sum(axis=0), 1)
    pooled_means = sums.sum(axis=0) / total_counts
    means = np.where(counts > 0, sums / np.maximum(counts, 1), pooled_means)
    x -= means.astype(np.float32)[design.batch_indices]
    x *= is_free
    squares, dof = design.sum_by_batch(np.square(x)), np.maximum(counts - 1, 0)
    total_dof = np.maximum(dof.sum(axis=0), 1)
    variances = squares.sum(axis=0) / total_dof
    # Lower bound for features that vary only between batches.
    std = np.maximum(np.sqrt(variances), 1e-6 * np.abs(means).max(axis=0))

    # The zeros in `x` attenuate the outcome's effect by the fraction of free values.
    shifts = design.estimate_outcome_shifts(x) * len(x) / total_counts
    is_estimable = (counts > 0) & (dof.sum(axis=0) > 1)
    errors = std * np.sqrt(is_estimable * (1 / np.maximum(counts, 1) - 1 / total_counts))
    deviations = _shrink_deviations(means - pooled_means - shifts, errors, np.ones(len(std)))

    is_estimable = (dof > 2) & (squares > 1e-6 * variances)
    dof = np.maximum(dof, 1)
    ratios = np.divide(squares / dof, variances, out=np.ones_like(squares), where=is_estimable)
    # The logarithm of a standard deviation has a bias of -1 / (2 dof), and that variance.
    log_variances = is_estimable * (1 / dof - 1 / total_dof) / 2
    log_ratios = _shrink_deviations(
        np.log(ratios) / 2 + log_variances, np.sqrt(log_variances), np.ones(len(std))
    )
    factors = np.exp(-np.clip(log_ratios, -2, 2)).astype(np.float32)
    offsets = (pooled_means + shifts) * (1 - factors) - deviations * factors
    return factors, offsets.astype(np.float32)


def _compute_spurious_associations(x: Array, design: _BatchDesign) -> Array:
    """Return the z-score of each column's rank correlation with the outcome that is due to batches.

    It is 0 if all batches have the same outcome distribution. With several targets, it is the root
    mean square.
    """
    ranks = np.empty(x.shape, np.float32)
    for columns in iter_chunks(x.shape[1], len(x)):
        ranks[:, columns] = compute_average_ranks(x[:, columns].T).T - (len(x) + 1) / 2
    sizes, std = np.bincount(design.batch_indices)[:, None], ranks.std(axis=0)
    means = design.sum_by_batch(ranks) / sizes
    ranks -= means.astype(np.float32)[design.batch_indices]
    deviations = means - design.estimate_outcome_shifts(ranks)
    targets = design.targets - design.targets.mean(axis=0)
    products = design.sum_by_batch(targets).T @ deviations
    return np.linalg.norm(products, axis=0) / np.maximum(np.linalg.norm(targets) * std, 1e-12)


def _shrink_deviations(deviations: Array, errors: Array, loadings: Array) -> Array:
    """Return the shrunken `deviations`, of shape (n_batches, n_features).

    A batch's are shrunk towards a multiple of `loadings` if that is significant, else towards 0.
    A standard error of 0 in `errors` marks a deviation that cannot be estimated.
    """
    shrunken = np.zeros_like(deviations)
    for code, is_estimable in enumerate(errors > 0):
        if not is_estimable.any():
            continue
        error = errors[code, is_estimable]
        z, direction = deviations[code, is_estimable] / error, loadings[is_estimable] / error
        # Bounded weights, so that a nearly constant feature cannot determine the common effect.
        weights = np.minimum(direction, 3 * np.median(direction))
        common_effect = 0.0
        if abs(weights @ z) > _COMMON_EFFECT_THRESHOLD * np.linalg.norm(weights):
            common_effect = float(weights / direction * weights @ z / np.sum(weights**2))
        z -= common_effect * direction
        factors = compute_shrinkage_factors(z)
        factors[factors < _MIN_SHRINKAGE_FACTOR] = 0
        # Remainders add up over features, so shrink less where most features have an effect.
        factors += (factors > 0) * (1 - factors) * factors.mean()
        shrunken[code] = common_effect * loadings
        shrunken[code, is_estimable] += factors * z * error
    return shrunken
