"""Predicting new tables with a saved model."""

import json
import zipfile
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from studies import (
    StudyDirectory,
    get_public_study_keys,
    make_samples,
    make_settings,
    read_tsv,
    run_foldwise,
    simulate_data,
)

from foldwise import UserError, load_model
from foldwise.core.archive import FORMAT_VERSION, read_archive, write_archive
from foldwise.core.serializable import Serializable
from foldwise.inference.persistence import save_model
from foldwise.inference.prediction import predict_aligned
from foldwise.io.join.feature_matching import match_features
from foldwise.loaded_model import LoadedModel
from foldwise.tuning.fit import fit

FIXTURES = Path(__file__).parents[1] / "stored"
MODEL_MODULES = ("foldwise.inference.", "foldwise.preprocessing.", "foldwise.learners.")


def fit_model(kind="continuous", names=None, **options):
    """Return a loaded model fitted on 60 samples, and a table of 20 new samples."""
    table, sheet = simulate_data(80, 60, kind)
    table.columns = names or table.columns
    if kind == "continuous":
        table += 8
    model, _ = fit(make_samples(table[:60], sheet[:60], kind), make_settings(**options), (1,))
    return LoadedModel(model), table[60:]


@pytest.mark.parametrize("kind", ["continuous", "counts", "abundance", "intensity"])
def test_predictions_are_independent_of_other_samples_and_feature_order(kind):
    loaded_model, new_table = fit_model(kind)
    for name in loaded_model.models:
        batch = loaded_model.predict(new_table, name)
        single_rows = pd.concat(
            [loaded_model.predict(new_table[i : i + 1], name) for i in range(len(new_table))]
        )
        shuffled = new_table.sample(frac=1, axis=1, random_state=0).assign(extra=5)
        as_anndata = anndata.AnnData(shuffled.to_numpy(np.float32))
        as_anndata.obs_names, as_anndata.var_names = list(shuffled.index), list(shuffled.columns)
        for actual in (single_rows, loaded_model.predict(as_anndata, name)):
            pd.testing.assert_frame_equal(actual, batch, atol=1e-9, rtol=0)
    assert list(batch) == ["sample", "predicted", "p_control", "p_case", "doubt", "outlier"]


def test_absent_taxon_is_zero_and_percentages_predict_like_counts():
    loaded_model, new_table = fit_model("abundance")
    expected = loaded_model.predict(new_table.assign(g0030=0))
    actual = loaded_model.predict(new_table.drop(columns="g0030"))
    pd.testing.assert_frame_equal(actual, expected)
    assert "count as zero: 'g0030'" in actual.attrs["notes"][0]
    percent = 100 * new_table.div(new_table.sum(axis=1), axis=0)
    np.testing.assert_allclose(
        loaded_model.predict(percent).p_case, loaded_model.predict(new_table).p_case, atol=1e-5
    )


@pytest.mark.parametrize("kind", ["continuous", "counts", "intensity"])
@pytest.mark.filterwarnings("ignore:The features that a model relies on")  # the zeroed marker
def test_absent_gene_or_protein_is_imputed_with_training_median(kind):
    loaded_model, new_table = fit_model(kind, models=["lda"])
    median = loaded_model.model.primary_schema.medians[loaded_model.features.index("g0001")]
    with_absent, with_median, with_zero = (
        loaded_model.predict(table, min_coverage=0.1).p_case
        for table in (
            new_table.drop(columns="g0001"),
            new_table.assign(g0001=median),
            new_table.assign(g0001=0),
        )
    )
    assert abs(with_absent - with_median).max() < abs(with_absent - with_zero).max() / 5


def test_coverage_is_weighted_by_feature_importance():
    loaded_model, new_table = fit_model(models=["lasso"])
    used_features = np.array(loaded_model.features)[
        loaded_model.model.compute_feature_importances("lasso") > 0
    ]
    assert len(used_features) < 30
    assert loaded_model.predict(new_table[used_features]).attrs["coverage"] == pytest.approx(1)
    with pytest.raises(UserError, match=r"55 of the model's 60 features.*too low. It lacks 'g000"):
        loaded_model.predict(new_table.iloc[:, 5:])


