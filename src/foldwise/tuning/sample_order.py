"""Reordering of the training samples that a predictor stores, which arrive sorted by id."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from foldwise.core.arrays import Array, sample_row_indices
from foldwise.inference.components import BaseLearner


def shuffle_stored_samples(learners: Mapping[str, BaseLearner]) -> dict[str, BaseLearner]:
    """Return `learners` with their stored samples in an order that depends only on the values."""
    shuffled, samples_by_id = dict(learners), dict[int, Array]()
    for name, learner in learners.items():
        predictor: Any = learner.predictor
        if not predictor.sample_fields:
            continue
        samples_field, *other_fields = predictor.sample_fields
        samples = getattr(predictor, samples_field)
        other_arrays = {field: getattr(predictor, field) for field in other_fields}
        checksums = np.array([hashlib.sha256(row.tobytes()).digest() for row in samples])
        order = np.lexsort([*np.column_stack(list(other_arrays.values())).T, checksums])
        # Unshuffled, equal rows would be sorted by outcome, which would bias tied neighbours.
        order = order[sample_row_indices(len(order), len(order))]
        if id(samples) not in samples_by_id:  # predictors that have one array keep one copy
            samples_by_id[id(samples)] = samples[order]
        arrays = {field: array[order] for field, array in other_arrays.items()}
        predictor = replace(predictor, **{samples_field: samples_by_id[id(samples)]}, **arrays)
        shuffled[name] = replace(learner, predictor=predictor)
    return shuffled
