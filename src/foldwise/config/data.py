"""The input sections of the study file: `data`, `outcome` and `cohorts`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from foldwise.config.fields import (
    Alternatives,
    FalseOr,
    InputPath,
    ScalarOrList,
    Section,
    Text,
    accept_json_types,
    to_list,
)
from foldwise.config.preprocessing import FiltersSection, PreprocessSection
from foldwise.config.tasks import CLASSIFICATION, ORDERED, SURVIVAL
from foldwise.core.messages import UserError


class FeaturesSection(Section):
    keep: Annotated[ScalarOrList[Text], Field(min_length=1)] | None = None
    """Use only these features."""
    drop: ScalarOrList[Text] = Field(default_factory=list)
    """Exclude these features."""
    include: ScalarOrList[Text] = Field(default_factory=list)
    """Features that would otherwise be detected as metadata or as sample sheet columns."""

    @property
    def declared_features(self) -> list[str]:
        """The names that the study declares to be features."""
        return [*(self.keep or ()), *self.include]


class QcSection(Section):
    where: Annotated[dict[Text, ScalarOrList[Text]], Field(min_length=1)]
    """The sample sheet values that mark pooled QC samples, which are never trained on or scored."""
    max_rsd: FalseOr[Annotated[float, Field(gt=0, le=1)]] = 0.3
    """Exclude a feature whose relative standard deviation in the QC samples exceeds this."""


class SourceSection(Section):
    table: InputPath | None = None
    """The feature table, or a pattern such as `counts/*.txt` for one file per sample."""
    samples: InputPath | None = None
    """The sample sheet. Omit it if the table contains the outcome."""
    kind: Literal["counts", "abundance", "intensity", "continuous"] | None = None
    """The type of the values. Omit it if the format determines it."""
    format: Text | None = None
    """The table's format, if it should not be detected from the content."""
    rank: Alternatives[Text] | None = None
    """The taxonomic rank to use, or several; species for lineages. `all` keeps every row."""
    taxonomy: InputPath | None = None
    """A taxonomy table, by which features are summed to `rank`."""
    where: dict[Text, ScalarOrList[Text]] = Field(default_factory=dict)
    """Use only the sample sheet rows that have one of these values in each column."""
    sum_by: Text | None = None
    """Sum the rows with the same value in this column, after `where`: cells, or replicates."""
    qc: QcSection | None = None
    """Pooled quality-control samples, and the filter on their variation."""
    features: FeaturesSection = FeaturesSection()
    """Features to keep or to drop."""
    annotation: InputPath | None = None
    """A table of feature ids and readable names. It may be the table's own workbook."""
    annotation_worksheet: Text | None = None
    """The worksheet of `annotation`, where several list the features."""
    id_column: Text | None = None
    """The sample sheet's id column, if it cannot be inferred from matching ids."""
    orientation: Literal["samples_in_rows", "samples_in_columns"] | None = None
    """The table's orientation, if it cannot be inferred from matching ids."""
    layer: Text | None = None
    """Which of a file's several tables to read, such as an h5ad layer or an Excel worksheet."""
    worksheet: Text | None = None
    """The worksheet of `samples`, where that is a workbook with several."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark, if numbers such as `1,234` are ambiguous."""
    encoding: Text | None = None
    """The encoding of text files that are neither Unicode nor Windows-1252, such as `cp1251`."""
    date_order: Literal["day_first", "month_first"] | None = None
    """The order of day and month in the sheet, if dates such as `01/02/2024` are ambiguous."""
    missing_values: dict[Text, ScalarOrList[Text]] | ScalarOrList[Text] = Field(
        default_factory=list
    )
    """Further codes for a missing value in the sheet, such as `-9`; or such lists by column."""
    verified_columns: ScalarOrList[Text] = Field(default_factory=list)
    """Sheet columns that are right, although they look like another unit, a code or a leak."""
    shared_batches: bool = False
    """Whether a name in the `batch` column means the same batch in separately given sheets."""
    min_depth: Annotated[float, Field(gt=0)] | None = None
    """Exclude samples whose values sum to less than this."""

    @model_validator(mode="after")
    def _validate_qc_without_sum_by(self) -> Self:
        if self.qc and self.sum_by:
            raise ValueError(
                "`qc` cannot be combined with `sum_by`; exclude the QC samples with `where`"
            )
        return self

    @property
    def ranks(self) -> list[str]:
        return to_list(self.rank) if self.rank else []

    def get_missing_values(self, column: str) -> list[str]:
        """Return the declared codes for a missing value in the sheet's `column`."""
        if isinstance(self.missing_values, list):
            return self.missing_values
        return [
            code
            for name, codes in self.missing_values.items()
            if name.casefold().split() == column.casefold().split()
            for code in codes
        ]


