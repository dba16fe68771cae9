"""Filter features by their variation among pooled quality-control (QC) samples."""

import numpy as np

from foldwise.core.arrays import Array
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_count
from foldwise.io.table import Table, build_findings

MIN_QC_SAMPLES = 3


def find_qc_failures(table: Table, is_qc: Array, max_rsd: float) -> tuple[list[str], list[Finding]]:
    """Return the features that fail QC, and findings. Only the rows in `is_qc` are read."""
    if table.kind != "intensity":
        raise UserError(
            "data.qc.max_rsd: needs intensities that are not log-transformed, but the kind is "
            f"{table.kind}. Set `max_rsd: false` to exclude the QC samples without filtering "
            "features."
        )
    if is_qc.sum() < MIN_QC_SAMPLES:
        raise UserError(
            f"data.qc: {table.path.name} has {format_count(int(is_qc.sum()), 'QC sample')}; "
            f"expected at least {MIN_QC_SAMPLES}. Set `max_rsd: false` to exclude them without "
            "filtering features."
        )
    # Sort, so that rounding does not depend on the order of the file.
    x = np.sort(table.values[is_qc].astype(np.float64), axis=0)
    x[~(x > 0)] = np.nan
    is_measured = (~np.isnan(x)).sum(axis=0) >= max(MIN_QC_SAMPLES, len(x) / 2)
    x = x[:, is_measured]
    rsd = np.nanstd(x, axis=0, ddof=1) / np.nanmean(x, axis=0)
    sparse_features = table.var.index[~is_measured]
    variable_features = table.var.index[is_measured][rsd > max_rsd]
    qc_description = f"the {len(x):,} QC samples"
    template = (
        f"Dropped {{}} with a relative standard deviation above {100 * max_rsd:g}% in "
        f"{qc_description}"
    )
    return [*sparse_features, *variable_features], [
        *build_findings("qc-filter", variable_features, "feature", template),
        *build_findings(
            "qc-filter",
            sparse_features,
            "feature",
            f"Dropped {{}} measured in too few of {qc_description}",
        ),
    ]
