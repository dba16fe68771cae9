"""Training statistics needed to adapt a model to a site, and the record of an adaptation."""

from dataclasses import dataclass, field, replace

from foldwise.core.arrays import Array
from foldwise.core.serializable import Serializable


@dataclass(frozen=True)
class ScoreRegression(
    Serializable, serialized_name="Response", serialized_fields={"residual_covariance": "noise"}
):
    """Linear regression of a model's out-of-fold scores on the encoded targets."""

    mean: Array
    slopes: Array
    """Shape (n_targets, n_score_columns)."""
    residual_covariance: Array
    """Covariance of the regression's residuals."""


@dataclass(frozen=True)
class TrainingStatistics(
    Serializable,
    serialized_name="Population",
    serialized_fields={
        "sample_count": "samples",
        "target_mean": "aims_mean",
        "target_covariance": "aims_covariance",
        "std": "spread",
        "score_regressions": "responses",
        "impute_method": "impute",
    },
):
    """Aggregate statistics of the training samples. Contains no individual sample's values."""

    sample_count: int
    target_mean: Array
    target_covariance: Array
    std: Array
    """Standard deviation of each output column of the pipeline."""
    effects: Array
    """Slopes of those columns on the encoded targets, of shape (n_targets, n_columns)."""
    score_regressions: dict[str, ScoreRegression]
    """By model, for models that use only this pipeline. The last represents the pipeline."""
    impute_method: str
    """The pipeline's imputation method, which is refitted on a site's values."""

    def select_columns(self, column_indices: Array) -> TrainingStatistics:
        return replace(self, std=self.std[column_indices], effects=self.effects[:, column_indices])


@dataclass(frozen=True)
class Adaptation(
    Serializable,
    serialized_name="Adaptation",
    serialized_fields={"labelled_sample_hashes": "taught_by"},
    private_fields=("source", "labelled_sample_hashes"),
):
    """Description of the reference set on which a model was adapted."""

    samples: int
    labelled: int
    mix: list[float]
    """Class proportions or mean outcome of the reference set."""
    mix_from: str
    """Source of those: `labels`, a user-supplied `prevalence`, or `values`."""
    shift: float
    """RMS feature shift in training standard deviations, net of noise and prior shift."""
    other_scale: bool
    renewed: list[str]
    """Which of `calibration`, `threshold` and the task's `sets` were refitted on site labels."""
    source: str = ""
    """File name of the reference set."""
    checksum: str = ""
    """SHA-256 of the reference set's values."""
    labelled_sample_hashes: list[str] = field(default_factory=list)
    """Hash of each labelled sample's id and values, used to exclude it from later evaluation."""
