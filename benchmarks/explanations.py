"""The speed of explanations, and their distance from exact Shapley values.

Usage: python benchmarks/explanations.py [speed] [accuracy]
"""

import time
from collections import defaultdict

import numpy as np
from common import print_table, run_benchmarks
from explained_scores import compute_explained_scores
from studies import make_samples, make_settings, simulate_data

from foldwise.inference.explanation.models import explain_aligned
from foldwise.loaded_model import LoadedModel
from foldwise.tuning.fit import fit

ACCURACY_MODELS = {
    "lasso": {},
    "lda": {},
    "knn": {},
    "svm": {"kernel": "rbf"},
    "rank_kernel": {},
}


def time_best(function, *arguments):
    """Return the least CPU seconds of three calls of `function(*arguments)`."""
    seconds = []
    for _ in range(3):
        start_time = time.process_time()
        function(*arguments)
        seconds.append(time.process_time() - start_time)
    return min(seconds)


def benchmark_speed(directory):
    """Print the time for 100 new samples of 20,000 features, after training on 200."""
    table, sheet = simulate_data(300, 20_000, effect=0.6, informative=50)
    samples = make_samples(table[:200], sheet[:200])
    model, new_table, rows = LoadedModel(fit(samples, make_settings(), (1,))[0]), table[200:], []
    for name in model.models:
        contributions = model.explain(new_table, name)
        classes = contributions.attrs["class"], contributions.attrs["versus"]
        scores = compute_explained_scores(model.predict(new_table, name), *classes)
        error = np.abs(contributions.sum(axis=1) - scores).max()
        seconds = [time_best(method, new_table, name) for method in (model.predict, model.explain)]
        rows.append([name, *seconds, f"{seconds[1] / seconds[0]:.1f}", f"{error:.0e}"])
    print_table(["Model", "Predict (s)", "Explain (s)", "Ratio", "Largest error of a sum"], rows)


def benchmark_accuracy(directory):
    """Print the error of the methods for wide tables, on 12 features, where all are enumerable."""
    errors, contrasts = defaultdict(list), np.tile([-1.0, 1], (10, 1))
    for seed in range(5):
        samples = make_samples(*simulate_data(90, 12, effect=0.9, informative=4, seed=seed))
        model, _ = fit(samples.take(np.arange(80)), make_settings(models=ACCURACY_MODELS), (seed,))
        new_samples = model.select_features(samples.take(np.arange(80, 90)))
        for name in ("svm", "rank_kernel", "knn", "ensemble"):
            exact = explain_aligned(model, name, new_samples, contrasts).contributions
            approximate = explain_aligned(model, name, new_samples, contrasts, 0).contributions
            errors[name].append(np.abs(approximate - exact).sum() / np.abs(exact).sum())
    rows = [[name, np.mean(values), max(values)] for name, values in errors.items()]
    print_table(["Model", "Mean relative error", "Largest of 5 studies"], rows)


if __name__ == "__main__":
    run_benchmarks(benchmark_speed, benchmark_accuracy)
