"""Outcomes that depend on known features of a given matrix, and the scoring of a selection."""

from dataclasses import dataclass, field, replace

import numpy as np
from studies import make_settings, to_text_array

from foldwise.config.names import COVARIATES, OMICS
from foldwise.data.outcomes.classification import ClassificationOutcome
from foldwise.data.outcomes.ordinal import OrdinalOutcome
from foldwise.data.outcomes.regression import RegressionOutcome
from foldwise.data.outcomes.survival import SurvivalOutcome
from foldwise.data.samples import Assay, Design, Samples
from foldwise.evaluation.biomarkers import FDR_LEVEL
from foldwise.evaluation.biomarkers.analysis import find_biomarkers


@dataclass(frozen=True)
class PlantedStudy:
    x: np.ndarray
    outcome: object
    groups: np.ndarray | None = None
    batches: np.ndarray | None = None
    covariates: dict = field(default_factory=dict)
    true_indices: np.ndarray = field(default_factory=lambda: np.zeros(0, int))

    def to_samples(self):
        ids = to_text_array(range(len(self.x)))
        groups = ids if self.groups is None else to_text_array(self.groups)
        features = to_text_array(range(self.x.shape[1]))
        assays = {OMICS: Assay(self.x.astype(np.float32), features, "continuous")}
        if self.covariates:
            columns = {name: to_text_array(values) for name, values in self.covariates.items()}
            assays[COVARIATES] = Assay.from_sheet(columns)
        return Samples(Design(ids, self.outcome, groups, to_text_array([""] * len(ids))), assays)

    def analyse(self, seed=0):
        """Return the columns of biomarkers.tsv, in the order of the columns of `x`."""
        columns = find_biomarkers(self.to_samples(), self.batches, make_settings(), seed).features
        order = np.argsort(columns["feature"].astype(int))
        return {name: values[order] for name, values in columns.items()}


def standardise(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def plant_signal(x, rng, feature_count, std):
    """Return random column indices, and their sum with random signs, scaled to `std`."""
    indices = rng.choice(x.shape[1], feature_count, replace=False)
    predictor = x[:, indices] @ rng.choice([-1.0, 1.0], feature_count)
    return indices, predictor * (std / predictor.std())


def make_binary_outcome(is_case):
    return ClassificationOutcome(is_case.astype(int), ["control", "case"])


def draw_binary(x, predictor, rng):
    return PlantedStudy(x, make_binary_outcome(rng.random(len(x)) < 1 / (1 + np.exp(-predictor))))


def draw_three_classes(x, predictor, rng):
    utilities = predictor[:, None] * [-0.7, 0, 0.7] + rng.gumbel(size=(len(x), 3))
    return PlantedStudy(x, ClassificationOutcome(utilities.argmax(axis=1), ["a", "b", "c"]))


def draw_ordered(x, predictor, rng):
    ranks = np.digitize(predictor + rng.logistic(size=len(x)), [-2, 0, 2])
    return PlantedStudy(x, OrdinalOutcome(ranks, ["a", "b", "c", "d"]))


def draw_skewed_number(x, predictor, rng):
    return PlantedStudy(x, RegressionOutcome(predictor + rng.lognormal(size=len(x))))


def draw_survival(x, predictor, rng):
    """The log hazard is half of `predictor`, and about 40% of the times are censored."""
    times = rng.exponential(np.exp(-predictor / 2))
    censoring_times = rng.exponential(1.5, len(x))
    signed_times = np.where(times <= censoring_times, times, -censoring_times)
    return PlantedStudy(x, SurvivalOutcome(signed_times))


def draw_repeated_samples(x, predictor, rng):
    """Each row of `x` is a subject with one label and one to four noisy samples."""
    groups = np.arange(len(x)).repeat(rng.integers(1, 5, len(x)))
    outcome = draw_binary(x, predictor, rng).outcome.take(groups)
    return PlantedStudy(x[groups] + rng.normal(0, 0.2, x[groups].shape), outcome, groups)


def draw_matched_sets(x, predictor, rng):
    """Each set of two to four samples has one case."""
    groups = np.arange(len(x)).repeat(rng.integers(2, 5, len(x)))[: len(x)]
    utilities = predictor + rng.gumbel(size=len(x))
    maxima = np.maximum.reduceat(utilities, np.unique(groups, return_index=True)[1])
    return PlantedStudy(x, make_binary_outcome(utilities == maxima[groups]), groups)


def _draw_confounded_shifts(x, risks, rng):
    """Return a row for each of `risks`, in which every tenth feature is proportional to it."""
    loadings = rng.choice([-0.7, 0.7], x.shape[1]) * (np.arange(x.shape[1]) % 10 == 0)
    return risks[:, None] * loadings


def draw_confounded_batches(x, predictor, rng, batch_count=4):
    """Batches shift both the features and the log odds."""
    batches = rng.integers(batch_count, size=len(x))
    risks = np.linspace(-2, 2, batch_count)
    shifts = rng.normal(0, 0.5, (batch_count, x.shape[1])) + _draw_confounded_shifts(x, risks, rng)
    study = draw_binary(x, predictor + risks[batches], rng)
    return replace(study, x=x + shifts[batches], batches=batches)


def draw_many_batches(x, predictor, rng):
    return draw_confounded_batches(x, predictor, rng, batch_count=40)


def draw_confounding_covariate(x, predictor, rng):
    """Both the log odds and a tenth of the features are U-shaped in age."""
    ages = rng.uniform(30, 80, len(x))
    risks = standardise((ages - 55) ** 2)
    study = draw_binary(x, predictor + 1.5 * risks, rng)
    return replace(study, x=x + _draw_confounded_shifts(x, risks, rng), covariates={"age": ages})


DESIGNS = {
    function.__name__.removeprefix("draw_"): function
    for function in (
        draw_binary,
        draw_three_classes,
        draw_ordered,
        draw_skewed_number,
        draw_survival,
        draw_repeated_samples,
        draw_matched_sets,
        draw_confounded_batches,
        draw_many_batches,
        draw_confounding_covariate,
    )
}


def draw_study(design, x, seed, feature_count=10, std=3):
    """Return a study of the standardised `x`. With `std=0`, no feature carries signal."""
    rng = np.random.default_rng(seed)
    indices, predictor = plant_signal(x, rng, feature_count, std)
    study = DESIGNS[design](x, predictor, rng)
    return replace(study, true_indices=indices) if std else study


def score_selection(q_values, true_indices):
    """Return the number of selected features, their false discovery proportion, and the power."""
    selected = np.flatnonzero(q_values <= FDR_LEVEL)
    true_count = np.isin(selected, true_indices).sum()
    false_proportion = (len(selected) - true_count) / max(len(selected), 1)
    return len(selected), false_proportion, true_count / max(len(true_indices), 1)


def score_clusters(columns, true_indices):
    """Return the numbers of selected clusters, and of those without a true feature."""
    clusters = set(columns["cluster"][columns["cluster_q_value"] <= FDR_LEVEL])
    return len(clusters), len(clusters - set(columns["cluster"][true_indices]))
