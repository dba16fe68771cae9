"""Class and sample weights, from the study's `class_weights`."""

import numpy as np

from foldwise.config.decision import ClassWeights
from foldwise.core.arrays import Array
from foldwise.core.messages import UserError, suggest_name
from foldwise.data.outcomes.base import Outcome


def compute_class_weights(outcome: Outcome, class_weights: ClassWeights) -> Array:
    """Return one weight for each class of `outcome`."""
    weights = np.ones(len(outcome.classes))
    if class_weights == "balanced":
        weights /= np.bincount(outcome.values)
    elif isinstance(class_weights, dict):
        for name, weight in class_weights.items():
            weights[find_class_index(name, outcome.classes, "class_weights")] = weight
    return weights


def compute_sample_weights(outcome: Outcome, class_weights: ClassWeights) -> Array:
    """Return each sample's training weight, scaled to a mean of 1."""
    if not outcome.classes:
        return np.ones(len(outcome))
    weights = compute_class_weights(outcome, class_weights)[outcome.values]
    return weights / weights.mean()


def find_class_index(name: str, classes: list[str], key: str) -> int:
    """Return the index of `name` in `classes`, ignoring case. An error names the study `key`."""
    if name in classes:
        return classes.index(name)
    folded_names = [class_name.casefold() for class_name in classes]
    if name.casefold() in folded_names:
        return folded_names.index(name.casefold())
    raise UserError(f"{key}: '{name}' is not a class. {suggest_name(name, classes)}")
