"""Cross-validation in one process, for checks that need hundreds of studies."""

from dataclasses import replace

import numpy as np
from studies import make_samples, make_settings, predict, simulate_data

from foldwise.config.names import OMICS
from foldwise.core.metrics import compute_macro_auc
from foldwise.data.ingest.repeats import allows_extra_folds
from foldwise.data.splitting.outer import EXTRA_REPEAT, SplitScheme
from foldwise.data.splitting.validation import needs_extra_folds
from foldwise.evaluation import refits
from foldwise.evaluation.held_out import build_held_out_predictions
from foldwise.evaluation.resampling import ResampleResult
from foldwise.inference.decisions.costs import OPERATING_POINTS
from foldwise.inference.prediction import predict_aligned
from foldwise.tuning.fit import fit

SCHEMES = ("kfold", "holdout", "loo", "leave_group_out", "given")


def draw_classification_samples(rng, n, effect=0.0, positives=0.5, per_group=1, p=10):
    """Return Gaussian samples, three of whose features differ by `effect` between two classes.

    The `per_group` samples of a group have one class and half of their variance in common.
    """
    table, sheet = simulate_data(n, p, effect=0, seed=rng.integers(2**32))
    groups = np.arange(n) // per_group
    is_case = (rng.permutation(groups.max() + 1) < round(positives * (groups.max() + 1)))[groups]
    if per_group > 1:
        table = (table + rng.normal(size=(groups.max() + 1, p))[groups]) / np.sqrt(2)
    table.loc[is_case, table.columns[:3]] += effect
    sheet = sheet.assign(y=np.where(is_case, "case", "control"), group=groups)
    return make_samples(table, sheet, group="group")


def draw_regression_samples(rng, n, effect):
    """Return ten Gaussian features, three of which sum to the outcome, with noise."""
    seed = rng.integers(2**32)
    return make_samples(*simulate_data(n, 10, effect=effect, classes=0, informative=3, seed=seed))


def make_scheme(name, samples, seed, folds=5):
    n, rng = len(samples), np.random.default_rng(seed)
    units = (samples.design.group_codes % 4).astype(str) if name == "leave_group_out" else None
    predefined_folds = rng.permutation(n)[None] % folds + 1 if name == "given" else None
    return SplitScheme(
        name, folds, 0.25, True, seed, make_settings().inner, units, predefined_folds
    )


def cross_validate(samples, settings, scheme, repeats=(1,)):
    """Return the resample result that a run would evaluate, and the fold models."""
    design, models, predictions_by_model = samples.design, [], {}
    for repeat in repeats:
        folds, fold_predictions = scheme.split(design, repeat), []
        repeat_samples = replace(samples, design=scheme.regroup(design, repeat))
        for k in range(1, folds.max() + 1):
            models.append(
                fit(repeat_samples.take(folds != k), settings, (scheme.seed, repeat, k))[0]
            )
            test = samples.take(folds == k)
            fold_predictions.append(predict(models[-1], test))
        row_indices = np.argsort(folds, kind="stable")[(folds == 0).sum() :]
        sample_arrays = (
            row_indices,
            folds[row_indices],
            repeat_samples.design.group_codes[row_indices],
            design.outcome.take(row_indices),
        )
        for name in models[0].names:
            predictions_by_model.setdefault(name, []).append(
                build_held_out_predictions(sample_arrays, fold_predictions, name)
            )
    test_size = len(row_indices) / folds.max()
    return ResampleResult(
        "cv", design.outcome, predictions_by_model, test_size / (len(design) - test_size)
    ), models


def cross_validate_for_auc(samples, settings, scheme):
    """Return the resample result of the repeat from which a run would take the AUC."""
    design = samples.design
    is_extra = needs_extra_folds(design, scheme.split(design, 1)) and allows_extra_folds(
        design, scheme
    )
    return cross_validate(samples, settings, scheme, [EXTRA_REPEAT if is_extra else 1])[0]


def compute_null_aucs(name, seed, settings, n=32):
    """Return each model's AUC on noise, from the folds that a run would use."""
    samples = draw_classification_samples(np.random.default_rng(seed), n)
    scheme = make_scheme(name, samples, seed)
    resample_result = cross_validate_for_auc(samples, settings, scheme)
    return {
        model: resample_result.estimate_metric(model, "roc_auc").estimate
        for model in resample_result.repeats
    }


def compute_ungrouped_auc(table, sheet, kind, seed):
    """Return the primary model's AUC over three folds that ignore subjects."""
    samples = make_samples(table, sheet, kind)
    settings = make_settings(models=["knn", "lda", "lasso"])
    resample_result, models = cross_validate(
        samples, settings, make_scheme("kfold", samples, seed, 3)
    )
    return resample_result.estimate_metric(models[0].primary_model, "roc_auc").estimate