def test_single_sample_taxon_list_is_accepted_and_unmatched_names_are_rejected():
    table, sheet = simulate_data(81, 200, "abundance")
    table *= np.random.default_rng(0).random(table.shape) < 0.3
    loaded_model = LoadedModel(
        fit(make_samples(table[:80], sheet[:80], "abundance"), make_settings(), (1,))[0]
    )
    single_sample = table[80:]
    with pytest.warns(UserWarning, match="count as zero"):
        actual = loaded_model.predict(single_sample.loc[:, single_sample.iloc[0] > 0])
    assert actual.p_case.item() == loaded_model.predict(single_sample).p_case.item()
    with pytest.raises(UserError, match="coverage is too low"):
        loaded_model.predict(
            table.rename(columns={name: name + "x" for name in table.columns[10:]})
        )


@pytest.mark.parametrize(
    ("kind", "transform"),
    [
        ("continuous", np.exp2),
        ("continuous", lambda x: x - x.mean()),
        ("intensity", np.log1p),
        ("counts", np.log1p),
        ("abundance", lambda x: np.log(x / 1e4 + 1e-6)),
    ],
)
def test_table_on_different_scale_is_rejected(kind, transform):
    loaded_model, new_table = fit_model(kind, models=["lda"])
    for table in (new_table, new_table[:1]):
        with pytest.raises(UserError, match="logged"):
            loaded_model.predict(transform(new_table).loc[table.index])


def test_an_empty_sample_is_scored_but_flagged():
    loaded_model, new_table = fit_model("abundance", models=["lda"])
    new_table = new_table.copy()
    new_table.iloc[0] = 0
    actual = loaded_model.predict(new_table)
    assert np.isfinite(actual.p_case).all()
    assert actual.outlier.iloc[0]


@pytest.mark.parametrize(
    ("model_features", "table_features", "expected"),
    [
        (["ENSG01.4", "ENSG02.1"], ["ENSG02.7", "ENSG01"], [1, 0]),
        (["ENSG01.7"], ["ENSG01.7_2"], [0]),
        (["ENSG01"], ["ENSG01.1", "ENSG01.2"], [-1]),
        (["AC004.1"], ["AC004.2"], [-1]),
        (["HLA-A", "1007_s_at"], ["X1007_s_at", "HLA.A"], [1, 0]),
        (["A-1", "A.1"], ["A.1"], [-1, 0]),
        (["k__B|g__Dorea|s__Dorea_a"], ["x", "s__Dorea_a"], [1]),
        (["Dorea a"], ["k__B|g__Dorea|s__Dorea_a"], [0]),
        (["k__B|f__X|g__uncultured", "k__B|f__Y|g__uncultured"], ["g__uncultured"], [-1, -1]),
        (["k__B|f__X|g__uncultured"], ["k__B|f__Y|g__uncultured"], [-1]),
        (["k__B|p__Firmicutes|g__Dorea"], ["k__B|p__Bacillota|g__Dorea"], [0]),
        (["k__B|g__Dorea"], ["k__B|f__Dorea"], [-1]),
    ],
)
def test_feature_names_are_normalized_only_if_match_is_unique(
    model_features, table_features, expected
):
    assert match_features(model_features, table_features, {})[0].tolist() == expected


def test_repeated_names_are_rejected_and_numbered_ids_warn_unless_mapped():
    with pytest.raises(UserError, match="More than one feature"):
        match_features(["a"], ["a", "a"], ())
    loaded_model, new_table = fit_model(
        "abundance", [f"ASV_{j}" for j in range(60)], models=["lda"]
    )
    with pytest.warns(UserWarning, match="numbered ids"):
        expected = loaded_model.predict(new_table)
    mapping = {f"their_{name}": name for name in new_table}
    actual = loaded_model.predict(new_table.add_prefix("their_"), mapping=mapping)
    pd.testing.assert_frame_equal(actual, expected)


def test_higher_confidence_makes_more_predictions_ambiguous():
    loaded_model, new_table = fit_model(models=["knn"])
    assert loaded_model.predict(new_table, confidence=0.99).doubt.all()
    assert "too few samples" in loaded_model.predict(new_table, confidence=0.99).attrs["notes"][0]
    assert not loaded_model.predict(new_table, confidence=0.9).doubt.all()


