"""Field types of the study file, which convert the text that the YAML loader returns."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationInfo,
    model_validator,
)

from foldwise.core.messages import suggest_name

T = TypeVar("T")


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        valid_keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in value:
            if key not in valid_keys:
                raise ValueError(f"unknown key '{key}'. {suggest_name(str(key), valid_keys)}")
        # A key with a null value, as when its children are commented out, keeps its default.
        return {key: item for key, item in value.items() if item is not None}


def to_list(value: Any) -> Any:
    """Return `value` as a list, wrapping a scalar."""
    return list(value) if isinstance(value, list | tuple) else [value]


def _coerce_text(value: Any) -> Any:
    return str(value).strip() if isinstance(value, str | int | float) else value


def _parse_boolean(value: Any) -> Any:
    booleans = {"false": False, "no": False, "off": False, "true": True, "yes": True, "on": True}
    return booleans.get(value.lower(), value) if isinstance(value, str) else value


def _parse_false_or_value(value: Any) -> Any:
    if value is True:
        raise ValueError("expected a value or `false`, not `true`; omit the key for its default")
    return value if value is False else str(value)  # the number 0 would validate as False


@dataclass(frozen=True)
class SchemaAlternatives:
    """Adds to the JSON schema the input types that a validator accepts besides the field's type."""

    build_alternatives: Callable[[Any], list[Any]]

    def __get_pydantic_json_schema__(self, core: Any, handler: Any) -> Any:
        schema = handler(core)
        return {"anyOf": [schema, *self.build_alternatives(schema)]}


def accept_json_types(*names: str) -> SchemaAlternatives:
    return SchemaAlternatives(lambda schema: [{"type": list(names)}])


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    """Resolve `path` relative to the directory of the study file."""
    return (info.context or {}).get("directory", Path.cwd()) / path.expanduser()


Text = Annotated[
    str, Field(min_length=1), BeforeValidator(_coerce_text), accept_json_types("number", "boolean")
]
InputPath = Annotated[Path, AfterValidator(_resolve_path)]
Fraction = Annotated[float, Field(ge=0, le=1)]
OpenFraction = Annotated[float, Field(gt=0, lt=1)]
Count = Annotated[int, Field(ge=1)]
ScalarOrList = Annotated[
    list[T], BeforeValidator(to_list), SchemaAlternatives(lambda schema: [schema["items"]])
]
"""A list, or a scalar that is converted to a list of length 1."""
BooleanOr = Annotated[T, BeforeValidator(_parse_boolean)]
FalseOr = Annotated[
    Literal[False] | T,
    Field(union_mode="left_to_right"),
    BeforeValidator(_parse_false_or_value),
    BeforeValidator(_parse_boolean),
]


def _unwrap_singleton(value: Any) -> Any:
    values = list(dict.fromkeys(value))
    return values[0] if len(values) == 1 else values


Alternatives = Annotated[
    ScalarOrList[T],
    Field(min_length=1),
    AfterValidator(_unwrap_singleton),
    PlainSerializer(lambda value: value),
]
"""One value, or a list of alternatives that each fold tunes over. A scalar stays a scalar."""
