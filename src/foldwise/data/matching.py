"""Matched sets in a `Design`: the groups that keep them whole, and their use in new samples."""

from dataclasses import replace

import numpy as np

from foldwise.core.arrays import Array, encode_labels
from foldwise.data.outcomes.classification import ClassificationOutcome
from foldwise.data.outcomes.matched import MatchedOutcome
from foldwise.data.samples import Design, Samples

MATCHED_SETS_KEY = "\tmatched"
"""The key of new samples' sets in `Samples.sheet`. No column's name can contain a tab."""


def match_design(design: Design, set_ids: Array) -> Design:
    """Return `design` with the matched `set_ids`, and with groups that divide no subject or set."""
    assert isinstance(design.outcome, ClassificationOutcome)
    outcome = MatchedOutcome.from_classes(design.outcome, set_ids, design.groups)
    return replace(design, outcome=outcome, groups=merge_groups(design.groups, set_ids))


def match_new_samples(samples: Samples) -> Samples:
    """Return `samples` with the sets in their sheet, if their outcome is a `MatchedOutcome`."""
    design = samples.design
    if not isinstance(design.outcome, MatchedOutcome):
        return samples
    cells = samples.sheet.get(MATCHED_SETS_KEY, np.full(len(design), "", object))
    singletons = "\t" + np.arange(len(design)).astype(str).astype(object)
    return replace(samples, design=match_design(design, np.where(cells == "", singletons, cells)))


def merge_groups(groups: Array, set_ids: Array) -> Array:
    """Return `groups`, with those that share one of `set_ids` merged under their first name.

    The merged groups are the connected components, which are found by union-find.
    """
    names, group_codes = np.unique(groups, return_inverse=True)
    parents = list(range(len(names)))

    def find_root(code: int) -> int:
        while parents[code] != code:
            parents[code] = parents[parents[code]]
            code = parents[code]
        return code

    group_by_set: dict[int, int] = {}
    for group, matched_set in zip(
        group_codes.tolist(), encode_labels(set_ids).tolist(), strict=True
    ):
        roots = find_root(group), find_root(group_by_set.setdefault(matched_set, group))
        parents[max(roots)] = min(roots)
    return names[[find_root(group) for group in group_codes.tolist()]]
