"""The pydantic models of the study file, which define its defaults, validation and schema."""

import re
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from foldwise.config.data import AssaySection, CohortSection, DataSection, OutcomeSection
from foldwise.config.decision import DecisionSettings
from foldwise.config.families import FAMILIES
from foldwise.config.fields import (
    BooleanOr,
    Count,
    InputPath,
    OpenFraction,
    ScalarOrList,
    Section,
    Text,
    accept_json_types,
)
from foldwise.config.models import parse_models
from foldwise.config.names import OMICS, format_signature_name, validate_assay_names
from foldwise.config.preprocessing import (
    CountList,
    FiltersSection,
    PositiveFloat,
    PreprocessSection,
    collect_explicit_keys,
)
from foldwise.config.settings import (
    DEFAULT_TOP_FEATURES,
    FitSettings,
    InnerSplit,
    Options,
    SelectionSettings,
)
from foldwise.config.tasks import CLASSIFICATION, TASKS

MAX_FOLD_JOBS = 100_000
MAX_ALTERNATIVES, MAX_SIGNATURE_SIZE = 36, 200
TUNING_METRICS = tuple(
    dict.fromkeys(name for task in TASKS.values() for name in task.tuning_metrics)
)
TuningMetric: Any = Literal[TUNING_METRICS]
_SCHEME_KEYS = {
    "folds": ("kfold",),
    "repeats": ("kfold", "holdout"),
    "fractions": ("holdout",),
    "by": ("leave_group_out",),
    "pairwise": ("leave_group_out",),
    "file": ("given",),
}


class SplitSection(Section):
    scheme: Literal["kfold", "holdout", "loo", "leave_group_out", "given"] = "kfold"
    """How samples are held out."""
    folds: Annotated[int, Field(ge=2)] = 5
    """kfold: the number of outer folds."""
    repeats: Count | None = None
    """The number of repeats of the split: 5 for kfold, 1 for holdout."""
    group: Text | None = None
    """A column whose groups are never divided by outer or inner splits, or `none`."""
    matched: Text | None = None
    """A column of matched sets, which are never divided, and within which two classes compare."""
    stratify: BooleanOr[Literal[True, False] | ScalarOrList[Text]] = True
    """Columns to balance across folds: the outcome by default, or `false`."""
    inner_folds: Annotated[int, Field(ge=2)] | None = None
    """Folds of the tuning loop: 5, or fewer where groups or a class are fewer."""
    fractions: Annotated[list[OpenFraction], Field(min_length=2, max_length=3)] = [0.75, 0.25]  # noqa: RUF012
    """holdout: the fractions of train and test, or of train, validation and test."""
    by: Text | None = None
    """leave_group_out: the column whose values are held out in turn; `group` by default."""
    pairwise: bool = False
    """leave_group_out: also train on each unit alone, and test on each other."""
    file: InputPath | None = None
    """given: a table of sample ids, then a column of fold numbers per repeat."""

    @model_validator(mode="after")
    def _validate_scheme_keys(self) -> Self:
        for key, schemes in _SCHEME_KEYS.items():
            is_single_repeat = key == "repeats" and self.repeats == 1
            if key in self.model_fields_set and self.scheme not in schemes and not is_single_repeat:
                raise ValueError(
                    f"`{key}` belongs to scheme {' or '.join(schemes)}, but the scheme is "
                    f"{self.scheme}. Set `scheme`, or remove `{key}`"
                )
        if abs(sum(self.fractions) - 1) > 0.011:
            raise ValueError(f"`fractions` must sum to 1, not {sum(self.fractions):g}")
        if len(self.fractions) == 3 and self.inner_folds:
            raise ValueError("a validation set replaces the inner folds; remove `inner_folds`")
        if self.scheme == "given" and not self.file:
            raise ValueError("scheme given needs `file`, the table of folds")
        if self.scheme == "leave_group_out" and not (self.by or self.group_column):
            raise ValueError("scheme leave_group_out needs `by` or `group`, the column to hold out")
        if self.folds * self.repeat_count > MAX_FOLD_JOBS:
            raise ValueError(
                f"`folds` times `repeats` is {self.folds * self.repeat_count:,}, which exceeds the "
                f"limit of {MAX_FOLD_JOBS:,}"
            )
        return self

    @property
    def group_column(self) -> str | None:
        """The column of `group`, or else of `matched`, which implies it."""
        return self.matched if self.group is None or self.group.lower() == "none" else self.group

    @property
    def repeat_count(self) -> int:
        return self.repeats or (5 if self.scheme == "kfold" else 1)

    @property
    def inner_split(self) -> InnerSplit:
        validation_fraction = None
        if len(self.fractions) == 3:
            train, validation, _ = self.fractions
            validation_fraction = validation / (train + validation)
        return InnerSplit(self.inner_folds, validation_fraction, self.stratify is not False)


