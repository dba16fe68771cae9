"""signature.tsv: the final sparse models, with every parameter needed for manual scoring."""

import numpy as np
import pandas as pd

from foldwise.core.arrays import Array
from foldwise.evaluation.importance import (
    IMPORTANCE_MEASURES,
    ImportanceAccumulator,
    compute_coefficients,
)
from foldwise.evaluation.results.study_outputs import StudyOutputs
from foldwise.inference.calibration import make_calibration
from foldwise.inference.decisions.costs import compute_class_thresholds
from foldwise.inference.decisions.survival import list_horizon_columns
from foldwise.inference.model import Model
from foldwise.learners.predictors import LinearPredictor, collapse_binary_scores
from foldwise.preprocessing import base, imputation, normalisation, scaling, transforms

INTERCEPT = "(intercept)"
_SPARSE_FAMILIES = ("lasso", "elastic_net", "shrunken_centroids")
_TRANSFORM_NAMES = {
    transforms.FittedLogTransformer: "log2",
    transforms.RowCentrer: "clr",
    transforms.RowRanker: "rank",
    transforms.ArcsineTransformer: "arcsine",
    transforms.MValueTransformer: "m_value",
}
_MAX_CORRELATED_FEATURES = 10


def build_signature_table(outputs: StudyOutputs, importance: ImportanceAccumulator) -> pd.DataFrame:
    """Return the models that are one sparse base learner. See docs/signatures.md."""
    parts = []
    for name in outputs.model.names:
        base_learners = outputs.model.get_base_learner_names(name)
        if len(base_learners) == 1 and len(outputs.model.get_fallback_models(name)) == 1:
            parts += _build_model_tables(outputs, importance, name, base_learners[0])
    return pd.concat(parts) if parts else pd.DataFrame()


def _build_model_tables(
    outputs: StudyOutputs, importance: ImportanceAccumulator, name: str, learner_name: str
) -> list[pd.DataFrame]:
    model, base_learner = outputs.model, outputs.model.base_learners[learner_name]
    raw_coefficients = compute_coefficients(base_learner)  # None for polynomial features
    is_sparse = base_learner.family in _SPARSE_FAMILIES or outputs.get_model_id(name).is_signature
    if raw_coefficients is None or not is_sparse:
        return []
    slopes, intercepts = _compute_calibrated_coefficients(
        model, name, learner_name, raw_coefficients
    )
    features, tables = _build_feature_rows(outputs, importance, name, learner_name), []
    labels = model.classes if len(intercepts) > 1 else model.outcome.target_names
    for k, label in enumerate(labels):
        column_index = k if raw_coefficients.shape[1] > 1 else 0
        used_indices = np.flatnonzero(raw_coefficients[:, column_index])
        used_indices = used_indices[np.argsort(-np.abs(slopes[used_indices, k]), kind="stable")]
        rows = features.iloc[used_indices].assign(coefficient=slopes[used_indices, k])
        intercept = pd.DataFrame(
            {"feature": [INTERCEPT], "coefficient": intercepts[k], "label": ""}
        )
        table = pd.concat([rows, intercept]).assign(model=name, **{"class": label})
        leading = ["model", "class", "feature", "coefficient", "centre", "spread", "label"]
        table = table[[*leading, *table.columns.drop(leading)]]
        tables.append(table.assign(**_describe_decision_rule(model, name, label)))
    return tables


def _compute_calibrated_coefficients(
    model: Model, name: str, learner_name: str, raw_coefficients: Array
) -> tuple[Array, Array]:
    """Return slopes and intercepts that include the calibration, which is linear in log-odds."""
    base_learner = model.base_learners[learner_name]
    assert isinstance(base_learner.predictor, LinearPredictor)
    points = (
        np.vstack([np.zeros(raw_coefficients.shape[1]), raw_coefficients])
        + base_learner.predictor.intercepts
    )
    all_scores = model.add_ensemble_scores({learner_name: base_learner.calibrator.apply(points)})
    scores = all_scores[model.get_fallback_models(name)[0]]
    linear = collapse_binary_scores(make_calibration(model.outcome).to_linear_scale(scores))
    if raw_coefficients.shape[1] > 1:  # centring over classes would destroy sparsity
        return base_learner.calibrator.slope * raw_coefficients, linear[0]
    return linear[1:] - linear[0], linear[0]


