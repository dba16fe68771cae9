"""Simulated studies with survival and ordinal outcomes."""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from simulation import cross_validate, make_scheme
from studies import make_samples, make_settings, make_survival_outcome, predict, simulate_data

from foldwise.data.outcomes.classification import ClassificationOutcome
from foldwise.data.outcomes.ordinal import OrdinalOutcome
from foldwise.data.outcomes.survival import SurvivalOutcome
from foldwise.evaluation.held_out import HeldOutPredictions, build_held_out_predictions
from foldwise.evaluation.intervals import estimate_metric
from foldwise.evaluation.metrics import make_evaluator
from foldwise.evaluation.metrics.survival import compute_hazard_ratio
from foldwise.tuning.fit import fit

HORIZON = 6.0
OUTCOME = {"column": "y", "positive": "dead", "time": "months"}
GRADES = ["none", "mild", "moderate", "severe"]


def _solve_follow_up_limit(effect, censored):
    """Return the limit of uniform follow-up at which a fraction `censored` is censored."""
    rates = np.exp(effect * np.random.default_rng(0).normal(size=4000)) / 24
    return brentq(lambda end: np.mean(-np.expm1(-rates * end) / (rates * end)) - censored, 1, 1e4)


def simulate_survival(n=90, p=20, effect=1.0, censored=0.3, seed=0):
    """Return a table and a sheet. Three features set the log hazard `risk`, with SD `effect`."""
    table, sheet = simulate_data(n, p, effect=0, seed=seed)
    rng = np.random.default_rng([seed, 1])
    risk = effect * table.iloc[:, :3].sum(axis=1) / np.sqrt(3)
    death = rng.exponential(24 / np.exp(risk))
    end = rng.uniform(0, _solve_follow_up_limit(effect, censored), n)
    months = np.minimum(death, end).round(1)
    return table, sheet.assign(y=np.where(death <= end, "dead", "alive"), months=months, risk=risk)


def simulate_grades(n=120, p=30, seed=0):
    """Return a table and a sheet whose grades are quantile bins of a noisy sum of five features."""
    table, sheet = simulate_data(n, p, effect=0.6, classes=0, seed=seed)
    grade_indices = (sheet["y"].rank().to_numpy(int) - 1) * len(GRADES) // n
    return table, sheet.assign(y=np.array(GRADES)[grade_indices])


def _make_samples_with_outcome(table, sheet, outcome):
    samples = make_samples(table, sheet)
    return replace(samples, design=replace(samples.design, outcome=outcome))


def make_survival_samples(table, sheet):
    signed_times = np.copysign(sheet["months"].to_numpy(), np.where(sheet["y"] == "dead", 1, -1))
    return _make_samples_with_outcome(table, sheet, SurvivalOutcome(signed_times, [HORIZON]))


def make_competing_outcome(risks):
    """Return `make_survival_outcome` with a third of the exits competing, and delayed entry."""
    outcome, is_competing = make_survival_outcome(risks), np.arange(len(risks)) % 3 == 0
    entries = outcome.times * np.random.default_rng(0).uniform(-1, 0.5, len(risks)).clip(min=0)
    values = np.where(is_competing, -outcome.times, outcome.values)
    return replace(outcome, values=values, entries=entries, is_competing=is_competing)


def cross_validate_survival(seed, models=None, repeats=1, **population):
    """Return the resample result and the fold models of a simulated survival study."""
    samples = make_survival_samples(*simulate_survival(seed=seed, **population))
    settings = make_settings("survival", "dead", models=models)
    return cross_validate(
        samples, settings, make_scheme("kfold", samples, seed), range(1, repeats + 1)
    )


def predict_cohort(model, new_samples):
    """Return the primary model's test predictions for `new_samples`, treated as one cohort."""
    row_indices = np.arange(len(new_samples))
    sample_arrays = (
        row_indices,
        np.zeros(len(new_samples), int),
        row_indices,
        new_samples.outcome,
    )
    return build_held_out_predictions(
        sample_arrays, [predict(model, new_samples, [model.primary_model])], model.primary_model
    )


def build_cohort_predictions(outcome, risks, survival=0.5):
    """Return fixed `risks` and `survival` probabilities as the predictions of one cohort."""
    rows, zeros = np.arange(len(outcome)), np.zeros(len(outcome), int)
    survival = np.broadcast_to(survival, (len(outcome), len(outcome.horizons)))
    return HeldOutPredictions(
        rows, zeros, rows, outcome.values, risks[:, None], zeros, survival, outcome
    )


def compute_intervals_and_true_values(seed, models, repeats, n, **population):
    """Return, by metric, the primary model's interval and its fold models' mean on new samples."""
    resample_result, fold_models = cross_validate_survival(seed, models, repeats, n=n, **population)

    new_samples = make_survival_samples(*simulate_survival(2000, seed=seed + 10**6, **population))
    cohort_predictions = [
        predict_cohort(model, new_samples) for model in fold_models[:: 1 + repeats // 2]
    ]
    results = {}
    for metric, metric_function in (
        resample_result.metric_functions | {"hazard_ratio": compute_hazard_ratio}
    ).items():
        true_value = np.mean(
            [metric_function(test_predictions).estimate for test_predictions in cohort_predictions]
        )
        interval = estimate_metric(
            metric_function,
            resample_result.repeats[fold_models[0].primary_model],
            resample_result.test_train_ratio,
        )
        results[metric] = interval, np.exp(true_value) if metric == "hazard_ratio" else true_value
    return results


def compute_predicted_and_true_survival(seed, models=None, **population):
    """Return the predicted and the true survival of new samples at `HORIZON`."""
    samples = make_survival_samples(*simulate_survival(seed=seed, **population))
    model, _ = fit(samples, make_settings("survival", "dead", models=models), (seed, 0, 0))
    table, sheet = simulate_survival(seed=seed + 10**6, **population | {"n": 500})
    predicted = predict_cohort(model, make_survival_samples(table, sheet)).prediction_sets[:, 0]
    return predicted, np.exp(-HORIZON / 24 * np.exp(sheet["risk"].to_numpy()))


def compute_ordinal_metrics(seed, ordered, models=None, **population):
    """Return the test log loss, weighted kappa and step error of an ordinal or nominal fit."""
    sample_sets = []
    for overrides in ({"seed": seed}, {"seed": seed + 10**6, "n": 1000}):
        table, sheet = simulate_grades(**population | overrides)
        grade_indices = sheet["y"].map(GRADES.index).to_numpy()
        sample_sets.append(
            _make_samples_with_outcome(
                table,
                sheet,
                (OrdinalOutcome if ordered else ClassificationOutcome)(grade_indices, GRADES),
            )
        )
    study, new_samples = sample_sets
    model, _ = fit(study, make_settings(study.outcome.task.name, None, models=models), (seed, 0, 0))
    metric_functions = dict(
        make_evaluator(OrdinalOutcome(new_samples.outcome.values, GRADES)).iter_metric_functions(
            conformal=False
        )
    )
    test_predictions = predict_cohort(model, new_samples)
    return [
        metric_functions[name](test_predictions).estimate
        for name in ("log_loss", "weighted_kappa", "step_error")
    ]
