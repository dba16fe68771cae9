"""A model file and an export hold nothing of a single participant.

Each recovery test also runs on the training data file, where it must succeed.
"""

import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from disclosure_tests import (
    compute_axis_fractions,
    count_recovered_profiles,
    prepare_profiles,
    read_stored_numbers,
    solve_single_carriers,
)
from follow_up import make_competing_outcome
from sklearn.metrics import roc_auc_score
from sparse_batches import simulate_tied_table
from studies import make_samples, make_settings, make_survival_outcome, simulate_data, to_text_array

from foldwise.core.archive import read_archive
from foldwise.core.column_schema import Distribution
from foldwise.core.serializable import Serializable, strip_private_fields
from foldwise.inference.persistence import get_training_data_path, save_model
from foldwise.learners.predictors import Predictor
from foldwise.loaded_model import LoadedModel, load_model
from foldwise.preprocessing import aggregates
from foldwise.preprocessing.base import apply_transformers
from foldwise.tuning.fit import fit
from foldwise.tuning.sample_order import shuffle_stored_samples


def write_files(model, directory, export_names=("lasso", "linear")):
    """Return the training data file of `model`, and the files that may be shared."""
    paths = [directory / f"{name}.foldwise" for name in ("model", *export_names)]
    save_model(model, paths[0])
    for name, path in zip(export_names, paths[1:], strict=True):
        LoadedModel(model).export(name, path)
    return get_training_data_path(paths[0]), paths


@pytest.fixture(scope="module")
def taxa_study(tmp_path_factory):
    """Forty participants of 80 samples and 95 taxa, of which three have one carrier each."""
    table, sheet = simulate_data(80, 95, "abundance", effect=2)
    table.iloc[:, -3:] = 0
    for row, count in enumerate([310, 420, 530]):
        table.iloc[row, row - 3] = count
    samples = make_samples(table, sheet, "abundance")
    model, _ = fit(samples.take(np.arange(40)), make_settings(), (1,))
    return samples, *write_files(model, tmp_path_factory.mktemp("taxa"))


def test_no_profile_can_be_recovered(taxa_study):
    samples, training_path, shared_paths = taxa_study
    assert count_recovered_profiles(training_path, samples) == 40
    assert [count_recovered_profiles(path, samples) for path in shared_paths] == [0, 0, 0]


def test_outlier_axes_do_not_tell_who_took_part(taxa_study):
    samples, training_path, shared_paths = taxa_study
    private_auc, *aucs = (
        roc_auc_score(np.arange(80) < 40, compute_axis_fractions(path, samples))
        for path in (training_path, *shared_paths)
    )
    assert private_auc > 0.95
    assert aucs == [0.5] * 3


def test_no_single_carrier_can_be_recovered(taxa_study):
    samples, training_path, shared_paths = taxa_study
    values, taxa = samples.omics.values, samples.omics.features[-3:].tolist()
    recovered = solve_single_carriers(training_path, 40)
    for row, taxon in enumerate(taxa):
        abundance = pytest.approx(values[row, row - 3] / values[row].sum(), rel=1e-3)
        assert recovered[taxon] == (abundance, samples.outcome.labels[row])
    for path in shared_paths:
        assert solve_single_carriers(path, 40).keys().isdisjoint(taxa)
        schema = read_archive(path).primary_schema
        assert not schema.medians[-3:].any() and not schema.prevalence[-3:].any()


def test_the_order_of_stored_samples_says_nothing_of_their_ids(taxa_study):
    samples, training_path, _ = taxa_study
    model = read_archive(training_path)
    profiles = prepare_profiles(model, samples)
    learners = {name: model.base_learners[name] for name in ("knn", "rank_kernel")}
    for learner in learners.values():
        rows = apply_transformers(learner.transformers, profiles.copy())
        distances = np.abs(learner.predictor.samples[:, None] - rows).sum(axis=2)
        row_indices = distances.argmin(axis=1)
        assert sorted(row_indices) == list(range(40))
        assert abs(np.corrcoef(row_indices, np.arange(40))[0, 1]) < 0.5

    predictor = learners["knn"].predictor
    arrays = {name: getattr(predictor, name)[::-1] for name in predictor.sample_fields}
    learners["reversed"] = replace(learners["knn"], predictor=replace(predictor, **arrays))
    shuffled = shuffle_stored_samples(learners)
    np.testing.assert_array_equal(
        shuffled["reversed"].predictor.samples, shuffled["knn"].predictor.samples
    )


def count_stored_values(path, values):
    """Return how many numbers in the archive at `path` equal one of `values`."""
    stored = np.concatenate([array.ravel() for array in read_stored_numbers(path)])
    values = np.asarray(values, np.float32)
    return np.isin(stored.astype(np.float32), values[np.isfinite(values) & (values != 0)]).sum()


