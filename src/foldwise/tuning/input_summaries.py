"""Summaries of a linear base learner's own features, with which it can be shared alone."""

from dataclasses import replace

import numpy as np

from foldwise.data.samples import SHEET_KIND, Assay
from foldwise.inference.components import BaseLearner, InputSummary
from foldwise.inference.disclosure import compute_input_profile
from foldwise.tuning import outliers
from foldwise.tuning.fitted_search import FittedSearch


def add_input_summary(learner: BaseLearner, search: FittedSearch, table: Assay) -> BaseLearner:
    """Return `learner`, a base learner of `search`, with a summary if it can be shared.

    A linear one is marked as private if it uses a feature with too few carriers.
    """
    if not learner.is_shareable:
        return learner
    column_indices = learner.used_columns
    if search.is_rare[column_indices].any():
        return replace(learner, uses_rare_features=True)
    if table.kind == SHEET_KIND:
        return replace(learner, input_summary=InputSummary(np.inf, {}))

    fold_data = search.fold_data
    threshold = outliers.fit_marginal_threshold(fold_data.train, fold_data.std, column_indices)
    pipeline = search.pipelines[learner.pipeline_name]
    profile = compute_input_profile(learner, pipeline, table.measured_values, table.kind)
    return replace(learner, input_summary=InputSummary(threshold, profile))
