"""Simulated tables that were, or were not, filtered or batch-corrected with the outcome."""

import numpy as np
from scipy import stats
from studies import make_outcome, make_survival_outcome, to_text_array

from foldwise.data.checks.inputs import CheckInputs
from foldwise.data.checks.processed_tables import check_supervised_processing
from foldwise.data.samples import Design

TASKS = ("binary", "multiclass", "regression", "survival")
SELECTIONS = ("t-test", "wilcoxon", "fold change", "paired", "grouped", "counts", *TASKS[1:])
HONEST_DESIGNS = ("panel", "equal effects", "correlated", "compositional", "sparse", "blocked")


def make_check_inputs(x, outcome, kind="continuous", groups=None, **columns):
    ids = to_text_array(range(len(x)))
    groups = ids if groups is None else to_text_array(groups)
    design = Design(ids, outcome, groups, to_text_array([""] * len(x)))
    columns = {name: to_text_array(cells) for name, cells in columns.items()}
    features = to_text_array(range(x.shape[1]))
    return CheckInputs(x.astype(np.float32), kind, features, design, "y", columns)


def collect_codes(study):
    return [finding.code for finding in check_supervised_processing(study)]


def make_task_outcome(task, liability):
    """Return an outcome that increases with `liability`."""
    if task == "regression":
        return make_outcome(liability)
    if task == "survival":
        return make_survival_outcome(liability)
    names = np.array(["control", "case"] if task == "binary" else ["a", "b", "c"])
    return make_outcome(names[liability.argsort().argsort() * len(names) // len(liability)])


def draw_noise(rng, n, p, factor_std=0.0):
    """Return features with three shared factors, and standard deviations that vary threefold."""
    x = rng.normal(size=(n, p)) + factor_std * rng.normal(size=(n, 3)) @ rng.normal(size=(3, p))
    return x * rng.lognormal(0, 0.3, p)


def compute_cox_scores(x, outcome):
    """Return the score statistics of univariate Cox models."""
    numerator, information = 0, 0
    for index in np.flatnonzero(outcome.events):
        at_risk = x[outcome.times >= outcome.times[index]]
        numerator += x[index] - at_risk.mean(axis=0)
        information += at_risk.var(axis=0)
    return numerator / np.sqrt(information)


def draw_selected_study(rng, selection, top_count, feature_count=10_000):
    """Return the `top_count` of `feature_count` features with no signal, by `selection`."""
    n = 6 * rng.integers(5, 21)
    x, kind, groups = draw_noise(rng, n, feature_count, rng.choice([0, 0.3])), "continuous", None
    liability = rng.normal(size=n)
    if selection == "paired":
        groups, liability = np.arange(n) // 2, np.arange(n) % 2
    if selection == "grouped":
        groups = np.arange(n) // 3
        liability = liability[groups]
    if groups is not None:
        x += draw_noise(rng, groups.max() + 1, feature_count)[groups]
    outcome = make_task_outcome(selection if selection in TASKS else "binary", liability)
    values = x
    if selection == "counts":
        depth = rng.lognormal(0, 0.4, (n, 1))
        x, kind = rng.poisson(depth * np.exp(0.5 * x + rng.normal(4, 1, feature_count))), "counts"
        values = np.log2((x + 0.5) / x.sum(axis=1, keepdims=True))
    classes = [values[outcome.categories == code] for code in np.unique(outcome.categories)]
    if selection == "regression":
        scores = stats.pearsonr(values, liability[:, None], axis=0).statistic
    elif selection == "survival":
        scores = compute_cox_scores(values, outcome)
    elif selection == "wilcoxon":
        scores = stats.ranksums(*classes).statistic
    elif selection == "fold change":
        scores = classes[0].mean(axis=0) - classes[1].mean(axis=0)
    elif selection == "paired":
        scores = stats.ttest_rel(*classes).statistic
    else:
        scores = stats.f_oneway(*classes).statistic
    return make_check_inputs(x[:, np.argsort(-np.abs(scores))[:top_count]], outcome, kind, groups)


def draw_honest_study(rng, design):
    """Return an unfiltered table in which, unless it is sparse, most or all features differ."""
    n, p = 4 * rng.integers(6, 51), rng.choice([10, 20, 50, 200])
    liability, blocks = rng.normal(size=n), np.arange(n) // rng.choice([2, 4])
    task = rng.choice(TASKS)
    if design == "blocked":
        task, liability = "binary", np.arange(n) % 2
    outcome = make_task_outcome(task, liability)
    signal = liability if task in ("regression", "survival") else outcome.categories
    effects = np.full(p, rng.choice([0.3, 0.6, 1, 2, 4]))
    if design not in ("equal effects", "blocked"):
        effects *= rng.uniform(0.5, 1.5, p) * (rng.random(p) < rng.choice([0.8, 1]))
    x = rng.normal(size=(n, p)) + np.outer(signal, effects)
    if design == "correlated":
        x += rng.uniform(1, 4) * np.outer(rng.normal(size=n), rng.uniform(0.8, 1.2, p))
    if design == "blocked":
        x += 2 * rng.normal(size=(n, p))[blocks]
    x *= rng.choice([1, rng.choice([1, -1])], p) * rng.lognormal(0, rng.choice([0, 0.5]), p)
    kind = "continuous"
    if design == "compositional":
        x, kind = np.exp(np.clip(x, -15, 15) + rng.normal(0, 1, p)), "abundance"
        x /= x.sum(axis=1, keepdims=True)
    if design == "sparse":
        x, kind = rng.lognormal(size=(n, p)) * (rng.random((n, p)) < 0.08), "abundance"
        outcome = make_outcome(np.where(np.arange(n) < max(4, n // 10), "case", "control"))
    return make_check_inputs(x, outcome, kind, block=blocks, sex=rng.integers(2, size=n))


def remove_batch_effects(x, plates, covariates, shrink):
    """Return `x` without the effects of `plates`, estimated beside `covariates`.

    With `shrink`, this is parametric ComBat as defined by Johnson et al. 2007, Biostatistics.
    """
    indicators = np.eye(plates.max() + 1)[plates]
    design_matrix = np.hstack([indicators, covariates])
    coefficients = np.linalg.lstsq(design_matrix, x)[0]
    plate_means, covariate_effects = np.split(coefficients, [indicators.shape[1]])
    fitted = indicators.mean(axis=0) @ plate_means + covariates @ covariate_effects
    std = (x - design_matrix @ coefficients).std(axis=0)
    z = (x - fitted) / std
    for is_in_plate in indicators.T.astype(bool):
        values, size = z[is_in_plate], is_in_plate.sum()
        means, variances = values.mean(axis=0), values.var(axis=0, ddof=1)
        location, variance = means, 1
        if shrink:
            shape = 2 + variances.mean() ** 2 / variances.var()
            scale, variance = variances.mean() * (shape - 1), variances
            for _ in range(10):
                weight = size * means.var() / (size * means.var() + variance)
                location = weight * means + (1 - weight) * means.mean()
                squares = ((values - location) ** 2).sum(axis=0)
                variance = (scale + squares / 2) / (size / 2 + shape - 1)
        z[is_in_plate] = (values - location) / np.sqrt(variance)
    return fitted + std * z


def draw_corrected_study(rng, method, is_supervised, task="binary"):
    """Return 2 to 8 unbalanced plates corrected by `method`: "linear", "combat" or "none".

    An unsupervised study may have a real signal in every feature.
    """
    plate_count, p = rng.integers(2, 9), rng.choice([50, 200, 1000])
    plates = np.repeat(np.arange(plate_count), rng.integers(12, 31))
    imbalance = rng.uniform(0.4 if is_supervised else 0, 1.2)
    liability = rng.normal(size=len(plates)) + imbalance * (-1.0) ** plates
    outcome = make_task_outcome(task, liability)
    x = draw_noise(rng, len(plates), p, rng.choice([0, 0.3, 0.6]))
    x += rng.choice([0, 0.5, 1]) * rng.normal(size=(plate_count, p))[plates]
    targets = outcome.encoded_targets[:, -2 if task == "multiclass" else -1 :]
    if not is_supervised:
        x += rng.choice([0, 0.3, 1]) * np.outer(stats.zscore(targets[:, 0]), rng.normal(size=p))
    if method != "none":
        covariates = targets if is_supervised else targets[:, :0]
        x = remove_batch_effects(x, plates, covariates, shrink=method == "combat")
    return make_check_inputs(x, outcome, plate=plates, sex=rng.integers(2, size=len(x)))
