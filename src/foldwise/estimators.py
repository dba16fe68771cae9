"""scikit-learn estimators that wrap the complete tuning procedure."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from foldwise.config.load import validate_section
from foldwise.config.names import OMICS
from foldwise.config.schema import MethodConfig, SplitSection
from foldwise.config.settings import KINDS, Options
from foldwise.config.tasks import CLASSIFICATION, REGRESSION
from foldwise.core.arrays import Array
from foldwise.core.messages import UserError, suggest_name
from foldwise.data.outcomes.registry import OUTCOME_TYPES
from foldwise.data.samples import Assay, Design, Samples
from foldwise.inference.postprocessing import Predictions
from foldwise.inference.prediction import predict_aligned
from foldwise.tuning.fit import fit


class _BaseFoldwiseEstimator(BaseEstimator):
    """Base class whose parameters are the study file's keys; `None` selects the default.

    `fit` accepts `groups`; no group is split across inner folds. `cross_val_score` forwards them
    only through `params={"groups": groups}`.
    """

    _task: ClassVar[str]
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        kind: str = "continuous",
        models: Any = None,
        preprocess: Options | None = None,
        filters: Options | None = None,
        select: Options | None = None,
        metric: str | None = None,
        inner_folds: int | None = None,
        calibrate: bool | None = None,
        class_weights: Any = None,
        decision: Options | None = None,
        seed: int | None = None,
    ) -> None:
        self.kind = kind
        self.models = models
        self.preprocess = preprocess
        self.filters = filters
        self.select = select
        self.metric = metric
        self.inner_folds = inner_folds
        self.calibrate = calibrate
        self.class_weights = class_weights
        self.decision = decision
        self.seed = seed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _validate_input(self, *data: Any, **options: Any) -> Any:
        return validate_data(
            self, *data, dtype=np.float32, order="C", ensure_all_finite="allow-nan", **options
        )

    def _fit(self, x: Array, labels: Array, groups: Any, positive: str | None = None) -> Self:
        params, estimator_name = self.get_params(), type(self).__name__
        kind = params.pop("kind")
        if kind not in KINDS:
            raise UserError(
                f"{estimator_name}: unknown kind '{kind}'. {suggest_name(str(kind), KINDS)}"
            )
        split_config = validate_section(
            SplitSection, {"inner_folds": params.pop("inner_folds")}, estimator_name
        )
        method_config = validate_section(MethodConfig, params, estimator_name)
        check_consistent_length(x, groups)
        sample_ids = _generate_ids(len(x))
        groups = sample_ids if groups is None else np.asarray(groups).astype(str).astype(object)
        features = getattr(self, "feature_names_in_", _generate_ids(x.shape[1]))
        design = Design(
            sample_ids,
            OUTCOME_TYPES[self._task].from_labels(labels, positive),
            groups,
            np.full(len(x), "", object),
        )
        samples = Samples(design, {OMICS: Assay(x, features, kind)})
        settings = method_config.build_fit_settings(self._task, positive, split_config)
        self.model_, record = fit(samples, settings, (method_config.seed, 0, 0))
        for message in record.warnings:
            warnings.warn(message, stacklevel=3)
        self._feature_indices = samples.omics.get_feature_indices(
            self.model_.primary_schema.features
        )
        self.best_params_ = {
            name: base_learner.params for name, base_learner in self.model_.base_learners.items()
        }
        importances = self.model_.compute_feature_importances(self.model_.primary_model)
        self.feature_importances_ = np.bincount(self._feature_indices, importances, x.shape[1])
        return self

    def _predict(self, data: Any) -> Predictions:
        check_is_fitted(self)
        x = self._validate_input(data, reset=False).take(self._feature_indices, axis=1)
        model = self.model_
        return predict_aligned(model, model.build_samples({OMICS: x}), [model.primary_model])


def _generate_ids(count: int) -> Array:
    return np.array([f"{index:09}" for index in range(count)], dtype=object)


class FoldwiseClassifier(ClassifierMixin, _BaseFoldwiseEstimator):
    """Classifier tuned by inner cross-validation.

    The parameters are keys of the study file; `None` selects the default. With two classes,
    `classes_[1]` is positive. Fitting sets `best_params_` and `feature_importances_`.
    """

    _task = CLASSIFICATION

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit on `X` of shape (n_samples, n_features). No inner fold divides one of `groups`."""
        x, y = self._validate_input(X, y, ensure_min_samples=2)
        check_classification_targets(y)
        self.classes_, class_indices = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise UserError("FoldwiseClassifier: y has only one class; expected at least 2.")
        class_names = self.classes_.astype(str).astype(object)
        self._fit(
            x, class_names[class_indices], groups, class_names[1] if len(class_names) == 2 else None
        )
        self._class_order = np.array([self.model_.classes.index(name) for name in class_names])
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return probabilities of shape (n_samples, n_classes), in the order of `classes_`."""
        return np.exp(self._predict(X).scores[self.model_.primary_model][:, self._class_order])

    def predict(self, X: Any) -> Array:
        """Return labels by the `decision` rule, which for imbalanced classes is not the argmax."""
        predicted_labels = self._predict(X).predicted_labels[self.model_.primary_model]
        return self.classes_[np.argsort(self._class_order)[predicted_labels]]


class FoldwiseRegressor(RegressorMixin, _BaseFoldwiseEstimator):
    """Regressor tuned by inner cross-validation.

    The parameters are keys of the study file; `None` selects the default. Fitting sets
    `best_params_` and `feature_importances_`.
    """

    _task = REGRESSION

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit on `X` of shape (n_samples, n_features). No inner fold divides one of `groups`."""
        x, y = self._validate_input(X, y, y_numeric=True, ensure_min_samples=2)
        return self._fit(x, y.astype(np.float64), groups)

    def predict(self, X: Any) -> Array:
        """Return the primary model's predictions, of shape (n_samples,)."""
        return self._predict(X).scores[self.model_.primary_model][:, 0]
