"""Common checks for every outcome type."""

from dataclasses import replace

import numpy as np
import pytest
from studies import make_samples, make_settings, make_survival_outcome, predict, simulate_data

from foldwise.cli.outputs import is_predictions_table
from foldwise.config.tasks import MATCHED_TASK, METRICS, TASKS, get_metric_info
from foldwise.core.archive import read_archive, write_archive
from foldwise.data.outcomes.base import Outcome
from foldwise.data.outcomes.classification import ClassificationOutcome
from foldwise.data.outcomes.ordinal import OrdinalOutcome
from foldwise.data.outcomes.registry import OUTCOME_TYPES
from foldwise.evaluation import intervals
from foldwise.evaluation.diagnostic import derive_diagnostic_metrics
from foldwise.evaluation.estimate import MEAN_ERROR, Estimate
from foldwise.evaluation.held_out import HeldOutPredictions
from foldwise.evaluation.metrics import make_evaluator
from foldwise.inference.cohorts.scored_cohort import NO_LABEL, ScoredCohort
from foldwise.tuning.fit import fit
from foldwise.tuning.objectives import make_objective

EXAMPLES = {
    "two classes": make_samples(*simulate_data(150, 8, classes=2, effect=2)),
    "three classes": make_samples(*simulate_data(150, 12, classes=3, effect=2)),
    "numbers": make_samples(*simulate_data(150, 8, classes=0)),
}


def replace_outcome(samples, outcome):
    return replace(samples, design=replace(samples.design, outcome=outcome))


REGRESSION_OUTCOME = EXAMPLES["numbers"].outcome
GRADES = ["low", "middle", "high"]
EXAMPLES["ordered"] = replace_outcome(
    EXAMPLES["numbers"],
    OrdinalOutcome.from_labels(
        np.array(GRADES, object)[REGRESSION_OUTCOME.compute_strata(3)], None, GRADES
    ),
)
EXAMPLES["survival"] = replace_outcome(
    EXAMPLES["numbers"], make_survival_outcome(REGRESSION_OUTCOME.values).with_horizons([5.0])
)
SURVIVAL_OUTCOME = EXAMPLES["survival"].outcome
EXAMPLES["competing events"] = replace_outcome(
    EXAMPLES["numbers"],
    replace(SURVIVAL_OUTCOME, is_competing=~SURVIVAL_OUTCOME.events & (np.arange(150) % 2 == 0)),
)
for_each_example = pytest.mark.parametrize("samples", EXAMPLES.values(), ids=EXAMPLES)


def fit_example(samples, **config):
    """Return a model and its record, fitted on the first 90 samples, and the remaining samples."""
    fit_settings = make_settings(samples.outcome.task.name, models=["ridge", "lasso"], **config)
    return *fit(samples.take(np.arange(90)), fit_settings, (1,)), samples.take(np.arange(90, 150))


def compute_estimate(metric_function, test_predictions):
    return intervals.estimate_metric(metric_function, [test_predictions], 0.0).estimate


def test_every_task_has_an_outcome_and_an_example_and_every_metric_is_used():
    assert (
        set(TASKS)
        == set(OUTCOME_TYPES)
        == {samples.outcome.task.name for samples in EXAMPLES.values()}
    )
    used = {
        name
        for samples in EXAMPLES.values()
        for name, _ in make_evaluator(samples.outcome).iter_metric_functions(True)
    }
    used |= set(derive_diagnostic_metrics(Estimate(), Estimate(), 0.1))
    used |= {name for task in TASKS.values() for name in task.tuning_metrics}
    used |= {MEAN_ERROR, MATCHED_TASK.main_metric}
    assert {name.partition(":")[0] for name in used} == set(METRICS)


@for_each_example
def test_outcome_implements_the_protocol(samples):
    members = [name for name in vars(Outcome) if not name.startswith("_")]
    assert [name for name in members if not hasattr(samples.outcome, name)] == []


