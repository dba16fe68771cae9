"""Metrics of score arrays, common to tuning and evaluation.

`scores` and `log_probabilities` have shape (..., samples, columns) unless stated otherwise, so that
one call scores a parameter grid.
"""

import numpy as np

from foldwise.core.arrays import Array, compute_average_ranks, encode_labels, iter_chunks

_BLOCK_SIZE = 256


def compute_mse(scores: Array, truth: Array) -> Array:
    return ((scores[..., 0] - truth) ** 2).mean(axis=-1)


def compute_log_losses(scores: Array, truth: Array) -> Array:
    return -scores[..., np.arange(len(truth)), truth]


def compute_brier_losses(scores: Array, truth: Array) -> Array:
    class_count = scores.shape[-1]
    squares = ((np.exp(scores) - np.eye(class_count)[truth]) ** 2).sum(axis=-1)
    if class_count == 2:  # the binary Brier score uses the positive class only
        return squares / 2
    return squares


LOSS_FUNCTIONS = {"log_loss": compute_log_losses, "brier": compute_brier_losses}
"""The per-sample losses of classification, by metric name."""


def compute_log_odds(log_probabilities: Array) -> Array:
    """Return the one-vs-rest log-odds, which, unlike probabilities, do not round to ties."""
    classes = range(log_probabilities.shape[-1])
    rest_log_probabilities = [
        np.logaddexp.reduce(np.delete(log_probabilities, k, -1), axis=-1) for k in classes
    ]
    return log_probabilities - np.stack(rest_log_probabilities, axis=-1)


def compute_auc_from_ranks(ranks: Array, is_positive: Array) -> Array:
    """Return the Mann-Whitney AUC from average `ranks` of shape (..., samples)."""
    positive_count = is_positive.sum()
    pair_count = positive_count * (len(is_positive) - positive_count)
    rank_sum = ranks[..., is_positive].sum(axis=-1)
    return (rank_sum - positive_count * (positive_count + 1) / 2) / pair_count


def compute_binary_auc(scores: Array, is_positive: Array) -> Array:
    """Return the AUC of `scores` of shape (..., samples). Ties count as 0.5."""
    return compute_auc_from_ranks(compute_average_ranks(scores), is_positive)


def compute_macro_auc(log_probabilities: Array, truth: Array) -> Array:
    """Return the mean one-vs-rest AUC over observed classes; NaN if there is only one."""
    observed = np.unique(truth)
    if len(observed) < 2:
        return np.full(log_probabilities.shape[:-2], np.nan)
    log_odds = compute_log_odds(log_probabilities)
    return np.mean([compute_binary_auc(log_odds[..., k], truth == k) for k in observed], axis=0)


def compute_concordance(
    order_keys: Array, scores: Array, weights: Array, later_weights: Array | None = None
) -> tuple[float, Array]:
    """Return the concordance index (NaN without comparable pairs) and each sample's influence.

    All arrays have shape (samples,). Two samples are comparable if their `order_keys` differ, and
    the pair has the `weights` of the earlier one times any `later_weights` of the other. It is
    concordant if the earlier one has the higher score. Tied `scores` count as 0.5.
    """
    if later_weights is None:
        later_weights = np.ones(len(order_keys))
    outscored, later = _sum_later_weights(order_keys, scores, later_weights)
    total = weights @ later
    if total <= 1e-9 * weights.sum():  # `later_weights` may cancel, up to rounding
        return np.nan, np.zeros(len(order_keys))
    c_index = float(weights @ outscored / total)
    outscoring, earlier = _sum_later_weights(-order_keys, -scores, weights)
    influence = weights * (outscored - c_index * later)
    influence += later_weights * (outscoring - c_index * earlier)
    return c_index, influence / total


def _sum_later_weights(order_keys: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
    """Return, per sample, the weight of the later samples with a lower score, and of them all.

    Pairs are compared directly within a block, and through a histogram across blocks.
    """
    order = np.argsort(order_keys, kind="stable")
    ranks, weights = encode_labels(scores)[order], weights[order]
    starts = order_keys[order].searchsorted(order_keys[order], "right")
    lower, histogram = np.zeros(len(order)), np.zeros(len(order))
    for block in reversed(list(iter_chunks(len(order), 1, _BLOCK_SIZE))):
        query = slice(*starts.searchsorted([block.start, block.stop]))
        query_ranks = ranks[query]
        is_later = np.arange(block.start, block.stop) >= starts[query, None]
        concordant = is_later * (np.sign(query_ranks[:, None] - ranks[block]) + 1) / 2
        within_block = concordant @ weights[block]
        lower[query] = within_block + np.cumsum(histogram)[query_ranks] - histogram[query_ranks] / 2
        np.add.at(histogram, ranks[block], weights[block])
    later = np.append(np.cumsum(weights[::-1])[::-1], 0)[starts]
    inverse_order = np.argsort(order)
    return lower[inverse_order], later[inverse_order]
