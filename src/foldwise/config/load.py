"""Load a study file, and convert YAML and validation errors to `UserError`."""

import re
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from foldwise.config.fields import Section
from foldwise.config.schema import StudyConfig
from foldwise.config.settings import Options
from foldwise.core.messages import UserError

MAX_BYTES = 20_000_000
"""The limit on a study file's size, and on the size of what its aliases repeat."""
MAX_DEPTH = 30
_NODE_BYTES = 10
"""The size that a value counts for in addition to its text."""


class _LimitError(Exception):
    def __init__(self, event: Any, problem: str) -> None:
        super().__init__(f"line {event.start_mark.line + 1}: {problem}")


class _TextLoader(yaml.BaseLoader):
    """Keeps every scalar as text, so that `yes` and `007` can be class names."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._depth = self._expanded_size = 0
        self._size_by_anchor: dict[str, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Compose the next node, within `MAX_DEPTH` and with aliases within `MAX_BYTES`."""
        event = self.peek_event()
        if isinstance(event, yaml.AliasEvent):
            self._expanded_size += self._size_by_anchor.get(event.anchor or "", 0)
            if self._expanded_size > MAX_BYTES:
                raise _LimitError(event, f"aliases expand the file beyond {MAX_BYTES // 10**6} MB")
            return super().compose_node(parent, index)
        if self._depth == MAX_DEPTH:
            raise _LimitError(event, f"values are nested more than {MAX_DEPTH} levels deep")
        initial_size = self._expanded_size
        self._expanded_size += _NODE_BYTES + len(getattr(event, "value", ""))
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if event.anchor:
            self._size_by_anchor[event.anchor] = self._expanded_size - initial_size
        return node

    def construct_scalar(self, node: Any) -> Any:
        return None if not node.style and node.value in ("", "~", "null") else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen_keys = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in seen_keys:
                raise yaml.MarkedYAMLError(
                    problem=f"the key '{key.value}' is given twice, or is not a scalar",
                    problem_mark=key.start_mark,
                )
            seen_keys.add(key.value)
        return {key.value: self.construct_object(item, deep) for key, item in node.value}


def read_yaml(path: Path) -> Options:
    """Return the mapping in the YAML file at `path`, with every scalar as text."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(
                f"{path}: is too large for a study file (limit {MAX_BYTES // 10**6} MB). Is it the "
                "table?"
            )
        content = yaml.load(path.read_bytes(), _TextLoader)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. `foldwise init` writes a study file.") from None
    except _LimitError as error:
        raise UserError(f"{path}, {error}, the limit for a study file. Simplify it.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(
            f"{path}, line {line}: {error.problem}. Indent with spaces, and put values that "
            "contain punctuation in single quotes."
        ) from None
    except yaml.YAMLError:
        raise UserError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None
    if not isinstance(content, dict):
        raise UserError(f"{path}: is not a study file, which has the keys `data` and `outcome`.")
    return content


def load_study(path: Path, overrides: Options | None = None) -> StudyConfig:
    """Return the validated study at `path`, with top-level keys replaced by `overrides`."""
    content = read_yaml(path) | (overrides or {})
    return validate_section(StudyConfig, content, str(path), path.absolute().parent)


def validate_section[S: Section](
    section: type[S], content: Any, origin: str, base_directory: Path | None = None
) -> S:
    """Validate `content` as `section`.

    Paths are relative to `base_directory`, and error messages begin with `origin`.
    """
    try:
        return section.model_validate(content, context={"directory": base_directory or Path.cwd()})
    except ValidationError as error:
        # A union reports an error for each member. The last member is the one that takes a value.
        problems = {_format_key(item["loc"]): _format_cause(item) for item in error.errors()}
        lines = [": ".join(filter(None, (origin, key, cause))) for key, cause in problems.items()]
        raise UserError("\n".join(lines[:8])) from None


def _format_key(location: tuple[int | str, ...]) -> str:
    """Return the dotted key of `location`, without list indices and union member names."""
    union_member = re.compile(r".*\[.*|constrained-.*|bool|int|float|str")
    return ".".join(
        part for part in location if isinstance(part, str) and not union_member.fullmatch(part)
    )


def _format_cause(item: Any) -> str:
    if item["type"] == "missing":
        return "this key is required."
    if item["type"] == "value_error":
        cause = item["msg"].removeprefix("Value error, ")
        return cause if cause.endswith(("?", ".")) else cause + "."
    if item["type"] in ("model_type", "dict_type"):
        return f"expected a mapping of keys to values, not {str(item['input'])[:60]!r}."
    return f"{item['msg'].replace('Input should', 'should')}, not {str(item['input'])[:60]!r}."