@for_each_example
def test_labels_round_trip_through_subsetting_and_serialization(samples, tmp_path):
    outcome, row_indices = samples.outcome, np.arange(149, 0, -7)
    write_archive(tmp_path / "outcome", outcome.take(row_indices))
    stored = read_archive(tmp_path / "outcome")
    assert np.array_equal(stored.labels, outcome.labels[row_indices])
    empty = outcome.take(row_indices[:0])
    assert np.array_equal(empty.encode_labels(stored.labels).values, outcome.values[row_indices])
    assert stored.is_labelled.all()


@for_each_example
def test_scrambling_changes_only_the_selected_rows(samples):
    is_selected = np.arange(150) % 3 == 0
    scrambled = samples.outcome.scramble_rows(is_selected, np.random.default_rng(0))
    assert np.array_equal(scrambled.values != samples.outcome.values, is_selected)


@for_each_example
def test_registry_has_the_correct_direction_for_each_metric(samples):
    model, _, new = fit_example(samples)
    predictions, row_indices = predict(model, new), np.arange(len(new))
    arrays = (
        by_model["ensemble"]
        for by_model in (
            predictions.scores,
            predictions.predicted_labels,
            predictions.prediction_sets,
        )
    )
    informative = HeldOutPredictions(
        row_indices, np.ones(len(new), int), row_indices, new.outcome.values, *arrays
    )
    shuffled = np.random.default_rng(0).permutation(new.outcome.values)
    uninformative = HeldOutPredictions(
        row_indices,
        informative.folds,
        row_indices,
        shuffled,
        informative.scores,
        informative.predicted_labels,
        informative.prediction_sets,
    )
    for name, metric_function in make_evaluator(new.outcome).iter_metric_functions(conformal=False):
        if get_metric_info(name).ideal_value is not None:
            continue
        gain = compute_estimate(metric_function, informative) - compute_estimate(
            metric_function, uninformative
        )
        assert (gain > 0) == get_metric_info(name).higher_is_better, name


@for_each_example
def test_tuning_and_evaluation_metrics_agree(samples):
    model, _, new = fit_example(samples)
    predictions, row_indices, truth = predict(model, new), np.arange(len(new)), new.outcome
    scores, folds = predictions.scores["lasso"], row_indices // 20
    test_predictions = HeldOutPredictions(
        row_indices,
        folds,
        row_indices,
        truth.values,
        scores,
        predictions.predicted_labels["lasso"],
        None,
        truth,
    )
    metric_functions = dict(make_evaluator(truth).iter_metric_functions(conformal=False))
    for name in metric_functions.keys() & truth.task.tuning_metrics:
        value, _ = make_objective(truth).score_folds(
            name, scores, folds, model.decision_rules["lasso"].costs
        )
        assert value == pytest.approx(compute_estimate(metric_functions[name], test_predictions)), (
            name
        )


def test_model_omits_classes_absent_from_training():
    samples = EXAMPLES["three classes"]
    model, _ = fit(samples.take(samples.outcome.labels != "c1"), make_settings(models="lda"), (1,))
    assert model.classes == ["c0", "c2"]
    truth = model.outcome.encode_labels(samples.outcome.labels)
    assert np.array_equal(truth.is_labelled, samples.outcome.labels != "c1")
    assert (
        make_evaluator(truth).compute_refit_statistic(predict(model, samples).scores["lda"]) > 0.95
    )


@for_each_example
@pytest.mark.parametrize("labelled", [False, True])
def test_prediction_table_is_recognised_as_overwritable(samples, labelled):
    model, _, new = fit_example(samples)
    exclusion_reasons = np.full(len(new), NO_LABEL, object)
    ids, truth = new.design.ids, model.outcome.encode_labels(new.outcome.labels)
    scored = ScoredCohort(ids, truth, ids, exclusion_reasons, predict(model, new), {}, [])
    assert is_predictions_table([list(scored.to_table("lasso", labelled))])


@pytest.mark.parametrize("listed", [["ill", "well"], ["ILL", "well"]])
def test_listed_classes_keep_their_order_however_the_positive_one_is_spelled(listed):
    outcome = ClassificationOutcome.from_labels(
        np.array(["well", "ill", "ill"], object), "ill", listed
    )
    assert (outcome.classes, outcome.values.tolist()) == (["well", "ill"], [0, 1, 1])
    assert [outcome.classes[k] for k in outcome.display_order] == ["ill", "well"]
