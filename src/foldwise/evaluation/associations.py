"""Univariate tests of each feature against the outcome, on all samples. Models never use them."""

import numpy as np

from foldwise.core.arrays import Array, compute_row_sums, iter_chunks
from foldwise.core.scale_profile import COMPOSITIONAL_KINDS
from foldwise.data.outcomes.base import Outcome
from foldwise.data.samples import Assay, Design
from foldwise.evaluation.metrics import make_evaluator
from foldwise.evaluation.rank_tests import Partition, RankTest


def compute_associations(
    table: Assay, design: Design, batches: Array | None = None
) -> dict[str, Array]:
    """Return the effect, p-value, FDR and prevalence of each feature of `table`, by rank tests.

    The effect is Cliff's delta (one class against the rest) or Spearman's rho. With several
    classes, the most significant one is reported, with a Bonferroni-corrected p-value. Effects
    and p-values compare only samples with the same label in `batches`.
    """
    x, kind, outcome = table.values, table.kind, design.outcome
    evaluator = make_evaluator(outcome)
    targets = evaluator.rank_test_targets
    rank_test = RankTest(
        Partition(np.zeros(len(x), int) if batches is None else batches),
        Partition(design.group_codes),
        bool(evaluator.rank_test_classes),
    )
    depths = np.ones(len(x), np.float32)
    if kind in COMPOSITIONAL_KINDS:
        depths = np.maximum(compute_row_sums(x), 1e-30).astype(np.float32)
    effects, target_p_values, is_ever_detected, prevalences = [], [], [], []
    for chunk in iter_chunks(x.shape[1], len(x), 1 << 18):
        values = np.ascontiguousarray(x[:, chunk].T)
        if kind == "intensity":
            values = np.fmax(values, 0)  # treat missing as below the detection limit
        effect, p_values = rank_test.test_features(values / depths, targets)
        is_detected = np.abs(values) > 0
        effects.append(effect)
        target_p_values.append(p_values)
        is_ever_detected.append(is_detected.any(axis=1))
        prevalences.append(_compute_prevalence_columns(is_detected, outcome))

    all_effects, all_p_values = np.concatenate(effects), np.concatenate(target_p_values)
    feature_indices = np.arange(len(all_effects))
    is_best = all_p_values <= all_p_values.min(axis=1, keepdims=True) * (1 + 1e-9)
    best_columns = np.where(is_best, np.abs(all_effects).round(12), -1).argmax(axis=1)
    # Within matched sets, the effect can exceed 1 if unmatched samples widen the ranks.
    effect = np.clip(all_effects[feature_indices, best_columns], -1, 1)
    p_values = np.minimum(all_p_values.min(axis=1) * all_p_values.shape[1], 1)
    p_values[~np.concatenate(is_ever_detected)] = np.nan  # undetected features are not tested
    result = {"effect": effect, "p": p_values, "fdr": compute_fdr(p_values)}
    if evaluator.rank_test_classes:
        result["class"] = np.array(evaluator.rank_test_classes, dtype=object)[best_columns]
    for name in prevalences[0]:
        result[name] = np.concatenate([part[name] for part in prevalences])
    return result


def _compute_prevalence_columns(is_detected: Array, outcome: Outcome) -> dict[str, Array]:
    """Return detection rates, by class if any, from `is_detected` of shape (features, samples)."""
    if not outcome.classes:
        return {"prevalence": is_detected.mean(axis=1)}
    prevalences = is_detected @ outcome.encoded_targets / outcome.encoded_targets.sum(axis=0)
    return {f"prevalence_{outcome.classes[k]}": prevalences[:, k] for k in outcome.display_order}


def compute_fdr(p_values: Array) -> Array:
    """Return Benjamini-Hochberg adjusted `p_values`, ignoring NaNs."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    scaled = p_values[order] * len(order) / np.arange(1, len(order) + 1)
    fdr = np.full(len(p_values), np.nan)
    fdr[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return fdr
