"""The model of the covariates, fitted without any omics, for a comparator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from foldwise.config.names import COVARIATES
from foldwise.config.settings import FitSettings
from foldwise.core.arrays import Array
from foldwise.data.samples import Assay, Design, Samples
from foldwise.data.splitting.inner import draw_inner_folds
from foldwise.inference.components import BaseLearner, FittedPipeline
from foldwise.inference.decisions import make_decision_policy
from foldwise.inference.postprocessing import DecisionRule
from foldwise.tuning.ensemble import EnsembleBuilder
from foldwise.tuning.fit import build_target, fit_decision_rule
from foldwise.tuning.fitted_search import fit_search_space
from foldwise.tuning.inner_cv import build_inner_cvs


@dataclass(frozen=True)
class CovariateModel:
    """It equals the model `covariates` of a study with the same columns, folds and seed."""

    pipeline: FittedPipeline
    base_learner: BaseLearner
    decision_rule: DecisionRule

    @classmethod
    def fit(
        cls, design: Design, covariates: Assay, settings: FitSettings, seed: Sequence[int]
    ) -> Self:
        fold_ids = draw_inner_folds(design, seed, settings.inner)
        [inner_cv] = build_inner_cvs(Samples(design, {COVARIATES: covariates}), settings, fold_ids)
        target = build_target(design.outcome, settings, seed)
        costs = make_decision_policy(target.outcome).build_cost_matrix(
            settings.decision, settings.class_weights, settings.calibrate
        )
        search = fit_search_space(inner_cv, target, costs)
        builder = EnsembleBuilder(target.outcome, search.oof_predictions)
        name = max(search.base_learners, key=builder.compute_gain)
        rule = fit_decision_rule(name, builder, np.flatnonzero(fold_ids > 0), costs, settings)
        return cls(search.pipelines[COVARIATES], search.base_learners[name], rule)

    def predict_scores(self, covariates: Assay) -> Array:
        return self.base_learner.predict(self.pipeline.transform(covariates.values))