class SelectSection(Section):
    method: Literal["univariate", "rfe"] = "univariate"
    """Rank features by their F statistic, or by SVM recursive feature elimination."""
    k: CountList = [10, 30, 100]  # noqa: RUF012
    """How many features to keep; tuned over this list."""


class DecisionSection(Section):
    rule: Literal["auto", "most_probable", "balanced"] | None = None
    """Predict the most probable class, or the one with the highest probability over prior."""
    threshold: OpenFraction | None = None
    """Predict the positive class above this probability."""
    specificity: OpenFraction | None = None
    """Tune the threshold to reach this specificity."""
    sensitivity: OpenFraction | None = None
    """Tune the threshold to reach this sensitivity."""
    costs: dict[Text, dict[Text, Annotated[float, Field(ge=0)]]] | None = None
    """By true class, the cost of each wrong label (default 1). Expected cost is minimised."""

    @model_validator(mode="after")
    def _validate_single_key(self) -> Self:
        if len(self.model_fields_set) > 1:
            raise ValueError(f"set only one of {', '.join(sorted(self.model_fields_set))}")
        return self


class ReportSection(Section):
    title: Text | None = None
    """The report's title."""
    top_features: Annotated[int, Field(ge=1, le=100)] = DEFAULT_TOP_FEATURES
    """How many features the figures show."""


