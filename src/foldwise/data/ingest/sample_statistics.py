"""Technical statistics of each sample, which loading and sequencing depth affect."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from foldwise.core.arrays import Array, compute_row_sums, iter_chunks
from foldwise.core.serializable import Serializable
from foldwise.data.samples import Assay

_MAX_ROBUST_Z = 2.5
_MAD_TO_STD = 1.4826


@dataclass(frozen=True)
class SampleStatistics(Serializable, serialized_name="SampleStatistics"):
    """One value per sample of the study; NaN if the sample lacks the assay.

    A statistic that does not apply to the assay's kind is 0.
    """

    totals: Array
    missing_fractions: Array
    detected_counts: Array
    """The number of features that are neither zero nor missing."""
    minima: Array
    """The smallest positive abundance. In a table of proportions, it is inverse to the depth."""
    offsets: Array
    """The shift that all continuous values, or all log intensities, have in common."""

    @classmethod
    def from_values(cls, x: Array, assay: Assay) -> Self:
        """Compute the statistics from `x`, which has a row for each sample that has `assay`."""
        statistics = np.full((5, len(assay.is_measured)), np.nan)
        statistics[:4, assay.is_measured] = np.hstack(
            [_compute_row_statistics(x[rows], assay.kind) for rows in iter_chunks(*x.shape)]
        )
        has_offsets = assay.kind in ("continuous", "intensity")
        statistics[4, assay.is_measured] = _compute_offsets(x, assay.kind) if has_offsets else 0
        return cls(*statistics)


def _compute_row_statistics(x: Array, kind: str) -> Array:
    """Return the first four fields of `SampleStatistics` as rows."""
    is_missing = ~(x > 0) if kind == "intensity" else np.isnan(x)
    detected_counts = np.count_nonzero(~is_missing & (x != 0), axis=1)
    minima = np.zeros(len(x))
    if kind == "abundance":
        minima = np.nan_to_num(x.min(axis=1, where=x > 0, initial=np.inf), posinf=0)
    return np.array([compute_row_sums(x), is_missing.mean(axis=1), detected_counts, minima])


def _compute_offsets(x: Array, kind: str) -> Array:
    """Return each sample's mean deviation from the features' means.

    Features that follow the sum far more closely than the others do are omitted. They measure a
    factor of their own, which may be the biology, while loading shifts all features alike.
    """
    totals = _sum_centred_columns(x, kind)
    products = np.concatenate(
        [
            totals @ centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-30)
            for centred in _iter_centred_columns(x, kind)
        ]
    )
    deviations = products - np.median(products)
    is_atypical = deviations > _MAX_ROBUST_Z * _MAD_TO_STD * np.median(np.abs(deviations))
    totals -= _sum_centred_columns(x, kind, np.flatnonzero(is_atypical))
    return totals / int(np.count_nonzero(~is_atypical))


def _sum_centred_columns(x: Array, kind: str, indices: Array | None = None) -> Array:
    totals = np.zeros(len(x))
    for centred in _iter_centred_columns(x, kind, indices):
        totals += centred.sum(axis=1)
    return totals


def _iter_centred_columns(x: Array, kind: str, indices: Array | None = None) -> Iterator[Array]:
    """Yield chunks of the columns `indices` (default: all), centred, with 0 for a missing value."""
    for chunk in iter_chunks(x.shape[1] if indices is None else len(indices), len(x)):
        values = x[:, chunk if indices is None else indices[chunk]].astype(np.float64)
        if kind == "intensity":
            values = np.log(values, out=np.full_like(values, np.nan), where=values > 0)
        is_missing = np.isnan(values)
        values[is_missing] = 0
        values -= values.sum(axis=0) / np.maximum(len(values) - is_missing.sum(axis=0), 1)
        values[is_missing] = 0
        yield values