def test_prediction_set_contains_predicted_label_and_nonconforming_sample_is_outlier():
    table, sheet = simulate_data(90, 30, classes=3, effect=3)
    is_selected = (sheet["y"] != "c2") | (np.arange(90) < 15)  # five samples of c2
    model, _ = fit(
        make_samples(table[is_selected], sheet[is_selected]), make_settings(models=["lda"]), (1,)
    )
    midpoint = table.groupby(sheet["y"]).mean()[:2].mean().to_frame().T
    actual = predict_aligned(model, model.build_samples({"omics": midpoint.to_numpy(np.float32)}))
    assert actual.prediction_sets["lda"][0, actual.predicted_labels["lda"][0]]
    assert LoadedModel(model).predict(midpoint).outlier.item()


def test_exported_linear_model_predicts_identically_and_contains_no_samples(tmp_path):
    loaded_model, new_table = fit_model("counts")
    loaded_model.export("lasso", tmp_path / "lasso.foldwise")
    pd.testing.assert_frame_equal(
        load_model(tmp_path / "lasso.foldwise").predict(new_table),
        loaded_model.predict(new_table, "lasso"),
    )
    with zipfile.ZipFile(tmp_path / "lasso.foldwise") as archive:
        arrays = [
            np.load(archive.open(name)) for name in archive.namelist() if name.endswith(".npy")
        ]
    assert max(array.size for array in arrays) <= 10 * 60
    with pytest.raises(UserError, match="'knn' is not a linear model"):
        loaded_model.export("knn", tmp_path / "knn.foldwise")


