"""The `models` key of the study file, validated against the registry of learner families."""

import re
from typing import Annotated, Any, Literal

import yaml
from pydantic import Field, TypeAdapter, ValidationError

from foldwise.config.families import FAMILIES, Hyperparameter
from foldwise.config.fields import to_list
from foldwise.config.names import ENSEMBLE, RESERVED
from foldwise.config.settings import Options
from foldwise.core.messages import suggest_name


def parse_models(value: Any) -> dict[str, Options]:
    """Convert model names, with or without options, to {name: {"family": ..., option: values}}."""
    entries: list[tuple[str, Any]] = []
    for item in to_list(value):
        entries += item.items() if isinstance(item, dict) else [(item, None)]
    models: dict[str, Options] = {}
    for name, options in entries:
        if name == ENSEMBLE:
            continue  # the ensemble is implicit with two or more models
        if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name) or name in RESERVED:
            raise ValueError(
                f"'{name}' cannot name a model. Use letters, digits, '_' and '-', "
                f"and none of {', '.join(RESERVED)}"
            )
        if name in models:
            raise ValueError(f"'{name}' is listed twice. Give one another name and a `family`")
        if not isinstance(options, dict | None):
            raise ValueError(f"'{name}' takes options, such as {{k: [3, 5]}}, or nothing")
        models[name] = _parse_model(name, dict(options or {}))
    if not models:
        raise ValueError("list at least one model besides the ensemble")
    return dict(sorted(models.items()))


def _parse_model(name: str, options: Options) -> Options:
    family = options.pop("family", "estimator" if "estimator" in options else name)
    if not isinstance(family, str) or family not in FAMILIES:
        raise ValueError(f"unknown model '{family}'. {suggest_name(str(family), FAMILIES)}")
    if family == "estimator":
        return {"family": family, **_parse_estimator(name, options)}
    hyperparameters = FAMILIES[family].hyperparameters
    for key in options:
        if key not in hyperparameters:
            raise ValueError(
                f"'{name}' has no option '{key}'. {suggest_name(str(key), hyperparameters)}"
            )
    values = {
        key: _parse_values(f"{name}.{key}", hyperparameters[key], raw)
        for key, raw in options.items()
    }
    return {"family": family, **values}


def _parse_values(key: str, hyperparameter: Hyperparameter, raw: Any) -> Any:
    value_type: Any
    if hyperparameter.choices:
        value_type = Literal[hyperparameter.choices]
    else:
        low, high = hyperparameter.min_value, hyperparameter.max_value
        value_type = Annotated[hyperparameter.type, Field(ge=low, le=high, allow_inf_nan=False)]
    try:
        if hyperparameter.is_scalar:
            return TypeAdapter(value_type).validate_python(raw)
        list_adapter = TypeAdapter(Annotated[list[value_type], Field(min_length=1)])
        return list(dict.fromkeys(list_adapter.validate_python(to_list(raw))))
    except ValidationError as error:
        first_error = error.errors()[0]
        raise ValueError(f"{key}: {first_error['msg']}, not {first_error['input']!r}") from None


def _parse_estimator(name: str, options: Options) -> Options:
    valid_keys = ("estimator", "params", "grid")
    for key in options:
        if key not in valid_keys:
            raise ValueError(
                f"'{name}' has no option '{key}'. {suggest_name(str(key), valid_keys)}"
            )
    path, params, grid = options.get("estimator"), options.get("params"), options.get("grid")
    if not isinstance(path, str) or not re.fullmatch(r"\w+(\.\w+)+", path):
        raise ValueError(f"'{name}' needs `estimator`, such as sklearn.naive_bayes.GaussianNB")
    if not isinstance(params, dict | None) or not isinstance(grid, dict | None):
        raise ValueError(f"'{name}': `params` and `grid` map the estimator's arguments to values")
    return {
        "estimator": path,
        "params": _parse_literals(params or {}),
        "grid": {key: _parse_literals(to_list(values)) for key, values in (grid or {}).items()},
    }


def _parse_literals(value: Any) -> Any:
    """Convert text in `value`, recursively, to numbers, booleans and None."""
    if isinstance(value, dict):
        return {key: _parse_literals(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_parse_literals(item) for item in value]
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", value):
        return int(value) if value.lstrip("+-").isdigit() else float(value)
    if value in ("True", "true", "False", "false"):
        return yaml.safe_load(value)
    return None if value == "None" else value
