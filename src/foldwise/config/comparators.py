"""The study keys `comparators` and `subgroups`, which change no model of the omics."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from foldwise.config.fields import InputPath, ScalarOrList, Section, Text, accept_json_types
from foldwise.config.names import ADAPTED, LINEAR, OMICS, RESERVED, TECHNICAL, is_signature_name
from foldwise.core.messages import UserError

MAX_COMPARATORS, MAX_SUBGROUP_COLUMNS, MAX_CUT_POINTS = 10, 20, 20

_SOURCE_KEYS = ("column", "weights", "covariates")
_SOURCES_BY_OPTION = {
    "levels": ("column",),
    "reverse": ("column", "weights"),
    "assay": ("weights",),
    "transform": ("weights",),
}


class ComparatorSection(Section):
    column: Text | None = None
    """A sheet column that is used as given. Higher means more risk, or the positive class."""
    levels: Annotated[list[Text], Field(min_length=2)] | None = None
    """For a `column` of text, such as stages: its values, from the lowest risk to the highest."""
    weights: InputPath | None = None
    """A table of features and their weights, whose weighted sum is used as given."""
    assay: Text | None = None
    """The assay that `weights` refers to, if the study has several."""
    transform: Literal["none", "log2", "log2_cpm", "fraction"] | None = None
    """The scale that `weights` was published for. The default follows `kind`."""
    reverse: bool = False
    """Whether a lower `column` or weighted sum means more risk."""
    covariates: ScalarOrList[Text] = Field(default_factory=list)
    """Sheet columns to which a model is fitted in each fold."""

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        sources = [key for key in _SOURCE_KEYS if getattr(self, key)]
        if len(sources) != 1:
            raise ValueError("set exactly one of `column`, `weights` and `covariates`")
        for option, option_sources in _SOURCES_BY_OPTION.items():
            if getattr(self, option) and sources[0] not in option_sources:
                raise ValueError(f"`{option}` does not apply to `{sources[0]}`; remove it")
        return self

    @property
    def is_fixed(self) -> bool:
        """Whether the comparator is a score that is never fitted."""
        return not self.covariates

    @property
    def columns(self) -> list[str]:
        return [self.column] if self.column else self.covariates


def _expand_subgroups(value: Any) -> Any:
    """Convert a column or a list of columns to a mapping, and a null to no cut points."""
    if isinstance(value, dict):
        return {name: [] if cuts is None else cuts for name, cuts in value.items()}
    return {str(name): [] for name in (value if isinstance(value, list | tuple) else [value])}


CutPoints = Annotated[
    ScalarOrList[float],
    Field(max_length=MAX_CUT_POINTS),
    AfterValidator(lambda cuts: sorted(set(cuts))),
    accept_json_types("null"),
]
Subgroups = Annotated[
    dict[Text, CutPoints],
    Field(max_length=MAX_SUBGROUP_COLUMNS),
    BeforeValidator(_expand_subgroups),
    accept_json_types("array", "string"),
]
Comparators = Annotated[dict[Text, ComparatorSection], Field(max_length=MAX_COMPARATORS)]


def list_comparator_columns(comparators: Mapping[str, ComparatorSection]) -> list[str]:
    return [column for section in comparators.values() for column in section.columns]


def validate_comparator_names(names: Collection[str], taken_names: Collection[str]) -> None:
    """Raise `UserError` if one of `names` could be mistaken for a model in the result tables."""
    reserved_names = {*RESERVED, LINEAR, OMICS, TECHNICAL, *taken_names}
    for name in names:
        is_derived = is_signature_name(name) or re.match(f"(without_|{ADAPTED}(_|$))", name)
        if name in reserved_names or is_derived or not re.fullmatch(r"\w([\w .-]*\w)?", name):
            raise UserError(
                f"comparators: '{name}' cannot name a comparator. Use letters, digits, spaces, '_' "
                "and '-', and not the name of a model or an assay"
            )
