"""Q-values of features, and of clusters of correlated features, from a posterior sample."""

from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Array
from foldwise.evaluation.biomarkers.likelihood import SparseRegression
from foldwise.evaluation.biomarkers.sampler import PosteriorSample

MIN_CLUSTER_CORRELATION = 0.5
"""The least absolute correlation of a cluster's features with its leading feature."""
_SUFFICIENT_PROBABILITY = 0.97
"""A feature with this probability joins no cluster, and a cluster that has it stops growing."""
_MIN_CLUSTER_GAIN = 0.02
"""A cluster omits trailing features that together add less than this probability."""
_MAX_LEAD_COUNT = 100
_MAX_LOCAL_RATE = 1 / 3
"""Below one half, which is the rate of each of two identical features."""


@dataclass(frozen=True)
class PosteriorSummary:
    """The evidence for each feature of one table. Every array has one value for each feature."""

    q_values: Array
    probabilities: Array
    """The posterior probability that the feature has an effect."""
    coefficients: Array
    """The posterior mean of the feature's likeliest effect, given that it has it; else NaN."""
    classes: Array
    """The class of that effect; "" for an outcome without classes."""
    clusters: Array
    """Cluster numbers from 1, in order of evidence; 0 for a feature in no cluster."""
    cluster_q_values: Array


@dataclass(frozen=True)
class _Inclusions:
    """Every pair of a sampled model and a feature that it includes."""

    model_indices: Array
    feature_indices: Array
    model_probabilities: Array
    feature_count: int

    def compute_probabilities(self) -> Array:
        """Return each feature's probability of being included."""
        weights = self.model_probabilities[self.model_indices]
        return np.bincount(self.feature_indices, weights, self.feature_count)

    def compute_coverages(self, members: Array) -> Array:
        """Return, for each prefix of `members`, the probability that any of it is included."""
        ranks = np.full(self.feature_count, len(members))
        ranks[members] = np.arange(len(members))
        first_ranks = np.full(len(self.model_probabilities), len(members))
        np.minimum.at(first_ranks, self.model_indices, ranks[self.feature_indices])
        return np.bincount(first_ranks, self.model_probabilities, len(members) + 1)[:-1].cumsum()


def summarise_posterior(regression: SparseRegression, sample: PosteriorSample) -> PosteriorSummary:
    feature_count, column_count = len(regression.features), regression.column_count
    model_indices = np.repeat(np.arange(len(sample.models)), list(map(len, sample.models)))
    effects = np.array([effect for model in sample.models for effect in model], int)
    # A model can have several effects of one feature.
    pairs = np.unique(model_indices * feature_count + effects // column_count)
    inclusions = _Inclusions(
        pairs // feature_count, pairs % feature_count, sample.probabilities, feature_count
    )
    probabilities = inclusions.compute_probabilities()

    def sum_by_effect(values: Array | float) -> Array:
        weights = values * sample.probabilities[model_indices]
        return np.bincount(effects, weights, regression.effect_count).reshape(-1, column_count)

    effect_probabilities = sum_by_effect(1.0)
    columns = effect_probabilities.argmax(axis=1)
    weighted_sums = sum_by_effect(np.concatenate(sample.coefficients))
    means = weighted_sums / np.where(effect_probabilities > 0, effect_probabilities, np.nan)

    # A finite sample cannot show a probability of 1.
    max_probability = sample.epoch_count / (sample.epoch_count + 1)
    clusters = _find_clusters(regression.features, inclusions, sample.proposal_totals)
    cluster_numbers, cluster_q_values = np.zeros(feature_count, int), np.full(feature_count, np.nan)
    q_values = compute_q_values(np.array([coverage for coverage, _ in clusters]) * max_probability)
    for index, (_, members) in enumerate(clusters):
        cluster_numbers[members], cluster_q_values[members] = index + 1, q_values[index]
    return PosteriorSummary(
        compute_q_values(probabilities * max_probability),
        probabilities * max_probability,
        means[np.arange(feature_count), columns],
        np.array(regression.column_names, object)[columns],
        cluster_numbers,
        cluster_q_values,
    )


def compute_q_values(probabilities: Array) -> Array:
    """Return the q-values of hypotheses that are true with the posterior `probabilities`.

    A list's false discovery rate is the mean of its members' probabilities of being false (Newton
    et al. 2004). From `_MAX_LOCAL_RATE` on, a member's q-value is its probability of being false,
    so a doubtful one is never selected merely because the rest of the list is certain.
    """
    local_rates = 1 - probabilities
    sorted_rates = np.sort(local_rates)
    list_sizes = sorted_rates.searchsorted(local_rates, "right")
    list_rates = sorted_rates.cumsum()[list_sizes - 1] / list_sizes
    return np.where(local_rates < _MAX_LOCAL_RATE, list_rates, local_rates)


def _find_clusters(
    features: Array, inclusions: _Inclusions, proposal_totals: Array
) -> list[tuple[float, Array]]:
    """Return disjoint clusters of the rows of `features`, in order of evidence.

    Each is the probability that some member has an effect, and the members' indices.
    """
    norms = np.sqrt(np.einsum("fn,fn->f", features, features))
    probabilities = inclusions.compute_probabilities()
    # Ranking members by their sampled frequencies would overstate the coverage of that sample.
    ranking = np.argsort(-proposal_totals.reshape(len(features), -1).sum(axis=1), kind="stable")
    is_available, clusters = probabilities < _SUFFICIENT_PROBABILITY, []
    for lead in np.argsort(-probabilities, kind="stable")[:_MAX_LEAD_COUNT].tolist():
        if not is_available[lead] or not probabilities[lead]:
            continue
        products = np.abs(features @ features[lead])
        is_neighbour = is_available & (products > MIN_CLUSTER_CORRELATION * norms * norms[lead])
        is_neighbour[lead] = False
        members = np.append(lead, ranking[is_neighbour[ranking]])
        coverages = inclusions.compute_coverages(members)
        target = min(coverages[-1] - _MIN_CLUSTER_GAIN, _SUFFICIENT_PROBABILITY)
        size = 1 + int(coverages.searchsorted(target))
        if size > 1 and coverages[size - 1] > 0.5:
            is_available[members[:size]] = False
            clusters.append((float(coverages[size - 1]), members[:size]))
    return sorted(clusters, key=lambda cluster: -cluster[0])