class AssaySection(SourceSection):
    """One assay. Omitted keys are inherited from the enclosing section."""

    preprocess: PreprocessSection = PreprocessSection()
    """This assay's normalisation and transforms."""
    filters: FiltersSection = FiltersSection()
    """This assay's feature filters."""


class RowSelection(Section):
    """The row filters and aggregation that an external cohort inherits. Saved with the model."""

    sum_by: Text | None = None
    where: dict[Text, list[Text]] = Field(default_factory=dict)
    """The conditions that selected among the rows of one donor."""
    qc: dict[Text, list[Text]] = Field(default_factory=dict)
    """The values that mark QC pools."""


def _expand_class_list(value: Any) -> Any:
    """Convert a list of classes to a mapping from each class to its one label."""
    return {str(name): [name] for name in value} if isinstance(value, list | tuple) else value


ClassMapping = Annotated[
    dict[Text, ScalarOrList[Text]], BeforeValidator(_expand_class_list), accept_json_types("array")
]


class DataSection(SourceSection):
    assays: dict[Text, AssaySection] = Field(default_factory=dict)
    """Several tables of one cohort by name, each with these keys, `preprocess` and `filters`."""
    name: Text | None = None
    """Where `data` lists several tables: this one's value in the pooled `cohort` column."""

    @model_validator(mode="after")
    def _validate_tables(self) -> Self:
        if not self.table and not self.assays:
            raise ValueError("`table` is required, or `assays` for several")
        for name, assay in self.assays.items():
            if not (assay.table or self.table):
                raise ValueError(f"the assay '{name}' needs its `table`")
        return self


class TimeSpan(Section):
    start: Text
    """The column of dates at which follow-up starts."""
    end: Annotated[ScalarOrList[Text], Field(min_length=1, max_length=2)]
    """The column of dates at which it ends; or one for events and one for the other samples."""

    def describe(self) -> str:
        return f"time from {self.start} to {' or '.join(self.end)}"


TimeColumns = Text | list[Text] | TimeSpan


def _validate_time_columns(value: Any) -> Any:
    """Validate a list or a mapping here, so that an error is about the form that was given."""
    if isinstance(value, list) and len(value) != 2:
        raise ValueError("expected two columns: the time of events, then that of the other samples")
    if isinstance(value, dict) and set(value) != {"start", "end"}:
        raise ValueError(f"expected the keys `start` and `end`, not {', '.join(map(str, value))}")
    return value


def list_time_columns(time: TimeColumns | None) -> list[str]:
    """Return the sheet columns that a value of `outcome.time` names."""
    if isinstance(time, TimeSpan):
        return [time.start, *time.end]
    return to_list(time) if time else []


def format_time_name(time: Any) -> str:
    """Return a display name for a value of `outcome.time`, which may be in JSON types."""
    if isinstance(time, dict):
        time = TimeSpan(**time)
    return time.describe() if isinstance(time, TimeSpan) else " or ".join(to_list(time))


class CohortOutcomeSection(Section):
    column: Text | None = None
    """The cohort's outcome column, if it is named differently."""
    time: Annotated[TimeColumns, BeforeValidator(_validate_time_columns)] | None = None
    """The cohort's time column or columns, if they differ from the study's."""
    positive: Text | None = None
    """For survival, the cohort's label of an event, if its status is coded differently."""
    classes: ClassMapping | None = None
    """The cohort's labels for each of the study's classes."""
    competing: ScalarOrList[Text] | None = None
    """The cohort's statuses of competing events. A cohort that sets `positive` inherits none."""
    entry: FalseOr[Text] | None = None
    """The cohort's column of entry times, or `false` if it was followed from time zero."""


class CohortSection(SourceSection):
    assays: dict[Text, SourceSection] = Field(default_factory=dict)
    """The cohort's tables for some or all of the study's assays."""
    outcome: CohortOutcomeSection = CohortOutcomeSection()
    """The cohort's outcome columns and labels."""
    mapping: InputPath | None = None
    """A table of two columns: this cohort's feature names, and the study's."""


