"""Generate the JSON schema and the key tables in README.md from the study's pydantic models.

Run it after changing a key; a test fails until then.
"""

import json
import re
from pathlib import Path
from typing import Literal, get_args, get_origin

from foldwise.config.data import SourceSection
from foldwise.config.fields import Section
from foldwise.config.schema import StudyConfig

ROOT = Path(__file__).resolve().parents[1]
MARKER = "<!-- make_reference.py writes everything below. -->\n"
LEADING_SECTIONS = ("data", "outcome", "split")


def iter_annotations(annotation):
    yield annotation
    for argument in () if get_origin(annotation) is Literal else get_args(annotation):
        yield from iter_annotations(argument)


def find_section_type(field):
    classes = (
        annotation
        for annotation in iter_annotations(field.annotation)
        if isinstance(annotation, type) and get_origin(annotation) is None
    )
    return next((annotation for annotation in classes if issubclass(annotation, Section)), None)


def format_rows(section, prefix="", excluded_keys=()):
    for name, field in section.model_fields.items():
        if name in excluded_keys:
            continue
        # `assays` repeats the other keys, and the rest are usually names.
        is_single_row = name in ("assays", "time", "keep", "drop")
        if (subsection := find_section_type(field)) and not is_single_row:
            yield from format_rows(subsection, f"{prefix}{name}.")
            continue
        choices = [
            f"`{choice}`"
            for annotation in iter_annotations(field.annotation)
            if get_origin(annotation) is Literal
            for choice in get_args(annotation)
            if isinstance(choice, str)
        ]
        text = field.description + (f" One of {', '.join(choices)}." if len(choices) > 1 else "")
        default = "required" if field.is_required() else ""
        if not default and field.default is not None and field.default_factory is None:
            default = f"`{json.dumps(field.default).strip(chr(34))}`"
        yield f"| `{prefix}{name}` | {default} | {text} |"


def format_tables():
    header, fields = "| Key | Default | Meaning |\n|---|---|---|", StudyConfig.model_fields
    sections = [
        name
        for name in dict.fromkeys([*LEADING_SECTIONS, *fields])
        if find_section_type(fields[name])
    ]
    yield "\n".join(
        ["### At the top level\n", header, *format_rows(StudyConfig, excluded_keys=sections)]
    )
    for name in sections:
        is_cohort = name == "cohorts"
        excluded_keys = SourceSection.model_fields if is_cohort else ()
        rows = format_rows(
            find_section_type(fields[name]),
            f"{name}.NAME." if is_cohort else f"{name}.",
            excluded_keys,
        )
        yield "\n".join([f"### `{name}`\n", f"{fields[name].description}\n", header, *rows])


def render_files():
    readme = ROOT / "config" / "README.md"
    preamble = re.split(re.escape(MARKER), readme.read_text(encoding="utf-8"))[0]
    return {
        readme: preamble + MARKER + "\n" + "\n\n".join(format_tables()) + "\n",
        ROOT / "workflow/schemas/config.schema.json": json.dumps(
            StudyConfig.model_json_schema(), indent=1
        )
        + "\n",
    }


if __name__ == "__main__":
    for path, text in render_files().items():
        path.write_text(text, encoding="utf-8")
