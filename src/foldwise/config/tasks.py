"""The registries of tasks and metrics. Study file validation imports them without numpy."""

from dataclasses import dataclass

CLASSIFICATION, REGRESSION = "classification", "regression"
ORDERED, SURVIVAL = "ordered", "survival"


@dataclass(frozen=True)
class Task:
    """The defaults and metrics of one kind of outcome."""

    name: str
    default_models: tuple[str, ...]
    tuning_metrics: tuple[str, ...]
    """Valid values of the study's `metric`. The first is the default."""
    summary_metrics: tuple[str, ...]
    """The metrics that every study of this task reports. The first is the main metric."""
    refit_metric: str
    """The metric of permutation tests, learning curves and the transfer matrix."""
    task_specific_keys: tuple[str, ...] = ()
    """The study keys that this task accepts and some others reject."""
    min_train_count: int = 2
    """The minimum number of samples or groups of each required category in a training set."""
    shortage_advice: str = "merge or exclude that class with `outcome.classes`"
    """Advice, other than adding samples, for when a category is too small."""
    uncertainty_name: str = "conformal sets"
    """The name of the decision rule's uncertainty output, for messages."""

    @property
    def main_metric(self) -> str:
        return self.summary_metrics[0]

    @property
    def chance_level(self) -> float:
        """The value of the main metric for an uninformative model."""
        return METRICS[self.main_metric].chance_level


_CLASSIFICATION_METRICS = ("log_loss", "roc_auc", "brier", "accuracy", "balanced_accuracy")

TASKS = {
    CLASSIFICATION: Task(
        CLASSIFICATION,
        default_models=("knn", "lda", "svm", "lasso", "rank_kernel"),
        tuning_metrics=_CLASSIFICATION_METRICS,
        summary_metrics=("roc_auc", "balanced_accuracy", "accuracy"),
        refit_metric="roc_auc",
        task_specific_keys=("class_weights", "decision"),
    ),
    REGRESSION: Task(
        REGRESSION,
        default_models=("knn", "ridge", "svm", "lasso", "rank_kernel"),
        tuning_metrics=("rmse", "mae", "r2"),
        summary_metrics=("r2", "rmse", "mae"),
        refit_metric="rmse",
        shortage_advice="use fewer folds",
    ),
    ORDERED: Task(
        ORDERED,
        default_models=("knn", "lda", "svm", "lasso", "rank_kernel"),
        tuning_metrics=_CLASSIFICATION_METRICS,
        summary_metrics=("c_index", "weighted_kappa", "step_error", "roc_auc"),
        refit_metric="c_index",
        task_specific_keys=("class_weights", "decision"),
    ),
    SURVIVAL: Task(
        SURVIVAL,
        default_models=("ridge", "lasso", "rank_kernel"),
        tuning_metrics=("partial_likelihood", "c_index"),
        summary_metrics=("c_index",),
        refit_metric="c_index",
        min_train_count=5,
        shortage_advice="choose an outcome with more events",
        uncertainty_name="baseline hazard",
    ),
}


@dataclass(frozen=True)
class MetricInfo:
    """The display name and properties of a metric."""

    title: str
    higher_is_better: bool = True
    chance_level: float = float("nan")
    """The value for an uninformative model, if it is the same in every study."""
    negligible_margin: float = 0.0
    """For a main metric, the distance from `chance_level` that is of no practical use."""
    is_compared: bool = False
    """Whether comparisons.tsv includes the metric."""
    is_ranking: bool = False
    """Whether the metric compares pairs of samples, so that a fold needs several categories."""
    is_proper: bool = False
    """Whether the metric is a proper scoring rule."""
    ideal_value: float | None = None
    """The best value, if neither higher nor lower is better."""
    in_outcome_units: bool = False
    keeps_case: bool = False
    """Whether `title` begins with a proper name or a symbol."""


METRICS = {
    "roc_auc": MetricInfo(
        "AUC", chance_level=0.5, negligible_margin=0.05, is_compared=True, is_ranking=True
    ),
    "average_precision": MetricInfo("Average precision", is_ranking=True),
    "accuracy": MetricInfo("Accuracy", is_compared=True),
    "misclassification_rate": MetricInfo("Misclassification rate", higher_is_better=False),
    "balanced_accuracy": MetricInfo("Balanced accuracy", is_compared=True),
    "sensitivity": MetricInfo("Sensitivity"),
    "specificity": MetricInfo("Specificity"),
    "precision": MetricInfo("Precision"),
    "npv": MetricInfo("NPV"),
    "positive_lr": MetricInfo("Positive likelihood ratio", chance_level=1.0),
    "negative_lr": MetricInfo(
        "Negative likelihood ratio", higher_is_better=False, chance_level=1.0
    ),
    "ppv_at_prevalence": MetricInfo("PPV at the stated prevalence", keeps_case=True),
    "npv_at_prevalence": MetricInfo("NPV at the stated prevalence", keeps_case=True),
    "calibration_slope": MetricInfo("Calibration slope", ideal_value=1.0),
    "calibration_intercept": MetricInfo("Calibration intercept", ideal_value=0.0),
    "f1": MetricInfo("F1"),
    "mcc": MetricInfo("MCC", chance_level=0.0),
    "log_loss": MetricInfo("Log loss", higher_is_better=False, is_compared=True, is_proper=True),
    "brier": MetricInfo("Brier score", higher_is_better=False, is_proper=True, keeps_case=True),
    "r2": MetricInfo("R²", chance_level=0.0, negligible_margin=0.01, is_compared=True),
    "rmse": MetricInfo("RMSE", higher_is_better=False, is_compared=True, in_outcome_units=True),
    "mae": MetricInfo("MAE", higher_is_better=False, is_compared=True, in_outcome_units=True),
    "c_index": MetricInfo(
        "C-index",
        chance_level=0.5,
        negligible_margin=0.05,
        is_compared=True,
        is_ranking=True,
        keeps_case=True,
    ),
    "cause_specific_c_index": MetricInfo(
        "Cause-specific C-index", chance_level=0.5, is_ranking=True
    ),
    "uno_c_index": MetricInfo("Uno's C-index", chance_level=0.5, is_ranking=True, keeps_case=True),
    "partial_likelihood": MetricInfo(
        "Partial-likelihood loss", higher_is_better=False, is_proper=True
    ),
    "weighted_kappa": MetricInfo("Weighted kappa", chance_level=0.0, is_compared=True),
    "step_error": MetricInfo("Mean absolute rank error", higher_is_better=False, is_compared=True),
    "conformal_coverage": MetricInfo("Conformal coverage"),
    "share_called": MetricInfo("Fraction of unambiguous predictions"),
    "accuracy_when_called": MetricInfo("Accuracy of unambiguous predictions"),
}


def get_metric_info(name: str) -> MetricInfo:
    """Return the metric called `name`, which may have a suffix, as in `sensitivity:cancer`."""
    return METRICS[name.partition(":")[0]]


def format_metric_name(name: str) -> str:
    """Return the title of metric `name`, in lower case unless it is an acronym or a proper name."""
    metric = get_metric_info(name)
    if metric.title.isupper() or metric.keeps_case:
        return metric.title
    return metric.title.lower()


def format_horizon_metric(metric: str, horizon: float) -> str:
    """Return the name of `metric` at a survival `horizon`, such as `brier:60`."""
    return f"{metric}:{horizon:g}"