def test_model_file_has_no_sample_ids_and_corruption_raises_user_error(tmp_path):
    path, (loaded_model, new_table) = tmp_path / "model.foldwise", fit_model()
    save_model(loaded_model.model, path)
    original, expected = path.read_bytes(), loaded_model.predict(new_table)
    assert b"s001" not in original
    rejected_count = 0
    for offset in np.random.default_rng(0).integers(len(original), size=60):
        path.write_bytes(
            original[:offset] + bytes([original[offset] ^ 16]) + original[offset + 1 :]
        )
        try:
            pd.testing.assert_frame_equal(
                load_model(path).predict(new_table), expected
            )  # a zip's padding
        except UserError as error:
            rejected_count += "damaged" in str(error)
    assert rejected_count > 45
    for content in (original[:-200], b"", b"\x80\x04pickle"):
        path.write_bytes(content)
        with pytest.raises(UserError, match="damaged, or is not a file that foldwise wrote"):
            load_model(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("index.json", json.dumps({"format": "foldwise", "version": 99}))
    with pytest.raises(UserError, match=r"format version 99.*Upgrade foldwise"):
        load_model(path)


def test_keys_resembling_archive_markers_round_trip(tmp_path):
    content = {"$type": "x", "$array": {"$$": [1, "$text"]}}
    write_archive(tmp_path / "file", content)
    assert read_archive(tmp_path / "file") == content


@pytest.mark.parametrize(
    "path",
    sorted(FIXTURES.glob("*/*.foldwise")),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_stored_models_reproduce_recorded_predictions(path):
    loaded_model, new_table = (
        load_model(path),
        read_tsv(path.with_suffix(".input.tsv")).set_index("sample"),
    )
    recorded = pd.read_csv(path.with_suffix(".expected.tsv"), sep="\t")
    for name, expected in recorded.groupby("model"):
        actual = loaded_model.predict(
            dict.fromkeys(loaded_model.assays, new_table), name
        ).reset_index(drop=True)
        expected = expected.drop(columns="model").dropna(axis=1, how="all").reset_index(drop=True)
        pd.testing.assert_frame_equal(actual, expected, atol=1e-5, check_dtype=False)


def test_stored_models_cover_every_serializable_type():
    index_text = "".join(
        zipfile.ZipFile(path).read("index.json").decode()
        for path in FIXTURES.glob(f"format{FORMAT_VERSION}/*")
        if path.suffix != ".tsv"
    )
    type_names = {
        name
        for name, serializable_type in Serializable.types.items()
        if serializable_type.__module__.startswith(MODEL_MODULES)
        and not serializable_type.__subclasses__()
        and name not in ("ScoredCohort", "StandIns")  # job outputs, not parts of a model
    }
    assert {name for name in type_names if f'"$type": "{name}"' not in index_text} == {
        "External",
        "Predictions",
    }


def test_cohorts_and_predict_agree_and_exclude_training_samples_from_metrics(tmp_path):
    table, sheet = simulate_data(70, 40, "counts")
    new_table, labels = (
        table[40:].copy(),
        sheet[40:].assign(status=lambda frame: frame["y"].map({"case": "ill", "control": "well"})),
    )
    new_table.iloc[0] = table.iloc[0]
    new_table.index = labels.index = pd.Index([*new_table.index[:-1], "s001"], name="sample")
    labels.iloc[1:3, 1] = ["", "other"]
    StudyDirectory.write(tmp_path / "new", new_table.rename(columns={"g0002": "alias"}), labels)
    (tmp_path / "names.tsv").write_text("alias\tg0002\n")
    files = {"table": "new/table.tsv", "samples": "new/samples.tsv", "mapping": "names.tsv"}
    outcome = {"column": "status", "classes": {"case": ["ill"], "control": ["well"]}}
    cohorts = {"later": files | {"outcome": outcome}, "cases": files | {"where": {"y": "case"}}}
    study = StudyDirectory.write(tmp_path, table[:40], sheet[:40], "counts", cohorts=cohorts)
    assert "Read 30 samples (28 labelled)" in run_foldwise("check", study.file)
    study.run()
    scored = study.read_table("cohorts/later/predictions").set_index("sample")
    reasons = {"s001": "in training", "s040": "in training", "s041": "no label", "s042": "no label"}
    assert scored.left_out[scored.left_out != ""].to_dict() == reasons
    assert (len(scored), study.get_metric("ensemble", cohort="later").n) == (30, 26)
    assert np.isnan(study.get_metric("ensemble", cohort="cases").estimate)
    assert study.get_metric("ensemble", "sensitivity", "cases").estimate > 0.6

    model, output_path = study.output_directory / "model.foldwise", tmp_path / "scored.tsv"
    arguments = [
        "predict",
        model,
        tmp_path / "new/table.tsv",
        "--mapping",
        tmp_path / "names.tsv",
        "--out",
    ]
    run_foldwise(*arguments, output_path, "--samples", tmp_path / "new/samples.tsv")
    np.testing.assert_array_equal(read_tsv(output_path).p_case, scored.p_case)
    assert set(read_tsv(tmp_path / "scored.metrics.tsv").n) == {28}
    assert "writes no .foldwise" in run_foldwise(*arguments, model, expect_success=False)
    assert "would be lost" in run_foldwise(*arguments, tmp_path / "names.tsv", expect_success=False)
    run_foldwise("export", model, "--out", tmp_path / "lasso.foldwise")
    assert load_model(tmp_path / "lasso.foldwise").models == ["lasso"]


@pytest.mark.slow
def test_cohort_from_same_table_warns_of_shared_groups_but_not_numbered_ids(tmp_path):
    table, sheet = simulate_data(48, 30, "abundance")
    table.columns = [f"ASV_{j}" for j in range(30)]
    sheet = sheet.assign(visit=np.arange(48) // 32, patient=np.arange(48) % 44)
    split = {"scheme": "holdout", "group": "patient"}
    study = StudyDirectory.write(tmp_path, table, sheet, "abundance", split=split, models=["lda"])
    study.update(data=study.keys["data"] | {"where": {"visit": 0}})
    output = " ".join(study.update(cohorts={"later": {"where": {"visit": 1}}}).run().split())
    assert "4 groups of the same name" in output
    assert "numbered ids" not in output


@pytest.mark.parametrize(
    ("name", "max_errors", "sample_count"), [("golub", 3, 34), ("khan-srbct", 0, 20)]
)
@pytest.mark.slow
def test_public_training_sets_predict_their_test_sets(
    tmp_path, shared, name, max_errors, sample_count
):
    study = StudyDirectory(tmp_path, get_public_study_keys(shared / "data", name))
    study.update(
        data=study.keys["data"] | {"where": {"split": "train"}}, split={"scheme": "holdout"}
    )
    study.update(cohorts={"test": {"where": {"split": "test"}}}).run()
    error_rate = study.get_metric("ensemble", "misclassification_rate", "test")
    assert error_rate.n == sample_count
    assert round(error_rate.estimate * sample_count) <= max_errors
