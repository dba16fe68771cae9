"""The settings of a fit, and the preprocessing defaults for each kind of data."""

from dataclasses import asdict, dataclass, field, replace
from itertools import product
from math import prod
from typing import Any, Self

from foldwise.config.decision import ClassWeights, DecisionSettings
from foldwise.config.names import OMICS
from foldwise.core.serializable import Serializable

type Options = dict[str, Any]
"""Keys and values from the study file, such as those under one model."""
type Params = dict[str, Any]
"""One point of a parameter grid: a value for each hyperparameter."""

DEFAULT_INNER_FOLD_COUNT = 5
DEFAULT_MAX_MISSINGNESS = 0.3
MAX_POLYNOMIAL_TERMS = 50_000
DEFAULT_TOP_FEATURES = 20


@dataclass(frozen=True)
class PreprocessingSettings:
    """Every key of `preprocess` and `filters`; `config.preprocessing` describes them.

    A key is `False` if disabled, and `None` if it is determined from each training set.
    """

    normalize: str | bool = False
    transform: str = "none"
    pseudocount: float | None = None
    impute: str = "median"
    scale: bool = True
    missingness: float | bool = DEFAULT_MAX_MISSINGNESS
    near_zero_variance: bool = True
    low_expression: float | bool = False
    abundance: float | bool | None = False
    prevalence: float | bool = False
    top_variance: int | bool = 20_000
    correlation: float | bool | None = None
    pca: list[int] | None = None
    polynomial: int | None = None

    def to_dict(self) -> Options:
        """Return the form in summary.json, which omits `pca` and `polynomial` if unset."""
        keys = asdict(self)
        for key in ("pca", "polynomial"):
            if keys[key] is None:
                del keys[key]
        return keys


# caret's near-zero-variance rule drops a feature detected in a tenth of the samples, even if all of
# them are cases. Counts and abundances use less aggressive filters instead.
DEFAULTS_BY_KIND = {
    "counts": PreprocessingSettings(
        normalize="tmm", transform="log", near_zero_variance=False, low_expression=10
    ),
    "abundance": PreprocessingSettings(
        normalize="total",
        transform="log",
        near_zero_variance=False,
        abundance=None,
        prevalence=0.02,
    ),
    # A missing intensity was below the detection limit, so it is as informative as a taxon's zero.
    "intensity": PreprocessingSettings(
        transform="log", impute="low", missingness=False, prevalence=0.02
    ),
    "continuous": PreprocessingSettings(),
}
KINDS = tuple(DEFAULTS_BY_KIND)


@dataclass(frozen=True)
class InnerSplit(Serializable, serialized_name="InnerSplit"):
    """The configuration of the inner resampling."""

    folds: int | None
    """None for the default, which is reduced if a class is rare."""
    validation: float | None
    """The fraction of the training set in a single validation set, which replaces the folds."""
    stratify: bool


@dataclass(frozen=True)
class SelectionSettings:
    method: str
    k: list[int]


@dataclass(frozen=True)
class FitSettings:
    """Every input of a fit besides its samples. `StudyConfig.to_fit_settings` builds it."""

    task: str
    positive: str | None
    models: dict[str, Options]
    """By name: the `family`, and the options that the study sets."""
    metric: str
    inner: InnerSplit
    calibrate: bool
    confidence: float
    class_weights: ClassWeights
    decision: DecisionSettings
    select: SelectionSettings | None
    preprocess: Options
    """The keys under `preprocess` and `filters` that the study sets. A list gives alternatives."""
    batch: str | None = None
    assays: dict[str, Options] = field(default_factory=dict)
    """By assay, the keys that override `preprocess`."""
    panel: list[int] = field(default_factory=list)

    def build_alternatives(self, kind: str, assay: str = OMICS) -> dict[str, PreprocessingSettings]:
        """Return every combination of the listed values, by a name such as `transform=clr`."""
        keys = self._get_assay_keys(assay)
        listed_keys = self._get_listed_keys(assay)
        alternatives = {}
        for values in product(*listed_keys.values()):
            chosen = dict(zip(listed_keys, values, strict=True))
            parts = (f"{key}={_format_value(value)}" for key, value in chosen.items())
            alternatives[",".join(parts)] = _apply_defaults(kind, keys | chosen)
        return alternatives

    def count_alternatives(self, assay: str) -> int:
        return prod(map(len, self._get_listed_keys(assay).values()))

    def _get_assay_keys(self, assay: str) -> Options:
        return self.preprocess | self.assays.get(assay, {})

    def _get_listed_keys(self, assay: str) -> Options:
        """Return the keys with a list of values, except `pca`, which is tuned with each model."""
        keys = sorted(self._get_assay_keys(assay).items())
        return {key: value for key, value in keys if isinstance(value, list) and key != "pca"}

    def get_first_alternative(self, kind: str, assay: str = OMICS) -> PreprocessingSettings:
        return next(iter(self.build_alternatives(kind, assay).values()))

    def get_signature_preprocessing(self, kind: str, assay: str) -> PreprocessingSettings:
        """Return the first alternative, by default for markers that most of a class has."""
        preprocessing = self.get_first_alternative(kind, assay)
        if "missingness" in self._get_assay_keys(assay):
            return preprocessing
        return replace(preprocessing, missingness=DEFAULT_MAX_MISSINGNESS)

    def to_dict(self) -> Options:
        """Return the JSON form used in job parameters, the model file and summary.json."""
        decision = {key: value for key, value in asdict(self.decision).items() if value is not None}
        return asdict(self) | {"decision": decision}

    @classmethod
    def from_dict(cls, document: Options) -> Self:
        nested: Options = {
            "inner": InnerSplit(**document["inner"]),
            "decision": DecisionSettings(**document["decision"]),
            "select": SelectionSettings(**document["select"]) if document["select"] else None,
        }
        return cls(**document | nested)


def _apply_defaults(kind: str, keys: Options) -> PreprocessingSettings:
    """Return `keys` over the defaults of `kind`."""
    defaults = DEFAULTS_BY_KIND[kind]
    if keys.get("impute") in ("median", "mean"):  # these erase what a missing value says
        defaults = replace(defaults, missingness=DEFAULT_MAX_MISSINGNESS)
    return replace(defaults, **keys)


def _format_value(value: object) -> str:
    return str(value).lower().removesuffix(".0")
