"""Typed access to an AnnData, whose attributes may also be sparse, lazy or absent."""

from typing import TYPE_CHECKING

import numpy as np

from foldwise.core.arrays import Array

if TYPE_CHECKING:
    from anndata import AnnData


def get_matrix(adata: AnnData) -> Array:
    """Return `adata.X` without a copy. The readers always store it as a dense array in memory."""
    matrix = adata.X
    if not isinstance(matrix, np.ndarray):
        raise TypeError(f"adata.X must be a numpy array, not {type(matrix).__name__}")
    return matrix