class OutcomeSection(Section):
    column: Text
    """The sheet's column to predict. With `time`, the column that marks events."""
    classes: ClassMapping | None = None
    """The classes to keep, or each class with the labels that merge into it."""
    positive: Text | None = None
    """The class that sensitivity and precision refer to, or the label that marks an event."""
    time: Annotated[TimeColumns, BeforeValidator(_validate_time_columns)] | None = None
    """For survival: a column of times, `[EVENTS, OTHERS]`, or dates as `{start: , end: }`."""
    competing: ScalarOrList[Text] = Field(default_factory=list)
    """For survival: the statuses that end follow-up and exclude the event, such as other deaths."""
    entry: Text | None = None
    """For survival: the column of times at which samples came under observation, like `time`."""
    horizons: Annotated[ScalarOrList[Annotated[float, Field(gt=0)]], Field(max_length=20)] = []  # noqa: RUF012
    """The times at which survival is predicted; by default up to three from the follow-up."""
    ordered: bool = False
    """Whether `classes` lists grades or stages, from the lowest to the highest."""
    task: Literal["classification", "regression", "survival"] | None = None
    """Classification by default. Required for a numeric outcome with many distinct values."""

    @model_validator(mode="after")
    def _validate_classes(self) -> Self:
        if self.task == "regression" and (self.classes or self.positive):
            raise ValueError("regression has no `classes` and no `positive`; remove them")
        if self.classes is not None and len(self.classes) < 2:
            raise ValueError(f"`classes` needs at least two classes, not {len(self.classes)}")
        if self.ordered and (self.time or self.task not in (None, "classification")):
            raise ValueError(
                "`ordered` is for classes; it cannot be combined with `time` or another `task`"
            )
        if self.ordered and len(self.classes or ()) < 3:
            raise ValueError(
                "`ordered` needs `classes`, three or more from the lowest to the highest. "
                "For two, set `positive` instead"
            )
        return self

    @model_validator(mode="after")
    def _validate_time(self) -> Self:
        if self.time and self.task not in (None, "survival"):
            raise ValueError(f"`time` makes the task survival; remove `task: {self.task}`")
        if not self.time and (self.task == "survival" or self.horizons):
            raise ValueError("survival needs `time`, the sheet's column of follow-up times")
        if not self.time and (self.competing or self.entry):
            raise ValueError("`competing` and `entry` are for survival, which needs `time`")
        if self.entry and self.entry.casefold() in map(str.casefold, self.columns):
            raise ValueError(f"`entry` is '{self.entry}', the status or the time; they must differ")
        if self.column.casefold() in map(str.casefold, list_time_columns(self.time)):
            raise ValueError(f"`column` and `time` are both '{self.column}'; they must differ")
        return self

    @property
    def task_name(self) -> str:
        if self.time:
            return SURVIVAL
        if self.ordered:
            return ORDERED
        return self.task or CLASSIFICATION

    @property
    def columns(self) -> list[str]:
        """The sample sheet columns that reveal the outcome. The start of follow-up does not."""
        if isinstance(self.time, TimeSpan):
            return [self.column, *self.time.end]
        return [self.column, *list_time_columns(self.time)]

    @property
    def value_columns(self) -> list[str]:
        """The sample sheet columns of the times, or else that of the outcome."""
        return list_time_columns(self.time) or [self.column]

    @property
    def required_columns(self) -> list[str]:
        """All sample sheet columns that the outcome is read from."""
        return [self.column, *list_time_columns(self.time), *filter(None, [self.entry])]

    def override_follow_up(self, cohort: CohortOutcomeSection) -> Self:
        """Return a copy with the `competing` and `entry` of `cohort`."""
        if cohort.competing and not self.competing:
            raise UserError(
                "outcome.competing (--competing): the study has no competing events, so its model "
                "predicts no cumulative incidence. Set `outcome.competing` in the study."
            )
        if cohort.entry and not self.time:
            raise UserError("outcome.entry (--entry): is for survival.")
        competing = [] if cohort.positive else self.competing
        return self.model_copy(
            update={
                "competing": competing if cohort.competing is None else cohort.competing,
                "entry": self.entry if cohort.entry is None else cohort.entry or None,
            }
        )