@pytest.mark.parametrize(
    ("kind", "preprocess"),
    [
        ("continuous", {"pca": 4}),
        ("intensity", {}),
        ("intensity", {"normalize": "pqn", "transform": "rank", "impute": "median"}),
    ],
)
def test_no_stored_number_is_a_participants_value_time_or_score(kind, preprocess, tmp_path):
    rng = np.random.default_rng(0)
    table, sheet = simulate_data(41, 20, kind, classes=0)
    table = (table * rng.uniform(1, 1.01, table.shape)).mask(rng.random(table.shape) < 0.1)
    samples = make_samples(table, sheet, kind)
    outcome = make_survival_outcome(sheet["y"])
    samples = replace(samples, design=replace(samples.design, outcome=outcome))
    settings = replace(make_settings("survival", None, preprocess=preprocess), panel=[3])
    model, _ = fit(samples, settings, (1,))
    training_path, shared_paths = write_files(model, tmp_path, ["linear", "panel3"])
    values = np.concatenate([table.to_numpy().ravel(), table.to_numpy().ravel() / 2, outcome.times])
    assert count_stored_values(training_path, outcome.times) >= outcome.events.sum()
    assert [count_stored_values(path, values) for path in shared_paths] == [0, 0, 0]


def test_no_time_of_entry_or_of_a_competing_event_is_shared(tmp_path):
    table, sheet = simulate_data(90, 20, classes=0)
    strata = to_text_array(["north", "south"] * 45)
    outcome = replace(make_competing_outcome(sheet["y"]), strata=strata)
    samples = make_samples(table, sheet)
    samples = replace(samples, design=replace(samples.design, outcome=outcome))
    model, _ = fit(samples, make_settings("survival", None), (1,))
    training_path, shared_paths = write_files(model, tmp_path, ["linear", "lasso"])
    times = np.append(outcome.times, outcome.entries[outcome.entries > 0])
    assert count_stored_values(training_path, times) >= outcome.is_competing.sum()
    assert [count_stored_values(path, times) for path in shared_paths] == [0, 0, 0]


def test_conformal_scores_are_averaged_except_for_the_studys_limit(tmp_path):
    table, sheet = simulate_data(60, 20, classes=0)
    model, _ = fit(make_samples(table, sheet), make_settings("regression", None), (1,))
    _, (_, path, _) = write_files(model, tmp_path)
    rule, shared_rule = (item.decision_rules["lasso"] for item in (model, read_archive(path)))
    [limit] = rule.compute_limits(model.confidence)
    assert np.intersect1d(rule.nonconformity, shared_rule.nonconformity).tolist() == [limit]
    assert shared_rule.compute_limits(0.7) == pytest.approx(rule.compute_limits(0.7), rel=0.15)


@pytest.mark.parametrize("kind", ["continuous", "counts"])
def test_a_linear_model_ignores_a_feature_of_four_participants_with_many_samples(kind, tmp_path):
    table, sheet = simulate_data(60, 20, kind, effect=0.5)
    sheet["subject"] = np.arange(60) % 30
    table["marker"] = 100 * sheet["subject"].isin([1, 3, 5, 7])
    model, _ = fit(make_samples(table, sheet, kind, "subject"), make_settings(), (1,))
    index = model.primary_schema.features.index("marker")
    assert model.compute_feature_importances("rank_kernel")[index] > 0
    assert model.compute_feature_importances("linear")[index] == 0
    shared_model = read_archive(write_files(model, tmp_path)[1][0])
    output_indices = shared_model.pipelines["omics"].output_indices
    assert "marker" not in np.array(shared_model.primary_schema.features)[output_indices]


def test_covariates_store_no_participants_value_or_rare_level(tmp_path):
    table, sheet = simulate_data(61, 10)
    sheet = sheet.assign(
        subject=np.maximum(np.arange(61), 5),
        weight=np.random.default_rng(0).normal(70, 10, 61),
        dose=[*[0] * 60, 7.25],
        job=["astronaut"] * 6 + ["pilot"] * 4 + ["nurse", "clerk", "cook"] * 17,
    )
    samples = make_samples(table, sheet, group="subject", covariates=["weight", "dose", "job"])
    model, _ = fit(samples, make_settings(models=["lda", "lasso"]), (1,))
    for path in write_files(model, tmp_path, ["linear+covariates"])[1]:
        _, dose, job = read_archive(path).covariates
        assert (dose.knots.tolist(), job.levels) == ([0], ["clerk", "cook", "nurse"])
        assert count_stored_values(path, [*sheet["weight"], 7.25, 7.25 / 5, 7.25 / 61]) == 0
    assert Distribution.from_values(sheet["dose"].to_numpy(), np.arange(61)) is None


def test_the_tmm_reference_does_not_depend_on_a_rare_genes_counts(tmp_path):
    table, sheet = simulate_data(40, 20, "counts")
    table["rare"] = [5000, 7000, *[0] * 38]
    model, _ = fit(make_samples(table, sheet, "counts"), make_settings(models=["lasso"]), (1,))
    [reference] = [
        item.reference
        for item in model.pipelines["omics"].transformers
        if hasattr(item, "reference")
    ]
    assert reference[-1] == reference[:-1].min()


