"""The score that a table of contributions must sum to."""

import numpy as np


def compute_explained_scores(predictions, classes=None, versus=None):
    """Return the log-odds of `classes` against `versus`, or the risk, or the predicted number."""
    if classes is None:
        return predictions["risk" if "risk" in predictions else "predicted"].to_numpy(float)
    rows = zip(predictions.to_dict("records"), classes, versus, strict=True)
    with np.errstate(divide="ignore"):
        return np.array(
            [
                np.log(row[f"p_{first}"]) - np.log(row[f"p_{second}"])
                if f"p_{first}" in row
                else np.nan
                for row, first, second in rows
            ]
        )
