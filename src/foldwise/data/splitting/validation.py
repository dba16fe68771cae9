"""Validation of splits. Folds are numbered from 1; fold 0 is never held out."""

import numpy as np

from foldwise.core.arrays import Array, encode_labels
from foldwise.data.factors import find_constant_levels
from foldwise.data.samples import Design


def count_categories(design: Design, folds: Array) -> Array:
    """Return sample counts of shape (folds from 0, outcome categories)."""
    categories = design.outcome.categories
    counts = np.zeros((folds.max() + 1, categories.max() + 1), int)
    np.add.at(counts, (folds, categories), 1)
    return counts


def count_required_categories(design: Design, folds: Array) -> Array:
    """Return `count_categories` for the categories that every training set must contain."""
    return count_categories(design, folds)[:, : design.outcome.required_category_count]


def find_split_problem(design: Design, folds: Array, fold_count: int) -> str | None:
    """Return why `folds` is not a valid split into `fold_count` folds, or None if it is valid."""
    sizes = np.bincount(folds, minlength=fold_count + 1)
    if not sizes[1:].all():
        return f"fold {np.argmin(sizes[1:]) + 1} of {fold_count} is empty"
    fold_of_group = np.zeros(design.group_count, int)
    fold_of_group[design.group_codes] = folds
    is_divided = fold_of_group[design.group_codes] != folds
    if is_divided.any():
        return (
            f"group '{design.groups[is_divided.argmax()]}' is in both the training and the test set"
        )
    counts = count_required_categories(design, folds)
    all_held_out = np.argwhere(counts[1:] == counts.sum(axis=0))
    if len(all_held_out):
        row, category = all_held_out[0].tolist()
        name = design.outcome.format_category(category)
        subject = f"sample of {name}" if name else "sample"
        return f"fold {row + 1} leaves no {subject} to train on"
    return None


def needs_extra_folds(design: Design, folds: Array) -> bool:
    """Return True if the main metric is undefined in some fold."""
    return not design.outcome.is_metric_defined(count_categories(design, folds)[1:]).all()


def find_comparable_samples(design: Design, folds: Array) -> Array:
    """Return a mask of the samples whose fold has varying outcomes and a defined main metric."""
    codes = encode_labels(folds)
    is_defined = design.outcome.is_metric_defined(count_categories(design, codes))
    return (is_defined & ~find_constant_levels(codes, design.outcome.values))[codes]
