"""Any scikit-learn-compatible estimator, specified by its import path."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import has_fit_parameter

from foldwise.config.settings import Options, Params
from foldwise.config.tasks import CLASSIFICATION, REGRESSION
from foldwise.core.arrays import Array
from foldwise.core.messages import UserError
from foldwise.data.outcomes.regression import RegressionOutcome
from foldwise.learners.base import (
    FittedLearner,
    Target,
    TrainingSize,
    compute_r_squared,
    expand_grid,
)
from foldwise.learners.estimator_serialization import get_library_version, import_skops
from foldwise.learners.fold_data import FoldData
from foldwise.learners.predictors import ExternalPredictor

_SCORE_METHODS = {CLASSIFICATION: ("predict_proba", "decision_function"), REGRESSION: ("predict",)}
"""Methods that return scores, in order of preference."""


def build_param_grid(options: Options, size: TrainingSize) -> list[Params]:
    import_skops()
    fixed = {"estimator": options["estimator"], **options["params"]}
    param_grid = [fixed | params for params in expand_grid(**options["grid"])]
    for params in param_grid:
        _build_estimator(params)
    return param_grid


def predict_grid(fold_data: FoldData, target: Target, param_grid: list[Params]) -> Array:
    scores = []
    for params in param_grid:
        predictor = _fit_predictor(fold_data, target, params)
        scores.append(predict_scores(predictor, fold_data.test, target, params))
    return np.array(scores)


def predict_scores(predictor: ExternalPredictor, x: Array, target: Target, params: Params) -> Array:
    """Return the scores of `x`; raise `UserError` if they are non-finite or misshapen."""
    import_path = params["estimator"]
    with _explain_errors(f"{import_path} failed in {predictor.method}"):
        scores = predictor.predict(x)
    if scores.shape[1] != target.score_targets.shape[1]:
        raise UserError(
            f"models: {predictor.method} of {import_path} returned the wrong number of columns; "
            "expected one per class, or one for a numeric outcome."
        )
    if not np.isfinite(scores).all():
        raise UserError(
            f"models: {predictor.method} of {import_path} returned NaN or infinite scores."
        )
    return scores


def fit(fold_data: FoldData, target: Target, params: Params) -> FittedLearner:
    """Fit the estimator. Without importances or coefficients, features rank by R² with scores."""
    predictor = _fit_predictor(fold_data, target, params)
    importances = getattr(predictor.estimator, "feature_importances_", None)
    if importances is None and hasattr(predictor.estimator, "coef_"):
        importances = np.abs(np.atleast_2d(predictor.estimator.coef_)).sum(axis=0) * fold_data.std
    if importances is None:
        columns = predict_scores(predictor, fold_data.train, target, params).T
        importances = sum(
            compute_r_squared(fold_data, Target(RegressionOutcome(scores))) for scores in columns
        )
    if np.shape(importances) != (fold_data.feature_count,):
        raise UserError(
            f"models: feature_importances_ of {params['estimator']} has shape "
            f"{np.shape(importances)}; expected one value per feature "
            f"({fold_data.feature_count})."
        )
    return FittedLearner(predictor, np.maximum(np.nan_to_num(importances), 0))


@contextmanager
def _explain_errors(description: str) -> Iterator[None]:
    """Convert any third-party exception to `UserError`. The job's log keeps the traceback."""
    try:
        yield
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise UserError(f"models: {description}: {cause} ({type(error).__name__}).") from error


def _is_classifier(estimator: Any) -> bool:
    """Return True for a classifier, including one without scikit-learn's tags."""
    if hasattr(estimator, "__sklearn_tags__"):
        with suppress(AttributeError):  # a mixin without BaseEstimator
            return bool(is_classifier(estimator))
    return hasattr(estimator, "predict_proba")


def _build_estimator(params: Params) -> Any:
    arguments = dict(params)
    import_path = arguments.pop("estimator")
    module, _, name = import_path.rpartition(".")
    with _explain_errors(f"cannot use the estimator {import_path}"):
        estimator_class = getattr(import_module(module), name)
        if not isinstance(estimator_class, type) or not all(
            hasattr(estimator_class, method) for method in ("fit", "get_params")
        ):
            raise TypeError("it is not a class with `fit` and `get_params`")
        return estimator_class(**arguments)


def _fit_predictor(fold_data: FoldData, target: Target, params: Params) -> ExternalPredictor:
    estimator, import_path = _build_estimator(params), params["estimator"]
    if target.task == REGRESSION and _is_classifier(estimator):
        raise UserError(
            f"models: {import_path} is a classifier, but the outcome is numeric. Choose a "
            "regressor."
        )
    with _explain_errors(f"cannot use the estimator {import_path}"):
        if estimator.get_params().get("random_state", 0) is None:
            estimator.set_params(random_state=target.seed)
    fit_params = {"sample_weight": target.sample_weights} if target.is_weighted else {}
    if fit_params and not has_fit_parameter(estimator, "sample_weight"):
        raise UserError(
            f"class_weights: `fit` of {import_path} has no `sample_weight` parameter. Remove "
            "`class_weights` or this model."
        )
    with _explain_errors(f"{import_path} could not be fitted"):
        estimator.fit(fold_data.train.copy(), target.values, **fit_params)
    methods = _SCORE_METHODS[target.task]
    method = next((name for name in methods if hasattr(estimator, name)), None)
    if method is None:
        kind = "classifier" if target.task == CLASSIFICATION else "regressor"
        raise UserError(
            f"models: {import_path} has no {' and no '.join(methods)}, so it returns no scores. "
            f"This outcome needs a {kind}."
        )
    library = import_path.partition(".")[0]
    predictor = ExternalPredictor(library, get_library_version(library), method)
    predictor.estimator = estimator
    return predictor