def _build_feature_rows(
    outputs: StudyOutputs, importance: ImportanceAccumulator, name: str, learner_name: str
) -> pd.DataFrame:
    """Return a row for each output column of the base learner's pipeline."""
    pipeline = outputs.model.pipelines[outputs.model.base_learners[learner_name].pipeline_name]
    feature_schema = outputs.model.feature_schemas[pipeline.schema_name]
    samples = outputs.ingested.samples
    table, scaler = samples.assays[feature_schema.table], pipeline.transformers[-1]
    assert isinstance(scaler, scaling.Scaler)
    feature_indices = table.get_feature_indices(feature_schema.features)[pipeline.output_indices]
    selection_counts = importance.sums[name][
        IMPORTANCE_MEASURES.index("selected"), samples.get_column_slice(feature_schema.table)
    ]
    correlated = list_correlated_features(outputs, pipeline.schema_name, table.display_names)
    return pd.DataFrame(
        {
            "feature": table.features[feature_indices],
            "centre": scaler.centre.astype(np.float64),
            "spread": scaler.scale.astype(np.float64),
            "label": table.display_names[feature_indices],
            "assay": feature_schema.table,
            **_describe_preprocessing(pipeline.transformers),
            "selected": selection_counts[feature_indices] / np.float32(importance.fold_count),
            "stand_ins": [correlated.get(index, "") for index in feature_indices.tolist()],
        }
    )


def _describe_preprocessing(transformers: list[base.FittedTransformer]) -> dict[str, object]:
    """Return the columns that describe the `transformers` applied before centring, in order."""
    columns: dict[str, object] = {"zero_is_missing": False, "normalize": "none", "total": np.nan}
    columns |= {"fill": np.nan, "transform": "none", "pseudocount": np.nan}
    fill = None
    for transformer in transformers:
        if isinstance(transformer, imputation.ZeroMasker):
            columns["zero_is_missing"] = True
        elif isinstance(transformer, normalisation.SignatureInput) and transformer.total:
            columns |= {"normalize": "depth", "total": transformer.total}
        elif isinstance(transformer, normalisation.TotalSumScaler):
            columns |= {"normalize": "total", "total": transformer.total}
        elif isinstance(transformer, normalisation.TMMScaler | normalisation.PQNScaler):
            columns["normalize"] = transformer.serialized_name.lower()
        elif isinstance(transformer, imputation.FittedImputer):
            fill = transformer.fill_values.astype(np.float64)
        elif isinstance(transformer, base.ColumnSelector) and fill is not None:
            fill = fill[transformer.column_indices]
        elif isinstance(transformer, transforms.FittedLogTransformer):
            columns["pseudocount"] = float(np.float32(transformer.pseudocount))
        columns["transform"] = _TRANSFORM_NAMES.get(type(transformer), columns["transform"])
    return columns | {"fill": fill}


def _describe_decision_rule(model: Model, name: str, label: str) -> dict[str, float]:
    """Return the columns that convert a score to a predicted label or to survival probabilities."""
    decision_rule = model.get_decision_rule(name)
    if baseline := decision_rule.baseline_hazard:
        [survival] = baseline.predict_survival(np.zeros(1), model.outcome.horizons)
        probabilities = survival if baseline.competing_hazard is None else 1 - survival
        names = [f"baseline_{column}" for column in list_horizon_columns(model.outcome)]
        values = [*probabilities, *baseline.cutoffs]
        return dict(zip([*names, "low_up_to", "high_above"], values, strict=True))
    if not label:
        return {}
    return {"threshold": compute_class_thresholds(decision_rule.costs)[model.classes.index(label)]}


def list_correlated_features(outputs: StudyOutputs, key: str, names: Array) -> dict[int, str]:
    """Return each feature's correlated features in table or signature `key`, strongest first."""
    correlated, pairs = dict[int, list[str]](), outputs.record.correlated_features.get(key)
    if pairs is None:
        return {}
    for pair_index in np.argsort(-np.abs(pairs.correlation), kind="stable"):
        correlated.setdefault(int(pairs.retained_indices[pair_index]), []).append(
            names[pairs.dropped_indices[pair_index]]
        )
    return {
        index: "; ".join(feature_names[:_MAX_CORRELATED_FEATURES])
        for index, feature_names in correlated.items()
    }