class MethodConfig(Section):
    """The keys that configure model fitting. The scikit-learn estimators accept the same keys."""

    preprocess: PreprocessSection = PreprocessSection()
    """Normalisation and transforms; the defaults follow `kind`."""
    filters: FiltersSection = FiltersSection()
    """Feature filters; the defaults follow `kind`."""
    select: SelectSection | None = None
    """Supervised feature selection, inside every split."""
    models: (
        Annotated[Options, BeforeValidator(parse_models), accept_json_types("array", "string")]
        | None
    ) = None
    """Model names, or names with their grids."""
    metric: TuningMetric | None = None
    """What tuning optimises; by default the log loss, the RMSE or the partial likelihood."""
    calibrate: bool = True
    """Calibrate probabilities on the inner predictions."""
    class_weights: Literal["balanced"] | dict[Text, PositiveFloat] | None = None
    """Class weights for fitting and for predicted labels: `balanced`, or one number per class."""
    decision: DecisionSection = DecisionSection()
    """How probabilities become predicted labels."""
    confidence: OpenFraction = 0.9
    """The level of conformal prediction sets and intervals."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 1
    """The seed from which all randomness derives."""

    def build_fit_settings(
        self, task: str, positive: str | None, split: SplitSection
    ) -> FitSettings:
        """Return the settings for `task`. Raise `ValueError` for an unsupported model or key."""
        task_info = TASKS[task]
        models = self.models or parse_models(task_info.default_models)
        metric = self.metric or task_info.tuning_metrics[0]
        for name, model in models.items():
            if task not in FAMILIES[model["family"]].tasks:
                supported = [key for key, family in FAMILIES.items() if task in family.tasks]
                raise ValueError(
                    f"model '{name}' does not support {task}. Supported families: "
                    f"{', '.join(supported)}"
                )
        if metric not in task_info.tuning_metrics:
            raise ValueError(
                f"metric {metric} does not measure {task}; expected one of "
                f"{', '.join(task_info.tuning_metrics)}. See `outcome.task`"
            )
        task_specific = {
            "class_weights": self.class_weights,
            "decision": self.decision.model_fields_set,
        }
        for key, value in task_specific.items():
            if value and key not in task_info.task_specific_keys:
                raise ValueError(f"{task} has no `{key}`; remove it")
        return FitSettings(
            task=task,
            positive=positive,
            models=models,
            metric=metric,
            inner=split.inner_split,
            calibrate=self.calibrate,
            confidence=self.confidence,
            class_weights=self.class_weights,
            decision=DecisionSettings(**self.decision.model_dump()),
            select=SelectionSettings(**self.select.model_dump()) if self.select else None,
            preprocess=collect_explicit_keys(self.preprocess, self.filters),
        )


class StudyConfig(MethodConfig):
    data: Annotated[ScalarOrList[DataSection], Field(min_length=1)]
    """The table, or the assays, and the sheet; or a list of such cohorts to pool."""
    outcome: OutcomeSection
    """What to predict."""
    split: SplitSection = SplitSection()
    """How to hold samples out."""
    covariates: ScalarOrList[Text] = Field(default_factory=list)
    """Sheet columns to predict from, alone and together with the omics."""
    confounders: ScalarOrList[Text] = Field(default_factory=list)
    """Sheet columns that might explain the result."""
    batch: Text | None = None
    """The sheet's column of batches or sites, which are aligned inside every fold."""
    panel: Annotated[
        ScalarOrList[Annotated[int, Field(ge=1, le=MAX_SIGNATURE_SIZE)]], Field(max_length=20)
    ] = []  # noqa: RUF012
    """Sizes of short signatures, each chosen inside every fold."""
    prevalence: OpenFraction | None = None
    """The prevalence in the target population, for predictive values."""
    allow_duplicates: bool = False
    """Continue even if samples in different groups have identical profiles."""
    permutations: Annotated[int, Field(ge=0, le=100_000)] = 0
    """How many label permutations test the whole procedure."""
    learning_curve: BooleanOr[
        Literal[True, False] | ScalarOrList[Annotated[float, Field(gt=0, le=1)]]
    ] = False
    """Fractions of each training set to refit on, or `true` for 0.25, 0.5, 0.75 and 1."""
    cohorts: dict[Text, CohortSection] = Field(default_factory=dict)
    """External cohorts for the final model to score. Omitted keys are inherited from `data`."""
    acknowledge: dict[Text, Text] = Field(default_factory=dict)
    """The authors' answers to findings, by code; or by column, why it is not a confounder."""
    report: ReportSection = ReportSection()
    """Settings of the report."""

    @field_validator("cohorts")
    @classmethod
    def _validate_cohort_names(cls, cohorts: dict[str, CohortSection]) -> dict[str, CohortSection]:
        for name in cohorts:
            if not re.fullmatch(r"\w([\w .-]*\w)?", name) or name.lower() == "cv":
                raise ValueError(
                    f"'{name}' cannot name a cohort, whose name is also a directory name. Use "
                    "letters, digits, spaces, '_' and '-', and not 'cv'"
                )
        return cohorts

    @model_validator(mode="after")
    def _validate_outcome_usage(self) -> Self:
        for column in self.outcome.columns:
            for key in ("covariates", "confounders"):
                if column.casefold() in map(str.casefold, getattr(self, key)):
                    raise ValueError(f"`{key}` lists the outcome, '{column}'; remove it")
            if self.batch and self.batch.casefold() == column.casefold():
                raise ValueError(f"`batch` names the outcome, '{column}'; name the batches' column")
        if self.prevalence and (self.task != CLASSIFICATION or not self.outcome.positive):
            raise ValueError("`prevalence` needs two classes, and `outcome.positive`")
        return self

    @model_validator(mode="after")
    def _validate_assays_and_models(self) -> Self:
        settings, assays = self.to_fit_settings(), self.assays
        if assays and not all(data.assays for data in self.data):
            raise ValueError("data: either every cohort to pool has `assays`, or none has")
        validate_assay_names(list(assays), list(settings.models))
        for size in settings.panel:
            if format_signature_name(size) in settings.models:
                raise ValueError(
                    f"models: '{format_signature_name(size)}' names a signature; rename it"
                )
        ranks = {name: assay.ranks for name, assay in assays.items()} or {OMICS: []}
        for name, assay_ranks in ranks.items():
            rank_count = max(len(assay_ranks or self.data[0].ranks), 1)
            combination_count = rank_count * settings.count_alternatives(name)
            if combination_count > MAX_ALTERNATIVES:
                raise ValueError(
                    f"the lists under `rank`, `preprocess` and `filters` make {combination_count} "
                    f"combinations, which exceeds the limit of {MAX_ALTERNATIVES}. Shorten them"
                )
        return self

    @property
    def assays(self) -> dict[str, AssaySection]:
        """Each assay's section, from the first pooled cohort that has it."""
        assays: dict[str, AssaySection] = {}
        for data in self.data:
            assays |= {name: assay for name, assay in data.assays.items() if name not in assays}
        return assays

    @property
    def task(self) -> str:
        return self.outcome.task_name

    @property
    def curve_fractions(self) -> list[float]:
        if isinstance(self.learning_curve, bool):
            return [0.25, 0.5, 0.75, 1.0] if self.learning_curve else []
        return sorted(set(self.learning_curve))

    def to_fit_settings(self) -> FitSettings:
        settings = self.build_fit_settings(self.task, self.outcome.positive, self.split)
        explicit_keys = {
            name: collect_explicit_keys(assay.preprocess, assay.filters)
            for name, assay in self.assays.items()
        }
        assays = {name: keys for name, keys in explicit_keys.items() if keys}
        return replace(settings, batch=self.batch, assays=assays, panel=sorted(set(self.panel)))
