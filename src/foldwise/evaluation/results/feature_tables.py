"""The tables of feature importance, selection stability, correlated features and penalty paths."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from foldwise.config.names import COVARIATES, OMICS
from foldwise.core.arrays import Array
from foldwise.evaluation.held_out_contributions import FoldModel
from foldwise.evaluation.importance import (
    IMPORTANCE_MEASURES,
    TOP_FEATURE_COUNT,
    ImportanceAccumulator,
    compute_stability,
)
from foldwise.evaluation.results.signatures import list_correlated_features
from foldwise.evaluation.results.study_outputs import StudyOutputs
from foldwise.preprocessing.scaling import Scaler


def sum_importance(outputs: StudyOutputs) -> ImportanceAccumulator:
    return sum(
        (repeat_result.importance for repeat_result in outputs.repeats.values()),
        ImportanceAccumulator(0, {}),
    )


def iter_fold_models(
    outputs: StudyOutputs, repeats: Iterable[int], row_indices: Array | None = None
) -> Iterator[FoldModel]:
    """Load, one at a time, the models of `repeats` that held out any of `row_indices`."""
    assert outputs.read_fold_model
    for repeat in repeats:
        for fold in outputs.repeats[repeat].folds:
            test_indices = outputs.get_row_indices(fold.ids)
            if row_indices is not None:
                test_indices = np.intersect1d(test_indices, row_indices)
            if len(test_indices):
                yield outputs.read_fold_model(repeat, fold.fold), test_indices


def drop_single_assay_column(outputs: StudyOutputs, table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` without its `assay` column, if the study has one unnamed assay."""
    if list(outputs.ingested.samples.tables) == [OMICS]:
        return table.drop(columns="assay", errors="ignore")
    return table


def build_feature_table(outputs: StudyOutputs, importance: ImportanceAccumulator) -> pd.DataFrame:
    """Return each feature that some fold kept, by model and by decreasing importance."""
    annotations = pd.concat(
        [_build_feature_annotations(outputs, name) for name in outputs.ingested.samples.assays]
    )
    parts = []
    for model in outputs.model.names:
        mean_rows = importance.sums[model] / np.float32(importance.fold_count)
        means = dict(zip(IMPORTANCE_MEASURES, mean_rows, strict=True))
        order = np.argsort(-means["importance"], kind="stable")
        order = order[means["kept"][order] > 0]
        columns = {name: values.to_numpy()[order] for name, values in annotations.items()}
        measures = {measure: values[order] for measure, values in means.items()}
        leading = {"feature": columns.pop("feature"), "model": model}
        parts.append(pd.DataFrame(leading | measures | columns, copy=False))
    return drop_single_assay_column(outputs, pd.concat(parts))


def _build_feature_annotations(outputs: StudyOutputs, name: str) -> pd.DataFrame:
    table, associations = outputs.ingested.samples.assays[name], outputs.associations.get(name, {})
    effect = associations.get("effect", np.full(len(table.features), np.nan)).astype(np.float32)
    direction = np.select([effect > 0, effect < 0], ["higher", "lower"], "").astype(object)
    if "class" in associations:
        nonzero_indices = np.flatnonzero(direction != "")
        direction[nonzero_indices] += " in " + associations["class"][nonzero_indices]
    correlated = np.full(len(effect), "", dtype=object)
    for index, names in list_correlated_features(outputs, name, table.features).items():
        correlated[index] = names
    columns = {"feature": table.features, "effect": effect, "direction": direction}
    columns |= {"label": table.display_names, "stands_in_for": correlated}
    return pd.DataFrame(columns, copy=False).assign(assay=name)


def build_correlated_feature_table(outputs: StudyOutputs) -> pd.DataFrame:
    parts = []
    for name, table in outputs.ingested.samples.tables.items():
        pairs = outputs.record.correlated_features.get(name)
        if pairs and len(pairs.retained_indices):
            part = {
                "feature": table.features[pairs.dropped_indices],
                "stand_in": table.features[pairs.retained_indices],
            }
            parts.append(pd.DataFrame(part).assign(correlation=pairs.correlation, assay=name))
    return drop_single_assay_column(outputs, pd.concat(parts)) if parts else pd.DataFrame()


def build_stability_table(outputs: StudyOutputs, importance: ImportanceAccumulator) -> pd.DataFrame:
    """Return the stability of each model's selected features, or top features if it is dense."""
    samples, rows = outputs.ingested.samples, []
    for model in (name for name in outputs.model.names if name != COVARIATES):
        sums = dict(zip(IMPORTANCE_MEASURES, importance.sums[model], strict=True))
        is_signature = outputs.get_model_id(model).is_signature
        is_sparse = is_signature or sums["selected"].sum() < sums["kept"].sum()
        counts = sums["selected" if is_sparse else "top"]
        # The index is over all features that could have been selected.
        slices = [
            columns
            for columns in map(samples.get_column_slice, samples.assays)
            if sums["kept"][columns].any()
        ]
        selection_counts = np.concatenate([counts[:0], *(counts[columns] for columns in slices)])
        rows.append(
            {
                "model": model,
                "of": "selected" if is_sparse else f"top {TOP_FEATURE_COUNT}",
                "features": float(selection_counts.sum() / importance.fold_count),
                "stability": compute_stability(selection_counts, importance.fold_count),
            }
        )
    return pd.DataFrame(rows)


