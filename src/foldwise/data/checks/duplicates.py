"""Detection of duplicate samples, which a split could put in both training and test sets."""

from hashlib import blake2b

import numpy as np

from foldwise.core.arrays import (
    Array,
    compute_squared_distances,
    compute_squared_norms,
    compute_stride,
    iter_chunks,
)
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_count, format_examples
from foldwise.data.checks import profiles
from foldwise.data.checks.inputs import CheckInputs

MIN_FEATURES = 20
MIN_BITS = 40
"""The minimum information in a profile for a match not to be chance: 2⁴⁰ ≫ pairs of samples."""
NEAR_DISTANCE_RATIO = 0.25
"""The maximum distance of a near-duplicate, relative to the sample's fifth-nearest neighbour."""
_MIN_NEAR_BITS = 16
"""The information by which a near match must exceed log₂ of the number of samples."""
_MIN_DISTANCE_RATIO = 0.01
"""Closer agreement is no further evidence: sparse profiles agree exactly in their zeros."""
_MAX_REFERENCE_ROWS = 100
_MAX_PARTITION_SIZE = 4000


def check_duplicates(study: CheckInputs, allow_duplicates: bool) -> list[Finding]:
    """Warn of duplicates across groups. Raise for identical ones unless `allow_duplicates`."""
    ids, groups = study.design.ids, study.design.group_codes
    identical_pairs = find_identical_pairs(study.x, groups)
    duplicates = [f"{ids[a]} = {ids[b]}" for a, b in identical_pairs]
    if duplicates and not allow_duplicates:
        raise UserError(
            f"data.table: some samples have identical profiles: {format_examples(duplicates)}. A "
            "duplicate in the training set would leak the outcome of a test sample. Remove the "
            "duplicates, put them in one `split.group`, or set `allow_duplicates: true`."
        )
    near_pairs = sorted(
        set(find_near_duplicates(study.x, groups, study.kind)) - set(identical_pairs)
    )
    near_duplicates = [f"{ids[a]} ≈ {ids[b]}" for a, b in near_pairs]
    advice = (
        "If they are from one subject, put them in one `split.group`; if one was mislabelled or "
        "contaminated by the other, remove it. Otherwise the estimate is optimistic."
    )
    findings = []
    for description, names in (("identical", duplicates), ("nearly identical", near_duplicates)):
        if names:
            text = f"Found {format_count(len(names), 'pair')} of {description} samples. {advice}"
            findings.append(Finding("duplicate-samples", "warning", text, names))
    return findings


def hash_rows(x: Array) -> list[bytes]:
    """Return a hash of each row of `x`, independent of the bit patterns of zeros and NaNs."""
    canonical_rows = (np.where(np.isnan(row), np.float32(np.inf), row + np.float32(0)) for row in x)
    return [blake2b(row.tobytes(), digest_size=16).digest() for row in canonical_rows]


def is_distinctive(x: Array, row: int) -> bool:
    """Return True if `x[row]` has too much information for another sample to match it by chance."""
    if x.shape[1] < MIN_FEATURES or not (np.abs(x[row]) > 0).any():
        return False
    x = profiles.subsample_features(x)
    step = compute_stride(len(x), _MAX_REFERENCE_ROWS)
    is_equal = (x[::step] == x[row]) | np.isnan(x[row])
    other_rows = is_equal[~is_equal.all(axis=1)]
    match_probability = (other_rows.sum(axis=0) + 1) / (len(other_rows) + 1)
    return bool(-np.log2(match_probability).sum() >= MIN_BITS)


def find_identical_pairs(x: Array, groups: Array) -> list[tuple[int, int]]:
    """Return the pairs of rows in different `groups` that have the same distinctive profile."""
    first_row_by_hash: dict[bytes, int] = {}
    pairs = [(first_row_by_hash.setdefault(key, row), row) for row, key in enumerate(hash_rows(x))]
    pairs = [(a, b) for a, b in pairs if groups[a] != groups[b]]
    originals = {a for a, _ in pairs}
    distinctive_rows = {row for row in originals if is_distinctive(x, row)}
    return [(a, b) for a, b in pairs if a in distinctive_rows]


def find_near_duplicates(x: Array, groups: Array, kind: str) -> list[tuple[int, int]]:
    """Return pairs of rows in different `groups` that are much closer than typical neighbours."""
    if x.shape[1] < MIN_FEATURES or len(x) < 4:
        return []
    z = profiles.standardize_profiles(x, kind, min_prevalence=0.2)
    if z.shape[1] < MIN_FEATURES:
        return []
    pairs = []
    for row_indices in _partition_rows(z, np.arange(len(z))):
        pairs += [
            (int(row_indices[a]), int(row_indices[b]))
            for a, b in _find_close_pairs(z[row_indices], groups[row_indices])
        ]
    return sorted(pairs)


def _partition_rows(z: Array, row_indices: Array) -> list[Array]:
    """Bisect `row_indices` by random projections until all-pairs distances are affordable.

    Near-duplicates are rarely separated, and the run time stays linear in the number of samples.
    """
    if len(row_indices) <= _MAX_PARTITION_SIZE:
        return [np.sort(row_indices)]
    direction = np.random.default_rng(len(row_indices)).standard_normal((z.shape[1],), np.float32)
    halves = np.array_split(row_indices[np.argsort(z[row_indices] @ direction, kind="stable")], 2)
    return [part for half in halves for part in _partition_rows(z, half)]


def _find_close_pairs(z: Array, groups: Array) -> set[tuple[int, int]]:
    squared_norms, rank, pairs = compute_squared_norms(z), min(4, len(z) // 2), set()
    minima = z.min(axis=0)
    for chunk in iter_chunks(len(z), len(z), 1 << 22):
        squares = compute_squared_distances(z[chunk] @ z.T, squared_norms[chunk], squared_norms)
        squares[groups[chunk, None] == groups] = np.inf
        neighbour_distance = np.partition(squares, rank, axis=1)[:, rank : rank + 1]
        is_close = (
            (squares < NEAR_DISTANCE_RATIO**2 * neighbour_distance)
            & np.isfinite(neighbour_distance)
            & (neighbour_distance > 1e-3)
        )
        for offset, other_index in np.argwhere(is_close).tolist():
            row_index = chunk.start + offset
            neighbour_indices = np.argsort(squares[offset], kind="stable")[1 : rank + 1]
            bits = _compute_match_bits(z[row_index], z[other_index], z[neighbour_indices], minima)
            if bits >= _MIN_NEAR_BITS + np.log2(len(z)):
                pairs.add((min(row_index, other_index), max(row_index, other_index)))
    return pairs


def _compute_match_bits(profile: Array, match: Array, neighbours: Array, minima: Array) -> float:
    """Return -log₂ of the chance that an unrelated sample is as close to `profile` as `match` is.

    That chance is the ratio of distances to the power of the local dimension, here the effective
    number of features in which `neighbours` differ. It is at most the number that both samples have
    above the features' `minima`, so it is low where a few taxa dominate.
    """
    squares = (neighbours - profile).astype(np.float64) ** 2
    feature_squares = squares.mean(axis=0)
    detected_count = (np.minimum(profile, match) > minima).sum()
    dimension = min(feature_squares.sum() ** 2 / (feature_squares**2).sum(), detected_count)
    ratio = np.sqrt(((match - profile) ** 2).sum() / squares[-1].sum())
    return float(-dimension * np.log2(max(ratio, _MIN_DISTANCE_RATIO)))
