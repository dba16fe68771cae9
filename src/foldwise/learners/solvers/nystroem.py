"""Nyström kernel approximation from a subset of samples (Williams and Seeger 2001)."""

import numpy as np

from foldwise.config.settings import Params
from foldwise.core.arrays import Array
from foldwise.learners.fold_data import LARGE_SAMPLE_COUNT

LANDMARK_COUNT = 1000
_JITTER = 1e-4
"""Smaller eigenvalues of a kernel with unit diagonal are float32 rounding error."""


def get_nystroem_params(sample_count: int) -> Params:
    """Return the landmark count as a parameter, so that the refit matches the inner fits."""
    return {"landmarks": LANDMARK_COUNT} if sample_count > LARGE_SAMPLE_COUNT else {}


def add_jitter(kernel: Array) -> Array:
    """Return `kernel` with a small constant added to its diagonal, to make it invertible."""
    return kernel + _JITTER * kernel.diagonal().mean() * np.eye(len(kernel))