def build_penalty_path_table(outputs: StudyOutputs) -> pd.DataFrame:
    """Return the final fit's non-zero coefficients at each step of the regularisation path."""
    parts = []
    for model, path in outputs.record.paths.items():
        pipeline = outputs.model.pipelines[outputs.model.base_learners[model].pipeline_name]
        table = outputs.ingested.samples.assays[pipeline.schema_name]
        for step, point in enumerate(path, 1):
            feature_indices, class_indices = np.nonzero(point.coefficients)
            classes = outputs.outcome.target_names
            if point.coefficients.shape[1] < len(classes):  # ordinal, fitted as a regression
                classes = [""]
            part = {
                "model": model,
                "step": step,
                "penalty": point.params.get("lambda", point.params.get("fraction")),
                "feature": table.features[point.feature_indices[feature_indices]],
                "label": table.display_names[point.feature_indices[feature_indices]],
                "class": np.array(classes, dtype=object)[class_indices],
                "coefficient": point.coefficients[feature_indices, class_indices].astype(
                    np.float32
                ),
            }
            parts.append(pd.DataFrame(part, copy=False))
    return pd.concat(parts) if parts else pd.DataFrame()


def transform_tables(outputs: StudyOutputs, x: Array) -> dict[str, Array]:
    """Apply the final fit's main pipeline to the measured samples of each table in `x`."""
    samples, transformed = outputs.ingested.samples.with_values(x), {}
    for name, table in samples.tables.items():
        if name in outputs.model.pipelines:
            row_indices = np.flatnonzero(table.is_measured)
            values = table.values if table.is_measured.all() else table.values[row_indices]
            feature_indices = table.get_feature_indices(
                outputs.model.feature_schemas[name].features
            )
            if len(feature_indices) < values.shape[1]:
                values = values.take(feature_indices, axis=1)
            sheet = {column: text[row_indices] for column, text in samples.sheet.items()}
            transformed[name] = outputs.model.pipelines[name].transform(values, sheet)
    return transformed


def build_sample_table(outputs: StudyOutputs, transformed: dict[str, Array]) -> pd.DataFrame:
    """Return per-sample statistics. Columns of assays after the first have the suffix `:assay`."""
    columns = {
        "sample": outputs.design.ids,
        "outcome": outputs.outcome.labels,
        "group": outputs.design.groups,
    }
    for assay_index, assay in enumerate(outputs.model.assay_names):
        axes = outputs.model.outlier_detectors[assay].axes[:, :2]
        components = np.full((len(outputs.design), axes.shape[1]), np.nan, np.float32)
        components[outputs.ingested.samples.assays[assay].is_measured] = transformed[assay] @ axes
        assay_columns = {
            "depth": outputs.ingested.statistics[assay].totals,
            "missing": outputs.ingested.statistics[assay].missing_fractions,
        }
        assay_columns |= {f"pc{k}": values for k, values in enumerate(components.T, 1)}
        columns |= {
            f"{name}:{assay}" if assay_index else name: assay_columns[name]
            for name in assay_columns
        }
    return pd.DataFrame(columns)


def build_top_value_table(
    outputs: StudyOutputs, transformed: dict[str, Array], ranked: pd.DataFrame, feature_count: int
) -> pd.DataFrame:
    """Return unscaled values of the top `feature_count` in `ranked` that the final fit kept."""
    assays, parts = ranked.get("assay", pd.Series(OMICS, ranked.index)).to_numpy(), {}
    for name, values in transformed.items():
        table, pipeline = outputs.ingested.samples.assays[name], outputs.model.pipelines[name]
        scaler = pipeline.transformers[-1]
        feature_indices = table.get_feature_indices(outputs.model.feature_schemas[name].features)
        assert isinstance(scaler, Scaler)
        feature_indices = feature_indices[pipeline.output_indices]
        ranks = np.flatnonzero(assays == name)
        output_indices = pd.Index(table.features[feature_indices]).get_indexer(
            ranked["feature"].iloc[ranks]
        )
        top_indices = np.flatnonzero(output_indices >= 0)[:feature_count]
        for rank, index in zip(ranks[top_indices], output_indices[top_indices], strict=True):
            parts[rank] = {
                "sample": outputs.design.ids[table.is_measured],
                "feature": table.features[feature_indices[index]],
                "label": table.display_names[feature_indices[index]],
                "value": values[:, index] * scaler.scale[index] + scaler.centre[index],
                "assay": name,
            }
    if not parts:
        return pd.DataFrame()
    return drop_single_assay_column(
        outputs, pd.concat(pd.DataFrame(parts[rank]) for rank in sorted(parts)[:feature_count])
    )
