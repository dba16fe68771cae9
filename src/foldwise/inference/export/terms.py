"""The term of a linear model that one pipeline of a table contributes."""

from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Array
from foldwise.core.messages import UserError
from foldwise.inference.components import FittedPipeline
from foldwise.preprocessing import imputation, normalisation, scaling, transforms
from foldwise.preprocessing.base import ColumnSelector, FittedTransformer
from foldwise.preprocessing.batch_correction import FittedBatchCorrector


@dataclass
class TableTerm:
    """Normalises, imputes, transforms and weights a table. Arrays have a row per feature."""

    table_index: int
    reference: Array
    """The TMM or PQN reference, or 1 for total-sum scaling; NaN outside the normalisation."""
    fill_values: Array
    """NaN for a feature that only enters the normalisation."""
    coefficients: Array
    """Of shape (features, scores). They include the scaling and any centred log-ratio."""
    intercepts: Array
    normalisation: str = "none"
    """`none`, `total`, `depth`, `tmm` or `pqn`."""
    total: float = 1.0
    transform: str = "none"
    """`none`, `log2`, `arcsine` or `m_value`."""
    pseudocount: float = 0.0
    floor: float = 0.0
    """The least argument of `log2`, or the margin of `m_value`."""
    is_ranked: bool = False


def build_table_term(
    pipeline: FittedPipeline, coefficients: Array, table_index: int, feature_count: int
) -> TableTerm:
    """Return the term that equals the output of `pipeline` times `coefficients`.

    A sample's batch is treated as unknown.
    """
    term = TableTerm(
        table_index,
        np.full(feature_count, np.nan),
        np.full(feature_count, np.nan),
        np.zeros((feature_count, coefficients.shape[1])),
        np.zeros(coefficients.shape[1]),
    )
    indices = pipeline.input_indices[pipeline.input_indices < feature_count]  # without the depth
    combined_indices, is_centred = None, False
    *transformers, scaler = pipeline.transformers
    for transformer in transformers:
        if isinstance(transformer, ColumnSelector):
            indices = indices[transformer.column_indices]
        elif isinstance(transformer, transforms.RowCentrer):
            combined_indices, is_centred = indices, True
        elif isinstance(transformer, transforms.RowRanker):
            combined_indices, term.is_ranked = indices, True
        else:
            _add_transformer(term, transformer, indices)

    assert isinstance(scaler, scaling.Scaler)
    term.coefficients[indices] = coefficients / scaler.scale[:, None]
    term.intercepts = -scaler.centre.astype(np.float64) @ term.coefficients[indices]
    if combined_indices is not None:
        indices = combined_indices
    if is_centred:
        term.coefficients[indices] -= term.coefficients[indices].mean(axis=0)
    term.fill_values[np.setdiff1d(np.arange(feature_count), indices)] = np.nan
    return term


def _add_transformer(term: TableTerm, transformer: FittedTransformer, indices: Array) -> None:
    """Store in `term` the constants of `transformer`, which reads the features `indices`."""
    match transformer:
        case normalisation.SignatureInput(total=total):
            if total is not None:
                term.normalisation, term.total = "depth", total
        case normalisation.TotalSumScaler(total=total):
            term.normalisation, term.total, term.reference[indices] = "total", total, 1
        case normalisation.TMMScaler(reference=reference):
            term.normalisation, term.total, term.reference[indices] = "tmm", 1e6, reference
        case normalisation.PQNScaler(reference=reference):
            term.normalisation = "pqn"
            term.reference[indices] = np.where(reference > 0, reference, np.nan)
        case imputation.FittedImputer(fill_values=fill_values):
            term.fill_values[indices] = fill_values
        case transforms.FittedLogTransformer(pseudocount=pseudocount, floor=floor):
            term.transform = "log2"
            term.pseudocount, term.floor = float(np.float32(pseudocount)), float(np.float32(floor))
        case transforms.ArcsineTransformer():
            term.transform = "arcsine"
        case transforms.MValueTransformer(margin=margin):
            term.transform, term.floor = "m_value", margin
        case imputation.ZeroMasker() | FittedBatchCorrector():
            pass  # zeros are missing in every table of intensities
        case _:
            raise UserError(
                f"The preprocessing step '{transformer.serialized_name}' has no form in R or in a "
                "workbook. Export a .foldwise file instead."
            )
