"""The registry of learner families: the module that implements each, and its hyperparameters."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from foldwise.config.tasks import CLASSIFICATION, ORDERED, REGRESSION, SURVIVAL

CLASSIFICATION_TASKS = (CLASSIFICATION, ORDERED)
NON_SURVIVAL_TASKS = (*CLASSIFICATION_TASKS, REGRESSION)
ALL_TASKS = (*NON_SURVIVAL_TASKS, SURVIVAL)
PROPORTIONS_PIPELINE = "proportions"
"""The name of the pipeline that keeps the omics as untransformed proportions."""


@dataclass(frozen=True)
class Hyperparameter:
    """One key under a model in the study file: a list to tune over, unless `is_scalar`."""

    type: type
    min_value: float = 0
    max_value: float = 10**12
    choices: tuple[str, ...] = ()
    is_scalar: bool = False
    pipelines: dict[str, str] = field(default_factory=dict)
    """The pipeline name for each value that cannot use the main preprocessing pipeline."""


@dataclass(frozen=True)
class LearnerFamily:
    """A learner's module, display name, supported tasks and hyperparameters."""

    module: str
    title: str
    tasks: tuple[str, ...]
    hyperparameters: dict[str, Hyperparameter] = field(default_factory=dict)
    complexity_param: str = ""
    """The hyperparameter on the x axis of the report's validation curve."""
    score_type: str = "margin"
    """The form of the raw class scores.

    `votes` sum to 1, `log_odds` are usable without calibration, and a `margin` only ranks samples
    until it is calibrated.
    """
    prior_weight: float = 1.0
    """The family's prior weight in the ensemble, before inner losses are taken into account."""
    is_linear: bool = False
    """Whether every candidate's predictor is a `LinearPredictor`."""


COUNT_PARAM = Hyperparameter(int, min_value=1)
POSITIVE_PARAM = Hyperparameter(float, min_value=1e-12)
FRACTION_PARAM = Hyperparameter(float, max_value=1)
PATH_PARAMS = {
    "path_length": Hyperparameter(int, min_value=2, max_value=1000, is_scalar=True),
    "lambda": POSITIVE_PARAM,
    "rule": Hyperparameter(str, choices=("best", "one_se"), is_scalar=True),
}
DISTANCES = ("euclidean", "manhattan", "maximum", "weighted", "mahalanobis", "braycurtis")

FAMILIES = {
    "knn": LearnerFamily(
        "foldwise.learners.knn",
        "k-nearest neighbours",
        NON_SURVIVAL_TASKS,
        {
            "k": COUNT_PARAM,
            "distance": Hyperparameter(
                str, choices=DISTANCES, pipelines={"braycurtis": PROPORTIONS_PIPELINE}
            ),
            "votes": Hyperparameter(str, choices=("uniform", "distance")),
        },
        "k",
        score_type="votes",
    ),
    "lda": LearnerFamily(
        "foldwise.learners.lda",
        "linear discriminant analysis",
        CLASSIFICATION_TASKS,
        {"shrinkage": FRACTION_PARAM},
        "shrinkage",
        is_linear=True,
    ),
    "svm": LearnerFamily(
        "foldwise.learners.svm",
        "support vector machine",
        NON_SURVIVAL_TASKS,
        {
            "kernel": Hyperparameter(str, choices=("linear", "rbf", "polynomial")),
            "C": POSITIVE_PARAM,
            "gamma": POSITIVE_PARAM,
            "degree": Hyperparameter(int, min_value=1, max_value=10),
            "epsilon": Hyperparameter(float),
        },
        "C",
    ),
    "lasso": LearnerFamily(
        "foldwise.learners.lasso",
        "lasso",
        ALL_TASKS,
        PATH_PARAMS,
        "fraction",
        score_type="log_odds",
        is_linear=True,
    ),
    "elastic_net": LearnerFamily(
        "foldwise.learners.elastic_net",
        "elastic net",
        ALL_TASKS,
        {**PATH_PARAMS, "l1_ratio": Hyperparameter(float, min_value=0.01, max_value=1)},
        "fraction",
        score_type="log_odds",
        is_linear=True,
    ),
    "ridge": LearnerFamily(
        "foldwise.learners.ridge",
        "ridge",
        ALL_TASKS,
        {"penalty": POSITIVE_PARAM},
        "penalty",
        score_type="log_odds",
        is_linear=True,
    ),
    "rank_kernel": LearnerFamily(
        "foldwise.learners.rank_kernel",
        "rank kernel",
        ALL_TASKS,
        {"focus": Hyperparameter(float, max_value=8), "penalty": POSITIVE_PARAM},
        "penalty",
        prior_weight=3.0,
    ),
    "least_squares": LearnerFamily(
        "foldwise.learners.least_squares",
        "least-squares classifier",
        CLASSIFICATION_TASKS,
        {"penalty": Hyperparameter(float)},
        "penalty",
        score_type="votes",
        is_linear=True,
    ),
    "qda": LearnerFamily(
        "foldwise.learners.qda",
        "quadratic discriminant analysis",
        CLASSIFICATION_TASKS,
        {"shrinkage": FRACTION_PARAM},
        "shrinkage",
    ),
    "shrunken_centroids": LearnerFamily(
        "foldwise.learners.shrunken_centroids",
        "nearest shrunken centroids",
        CLASSIFICATION_TASKS,
        {"threshold": Hyperparameter(float)},
        "threshold",
        is_linear=True,
    ),
    "random_forest": LearnerFamily(
        "foldwise.learners.random_forest",
        "random forest",
        NON_SURVIVAL_TASKS,
        {
            "trees": COUNT_PARAM,
            "max_features": Hyperparameter(float, min_value=1e-9, max_value=1),
            "min_leaf": COUNT_PARAM,
        },
        "min_leaf",
        score_type="votes",
    ),
    "boosting": LearnerFamily(
        "foldwise.learners.boosting",
        "gradient boosting",
        NON_SURVIVAL_TASKS,
        {
            "trees": COUNT_PARAM,
            "depth": COUNT_PARAM,
            "learning_rate": Hyperparameter(float, min_value=1e-6, max_value=1),
        },
        "trees",
        score_type="log_odds",
    ),
    "mlp": LearnerFamily(
        "foldwise.learners.mlp",
        "multilayer perceptron",
        CLASSIFICATION_TASKS,
        {"units": COUNT_PARAM, "penalty": Hyperparameter(float)},
        "penalty",
    ),
    "estimator": LearnerFamily(
        "foldwise.learners.estimator", "scikit-learn estimator", NON_SURVIVAL_TASKS
    ),
}


def is_linear_learner(options: Mapping[str, Any]) -> bool:
    """Return True if the learner with the study's `options` is linear, whatever tuning selects."""
    return FAMILIES[options["family"]].is_linear or options.get("kernel") == ["linear"]