def compute_intervals_and_true_values(
    seed, settings, folds, repeats, n, source=draw_classification_samples, **population
):
    """Return, by metric, the primary model's interval and its fold models' mean on new samples."""
    rng = np.random.default_rng(seed)
    samples, new_samples = source(rng, n, **population), source(rng, 2000, **population)
    scheme = make_scheme("kfold", samples, seed, folds)
    resample_result, models = cross_validate(samples, settings, scheme, range(1, repeats + 1))
    name, truth = models[0].primary_model, new_samples.outcome.values
    fold_predictions = [predict(model, new_samples, [name]) for model in models]
    if source is draw_regression_samples:
        squared_error = np.mean(
            [(predictions.scores[name][:, 0] - truth) ** 2 for predictions in fold_predictions]
        )
        true_values = {"r2": 1 - squared_error / truth.var(), "rmse": np.sqrt(squared_error)}
    else:
        true_values = {
            "roc_auc": np.mean(
                [
                    compute_macro_auc(predictions.scores[name], truth)
                    for predictions in fold_predictions
                ]
            ),
            "accuracy": np.mean(
                [predictions.predicted_labels[name] == truth for predictions in fold_predictions]
            ),
        }
    return {
        metric: (resample_result.estimate_metric(name, metric), value)
        for metric, value in true_values.items()
    }


def compute_achieved_rates(seed, settings, n, **population):
    """Return the specificity or sensitivity on new samples at each operating point."""
    rng = np.random.default_rng(seed)
    samples = draw_classification_samples(rng, n, **population)
    new_samples = draw_classification_samples(rng, 1000, **population)
    model, _ = fit(samples, settings, (seed,))
    predicted_labels = predict(model, new_samples, [model.primary_model]).operating_point_labels[
        model.primary_model
    ]
    truth = new_samples.outcome.values
    is_correct = predicted_labels == truth[:, None]
    class_masks = [
        truth == ("specificity", "sensitivity").index(rate) for rate, _ in OPERATING_POINTS
    ]
    return [is_correct[mask, point].mean() for point, mask in enumerate(class_masks)]


def compute_coverage_and_width(pairs):
    """Return the coverage and mean width of `pairs` of an interval and its true value."""
    coverage = np.mean(
        [interval.lower <= true_value <= interval.upper for interval, true_value in pairs]
    )
    return coverage, np.mean([interval.upper - interval.lower for interval, _ in pairs])


def compute_permutation_p_value(seed, settings, permutations=19, n=30, **population):
    samples = draw_classification_samples(np.random.default_rng(seed), n, **population)
    folds = make_scheme("kfold", samples, seed, folds=3).split(samples.design, 1)
    fold_statistics = [
        refits.compute_permutation_statistics(
            samples.take(folds != k),
            folds[folds != k],
            samples.take(folds == k),
            settings,
            (seed, 1, k),
            permutations,
        )
        for k in (1, 2, 3)
    ]
    primary_model = next(iter(fold_statistics[0]))
    return refits.compute_permutation_p_value(
        np.mean([statistics[primary_model] for statistics in fold_statistics], axis=0), True
    )


def compute_flag_rates(seed, kind, settings, n=120, p=200):
    """Return each class's conformal coverage, then the outlier rates in and out of distribution.

    Out of distribution, a third of the features are shifted.
    """
    table, sheet = simulate_data(n + 400, p, kind, effect=0.8, seed=seed)
    shifted_values = table.iloc[n:].to_numpy(np.float32, copy=True)
    shift = np.random.default_rng(seed).normal(0, 2, p // 3)
    shifted_values[:, -len(shift) :] += (
        shift if kind == "continuous" else shifted_values[:, -len(shift) :] * np.expm1(shift / 2)
    )
    is_selected = (sheet["y"] == "control") | (np.arange(len(sheet)) % 4 == 1)
    is_train, is_test = (np.arange(len(sheet)) < n) & is_selected, np.arange(len(sheet)) >= n
    samples = make_samples(table, sheet, kind)
    model, _ = fit(samples.take(is_train.to_numpy()), settings, (seed, 0, 0))
    columns = samples.omics.get_feature_indices(model.primary_schema.features)
    in_distribution, out_of_distribution = (
        predict_aligned(model, model.build_samples({OMICS: x[:, columns]}))
        for x in (samples.omics.values[is_test], shifted_values)
    )
    truth = samples.outcome.values[is_test]
    coverages = [
        in_distribution.prediction_sets[model.primary_model][truth == k, k].mean() for k in (0, 1)
    ]
    return *coverages, *(
        predictions.is_outlier[model.primary_model].mean()
        for predictions in (in_distribution, out_of_distribution)
    )