def test_an_export_has_only_the_features_that_it_uses(tmp_path):
    table, sheet = simulate_data(60, 300, effect=2)
    model, _ = fit(make_samples(table, sheet), make_settings(models=["lasso"]), (1,))
    LoadedModel(model).export("lasso", tmp_path / "lasso.foldwise")
    is_used = model.compute_feature_importances("lasso") > 0
    assert load_model(tmp_path / "lasso.foldwise").features == table.columns[is_used].tolist()
    arrays = read_stored_numbers(tmp_path / "lasso.foldwise")
    assert is_used.sum() < 60 and not any(300 in array.shape for array in arrays)


def test_a_small_batch_and_tied_corrections_are_not_shared(tmp_path):
    table, sheet = simulate_data(43, 20)
    runs = to_text_array(["a"] * 20 + ["b"] * 20 + ["c"] * 3)
    tied_table, tied_sheet = simulate_tied_table(0, "rarefied", 64, shift=1, detection=1, p=30)
    tied_samples = make_samples(tied_table, tied_sheet, "abundance")
    settings = replace(make_settings(models=["lda"]), batch="run")
    for samples, expected in [
        (replace(make_samples(table, sheet), sheet={"run": runs}), ["a", "b"]),
        (replace(tied_samples, sheet={"run": to_text_array(tied_sheet["run"])}), []),
    ]:
        _, [path] = write_files(fit(samples, settings, (1,))[0], tmp_path, [])
        [corrector, *_] = read_archive(path).batch_corrections
        assert (corrector.batches, len(corrector.offsets)) == (expected, len(expected))


def test_an_adapted_model_holds_nothing_of_the_sites_participants(tmp_path):
    table, sheet = simulate_data(90, 30, "abundance")
    model = LoadedModel(
        fit(make_samples(table[:60], sheet[:60], "abundance"), make_settings(), (1,))[0]
    )
    site = table[60:].copy()
    site.iloc[2:, -3:] = 0
    scalers = []
    # Exchanging values between rare taxa changes neither a sample's depth nor their pooled mean.
    for order in ([-3, -2, -1], [-1, -3, -2]):
        site.iloc[:2, -3:] = table.iloc[60:62, order].to_numpy()
        adapted = model.adapt(site, sheet["y"][60:]).model
        training_path, [path] = write_files(adapted, tmp_path, [])
        scalers.append(read_archive(path).pipelines["omics"].transformers[-1])
    np.testing.assert_allclose(scalers[0].centre, scalers[1].centre, atol=1e-4)
    assert len(read_archive(training_path).adaptation.labelled_sample_hashes) == 30
    assert read_archive(path).adaptation.labelled_sample_hashes == []


def test_private_types_and_fields_cannot_enter_a_shared_file(taxa_study, tmp_path):
    model = replace(read_archive(taxa_study[1]), training_groups=["patient-17"])
    training_path, shared_paths = write_files(model, tmp_path)
    private_names = [name for name, item in Serializable.types.items() if item.is_private]
    assert {item.__name__ for item in Predictor.__subclasses__() if not item.is_private} == {
        "LinearPredictor"
    }
    for path in (training_path, *shared_paths):
        index = zipfile.ZipFile(path).read("index.json").decode()
        has_private_type = any(f'"$type": "{name}"' in index for name in private_names)
        assert has_private_type == ("patient-17" in index) == (path == training_path)
    with pytest.raises(TypeError, match="private"):
        strip_private_fields(model)


@pytest.mark.parametrize("seed", range(6))
def test_aggregates_follow_their_definitions(seed):
    rng = np.random.default_rng(seed)
    n = [12, 25, 40, 41, 90, 600][seed]
    x = rng.lognormal(size=(n, 60)) * (rng.random((n, 60)) < rng.choice([3 / n, 6 / n, 1], 60))
    x[rng.random(x.shape) < 0.05] = np.nan
    x, groups = x.astype(np.float32) + seed % 2, rng.permutation(n) // (1 + seed // 3)
    results = zip(
        x.T,
        aggregates.compute_smoothed_medians(x),
        aggregates.compute_smoothed_minima(x),
        aggregates.find_rare_columns(x, groups),
        strict=True,
    )
    for column, median, minimum, is_rare in results:
        values = np.sort(column[~np.isnan(column)]).astype(np.float64)
        trim_count, middle = (len(values) - 5) // 2, values[len(values) // 2]
        central_mean = values[trim_count : len(values) - trim_count].mean()
        assert median == pytest.approx(middle if sum(values == middle) >= 5 else central_mean)
        assert minimum == pytest.approx(values[:5].prod() ** 0.2)
        is_carrier = ~np.isnan(column) & (column != pd.Series(values).mode()[0])
        assert is_rare == (len(set(groups[is_carrier])) < 5)
