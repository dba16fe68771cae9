"""The sequencing depth of new samples, which a signature of counts or abundances requires."""

import numpy as np

from foldwise.config.names import DEPTH_FEATURE
from foldwise.core.arrays import Array, compute_row_sums, parse_numbers
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_examples
from foldwise.data.samples import Samples
from foldwise.inference.components import FeatureSchema
from foldwise.io.names import match_name

MIN_OTHER_FEATURES = 20
"""A table with fewer non-marker features is assumed to be incomplete."""
_MAX_FRACTION_FACTOR, _MIN_FRACTION_DIVISOR = 10, 30
"""A depth is probably wrong if the markers' fraction of it differs more than this from training."""
_DEPTH_HINT = (
    f"Give the full table, or each sample's total as `{DEPTH_FEATURE}`, in the table or in the "
    "sheet: the number of reads, or 1 for proportions and 100 for percentages."
)


def compute_depths(
    schema: FeatureSchema, samples: Samples, column_indices: Array
) -> tuple[Array, list[Finding]]:
    """Return the depth of each sample that has the schema's table, and a warning if implausible.

    `samples` are as read. `column_indices` has each marker's column in that table, or -1.
    """
    table = samples.assays[schema.table]
    x, features = table.measured_values, table.features.tolist()
    marker_indices = column_indices[column_indices >= 0]
    other_feature_count = len(features) - len(marker_indices)
    is_incomplete = other_feature_count < MIN_OTHER_FEATURES
    if depth_columns := match_name(DEPTH_FEATURE, features):
        depths = x[:, features.index(depth_columns[0])].astype(np.float64)
    elif DEPTH_FEATURE in samples.sheet and is_incomplete:
        depths = parse_numbers(samples.sheet[DEPTH_FEATURE][table.is_measured])
    elif other_feature_count:
        depths = compute_row_sums(x)
    else:
        raise UserError(f"The table has the markers, but not the samples' depth. {_DEPTH_HINT}")

    markers = x[:, marker_indices]
    marker_totals = compute_row_sums(markers)
    is_invalid = ~(depths >= 0.999 * marker_totals) | (markers < 0).any(axis=1)
    if is_invalid.any():
        invalid_ids = samples.design.ids[table.is_measured][is_invalid]
        raise UserError(
            f"For {format_examples(invalid_ids)}, a marker is negative, or the depth is missing or "
            f"less than the markers' sum. The values must not be log-transformed. {_DEPTH_HINT}"
        )
    has_markers = marker_totals > 0
    if not has_markers.any():  # the depth has no effect
        return depths, []

    fraction = np.median(marker_totals[has_markers] / depths[has_markers])
    low, _, high = schema.scale_profile["share"]
    max_fraction = min(_MAX_FRACTION_FACTOR * high, (1.01 + high) / 2)
    if low / _MIN_FRACTION_DIVISOR <= fraction <= max_fraction:
        return depths, []
    text = (
        f"The markers make up {100 * fraction:.3g}% of a sample's depth, against {100 * low:.3g} "
        f"to {100 * high:.3g}% in training. {_DEPTH_HINT}"
    )
    if is_incomplete:
        raise UserError(text)
    return depths, [Finding("depth-doubtful", "warning", text)]
