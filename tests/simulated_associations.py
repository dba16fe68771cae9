"""Simulated studies for the univariate tests, with and without associated features."""

from dataclasses import dataclass

import numpy as np

from foldwise.data.outcomes.classification import ClassificationOutcome
from foldwise.data.outcomes.ordinal import OrdinalOutcome
from foldwise.data.outcomes.regression import RegressionOutcome
from foldwise.data.outcomes.survival import SurvivalOutcome
from foldwise.data.samples import Assay, Design
from foldwise.evaluation.associations import compute_associations
from foldwise.evaluation.metrics import make_evaluator

ASSOCIATED_COUNT = 20


@dataclass(frozen=True)
class AssociationDesign:
    outcome: object
    groups: np.ndarray | None = None
    batches: np.ndarray | None = None


def make_classes(*counts, outcome_type=ClassificationOutcome, repeats=1):
    """Return `counts` samples of each class in turn, `repeats` times."""
    codes = np.tile(np.repeat(np.arange(len(counts)), counts), repeats)
    return outcome_type(codes, [f"c{k}" for k in range(len(counts))])


def make_two_classes(is_case):
    return ClassificationOutcome(np.asarray(is_case, int), ["c0", "c1"])


_INDICES = np.arange(200)
DESIGNS = {
    "30 and 30": AssociationDesign(make_classes(30, 30)),
    "190 and 10": AssociationDesign(make_classes(190, 10)),
    "Three classes": AssociationDesign(make_classes(100, 42, 8)),
    "Ordinal": AssociationDesign(make_classes(130, 12, 8, outcome_type=OrdinalOutcome)),
    "Numbers, 90% tied": AssociationDesign(RegressionOutcome(np.maximum(_INDICES - 179.0, 0))),
    "Survival, 15 events": AssociationDesign(
        SurvivalOutcome((_INDICES[:150] + 1.0) * np.where(_INDICES[:150] % 10, -1, 1))
    ),
    "50 and 10 subjects × 3": AssociationDesign(make_classes(150, 30), _INDICES[:180] // 3),
    "30 subjects × 5, 20 × 1": AssociationDesign(
        make_classes(150, 20), np.where(_INDICES < 150, _INDICES // 5, _INDICES)[:170]
    ),
    "30 subjects × 1, 15 × 5": AssociationDesign(
        make_classes(30, 75), np.where(_INDICES < 30, _INDICES, _INDICES // 5 + 24)[:105]
    ),
    "30 pairs": AssociationDesign(make_classes(1, 1, repeats=30), _INDICES[:60] // 2),
    "30 sets of 4 and 1": AssociationDesign(make_classes(4, 1, repeats=30), _INDICES[:150] // 5),
    "Two unbalanced batches": AssociationDesign(
        make_two_classes((_INDICES[:120] % 4 == 0) == (_INDICES[:120] < 60)),
        batches=_INDICES[:120] // 60,
    ),
    "Subjects across batches": AssociationDesign(
        make_classes(120, 40),
        _INDICES[:160] // 2,
        np.where(_INDICES < 120, _INDICES % 5 == 0, _INDICES % 5 > 0)[:160],
    ),
}


def draw_values(design, seed, is_sparse, effect=0.0, feature_count=1000):
    """Return log-normal values with group and batch effects, and zeros if `is_sparse`.

    The first `ASSOCIATED_COUNT` features rise by `effect` per standard deviation of the outcome.
    """
    rng, outcome = np.random.default_rng(seed), design.outcome
    latent = rng.normal(size=(len(outcome), feature_count))
    if design.groups is not None:
        latent += rng.normal(size=(design.groups.max() + 1, feature_count))[design.groups]
        latent /= np.sqrt(2)
    if design.batches is not None:
        codes = design.batches.astype(int)
        latent += rng.normal(0, 0.5, (codes.max() + 1, feature_count))[codes]
    signal = make_evaluator(outcome).rank_test_targets[:, -1]
    latent[:, :ASSOCIATED_COUNT] += effect * ((signal - signal.mean()) / signal.std())[:, None]
    limits = rng.uniform(0, 2.8, feature_count) if is_sparse else -np.inf
    return np.where(latent > limits, np.exp(latent), 0)


def compute_design_associations(design, values):
    ids = np.arange(len(values))
    groups = ids if design.groups is None else design.groups
    table = Assay(values.astype(np.float32), np.arange(values.shape[1]), "continuous")
    return compute_associations(table, Design(ids, design.outcome, groups, ids), design.batches)


def compute_discovery_rate(design, is_sparse, seed_count):
    """Return the fraction of null studies with any feature at an FDR of 0.05."""
    tables = (draw_values(design, seed, is_sparse) for seed in range(seed_count))
    return np.mean([(compute_design_associations(design, x)["fdr"] <= 0.05).any() for x in tables])


def compute_power(design, is_sparse, seed_count):
    """Return the fraction of associated features at an FDR of 0.05."""
    unit_count = len(design.outcome if design.groups is None else set(design.groups))
    effect = (6 if is_sparse else 4.5) / np.sqrt((unit_count * len(design.outcome)) ** 0.5)
    tables = (draw_values(design, seed, is_sparse, effect) for seed in range(seed_count))
    return np.mean(
        [compute_design_associations(design, x)["fdr"][:ASSOCIATED_COUNT] <= 0.05 for x in tables]
    )
