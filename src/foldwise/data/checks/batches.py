"""Checks that the `batch` column can be corrected for without removing the outcome's signal."""

import numpy as np

from foldwise.core.arrays import Array, encode_labels
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError
from foldwise.data.checks.explained_variance import compute_adjusted_r2
from foldwise.data.outcomes.base import Outcome

_MIN_BATCH_SIZE = 6
_CONFOUNDED_FRACTION = 0.8


def check_batches(name: str, cells: Array, outcome: Outcome) -> list[Finding]:
    """Return findings for small or confounded batches. `cells` are the values of column `name`."""
    batch_codes = encode_labels(cells)
    sizes = np.bincount(batch_codes)
    if len(sizes) == 1:
        raise UserError(
            f"batch: '{name}' is '{cells[0]}' in every sample, so there are no batches to align. "
            "Remove `batch`, or name another column."
        )
    if len(sizes) > len(batch_codes) / 3:
        raise UserError(
            f"batch: '{name}' has {len(sizes):,} values in {len(batch_codes):,} samples; expected "
            "at least 3 samples per batch on average, to estimate batch effects. Use a coarser "
            "column. For subjects, use `split.group`."
        )
    findings = []
    small_batches = sorted(set(cells[sizes[batch_codes] < _MIN_BATCH_SIZE]))
    if small_batches:
        text = (
            f"These batches of '{name}' have under {_MIN_BATCH_SIZE} samples, so batch correction "
            "adds noise. Merge them with similar batches"
        )
        findings.append(Finding("batch-small", "note", text, small_batches))
    explained_fraction = compute_adjusted_r2(batch_codes, outcome.encoded_targets)
    if explained_fraction >= _CONFOUNDED_FRACTION:
        text = (
            f"The batches of '{name}' and the outcome cannot be separated: "
            f"{explained_fraction:.0%} of the outcome's variance lies between batches. Batch "
            "correction keeps only within-batch differences, so it may remove real signal; "
            "without it, batch effects would appear as signal. Only batches with several outcomes "
            "can separate the two."
        )
        findings.append(Finding("batch-inseparable", "warning", text))
    return findings
