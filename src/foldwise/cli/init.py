"""`foldwise init`: inspect a table and its sheet, and write a minimal study file."""

import os
import re
import textwrap
from argparse import Namespace
from pathlib import Path

from foldwise.cli.arguments import parse_file_arguments
from foldwise.cli.outputs import STUDY_EXTENSIONS, validate_extension, write_output
from foldwise.cli.proposals import KIND_CHOICES, OUTCOME_KEYWORDS, propose_study_lines, quote_yaml
from foldwise.config.data import SourceSection
from foldwise.config.families import FAMILIES
from foldwise.config.names import prefix_errors, validate_assay_names
from foldwise.core.messages import UserError
from foldwise.io.join.sources import list_modalities
from foldwise.io.join.workbook import read_with_detected_worksheets
from foldwise.io.paths import get_file_stem

_MISSING_KEY_PATTERN = re.compile(r"`(data\.)?(layer|worksheet|decimal|rank|orientation|sum_by)`")


def main(args: Namespace) -> None:
    validate_extension(args.out, STUDY_EXTENSIONS)
    named, unnamed = parse_file_arguments(args.files)
    if named and len(unnamed) > 1:
        raise UserError(
            f"{unnamed[0]}: has no name. Write each assay as name=file, then the sheet."
        )
    sheet_path = unnamed.pop() if len(unnamed) > (0 if named else 1) else None
    if len(unnamed) > 1:
        named = {get_file_stem(table): table for table in unnamed}
        if len(named) < len(unnamed):
            raise UserError("The tables have the same file name. Write each assay as name=file.")
    print(write_study(named or unnamed[0], sheet_path, args.out, args.layer))


def write_study(
    tables: Path | dict[str, Path],
    sheet_path: Path | None,
    study_path: Path,
    layer: str | None = None,
) -> str:
    """Write a study file for one table or several named ones, and return the message to print."""
    if study_path.exists():
        raise UserError(f"{study_path}: exists already. Remove it, or write to another name.")
    if (
        isinstance(tables, Path)
        and not layer
        and len(modality_names := list_modalities(tables)) > 1
    ):
        tables = dict.fromkeys(modality_names, tables)
    if isinstance(tables, Path):
        summary, data_lines, section_lines = _propose_for_table(
            SourceSection.model_construct(table=tables, samples=sheet_path, layer=layer), study_path
        )
        lines = ["data:", *data_lines, *section_lines]
    else:
        summary, lines = _propose_for_assays(tables, sheet_path, study_path)
    text = "\n".join(lines) + "\n"
    with write_output(study_path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
    return f"{summary}\nWrote {study_path}:\n\n{text}\nEdit it, then run `foldwise check` on it."


def _propose_for_assays(
    tables: dict[str, Path], sheet_path: Path | None, study_path: Path
) -> tuple[str, list[str]]:
    """Return a summary and the study file's lines, with an outcome from the first assay."""
    validate_assay_names(list(tables), list(FAMILIES))
    shared_lines = _format_file_keys(SourceSection.model_construct(samples=sheet_path), study_path)
    lines, summaries, sections_per_assay = ["data:", *shared_lines, "  assays:"], [], []
    for name, table in tables.items():
        layer = name if name in list_modalities(table) else None
        with prefix_errors(name):
            source = SourceSection.model_construct(table=table, samples=sheet_path, layer=layer)
            summary, data_lines, section_lines = _propose_for_table(source, study_path)
        lines += [
            f"    {quote_yaml(name)}:",
            *(f"    {line}" for line in data_lines if line not in shared_lines),
        ]
        summaries.append(f"{name}: {summary}")
        sections_per_assay.append(section_lines)
    return "\n".join(summaries), lines + sections_per_assay[0]


def _propose_for_table(source: SourceSection, study_path: Path) -> tuple[str, list[str], list[str]]:
    """Return a summary of `source`, the lines of `data`, and those of the other sections."""
    try:
        source, joined = read_with_detected_worksheets(source, OUTCOME_KEYWORDS)
    except UserError as error:
        # The missing key can only be set in a study file, so write one anyway.
        if not _MISSING_KEY_PATTERN.search(str(error)):
            raise
        summary = f"The files need one more key, so the study file is incomplete. {error}"
        data_lines = _format_file_keys(source, study_path)
        data_lines += [f"  # {line}" for line in textwrap.wrap(str(error), 90)]
        section_lines = ["outcome:", "  column:   # the column to predict"]
        return summary, [*data_lines, f"  # kind:   # {KIND_CHOICES}"], section_lines
    summary, data_lines, section_lines = propose_study_lines(joined)
    return summary, _format_file_keys(source, study_path) + data_lines, section_lines


def _format_file_keys(source: SourceSection, study_path: Path) -> list[str]:
    lines = []
    for key in ("table", "layer", "samples", "worksheet", "annotation", "annotation_worksheet"):
        value = getattr(source, key)
        if value:
            is_path = isinstance(value, Path)
            text = _format_relative_path(value, study_path) if is_path else quote_yaml(value)
            lines.append(f"  {key}: {text}")
    return lines


def _format_relative_path(path: Path, study_path: Path) -> str:
    # Resolve the directories, because `..` from a symlinked directory leads to its target's parent.
    return quote_yaml(
        os.path.relpath(path.parent.resolve() / path.name, study_path.parent.resolve())
    )
