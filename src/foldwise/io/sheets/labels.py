"""Parse the cells of a sheet column as classes."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from foldwise.config.data import OutcomeSection
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_examples, suggest_name
from foldwise.io.names import is_missing, normalize_name
from foldwise.io.table import build_findings
from foldwise.io.text import numbers

MAX_NUMERIC_CLASSES = 10
MAX_CLASSES = 100


def normalize_label(cell: str) -> str:
    """Return a key that is equal for `Case` and `case `, and for `1` and pandas' `1.0`."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", normalize_name(cell))


def unify_spellings(cells: Sequence[str]) -> list[str]:
    """Replace each cell with its most frequent spelling, or with "" if it is missing."""
    counts = Counter(cells)
    spelling_by_key: dict[str, str] = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
        spelling_by_key.setdefault(
            normalize_label(cell), "" if is_missing(cell) else " ".join(cell.split())
        )
    spelling_by_cell = {cell: spelling_by_key[normalize_label(cell)] for cell in counts}
    return [spelling_by_cell[cell] for cell in cells]


def map_labels_to_classes(cells: Sequence[str], classes: Mapping[str, Sequence[str]]) -> list[str]:
    """Return each cell's class, or "".

    Exact matches take precedence, so `Aa` and `AA` can differ.
    """
    class_by_label: dict[str, str] = {}
    classes_by_key: dict[str, set[str]] = {}
    for name, labels in classes.items():
        for label in labels:
            if class_by_label.setdefault(label, name) != name:
                raise UserError(
                    f"outcome.classes: '{label}' is listed in two classes. List it in only one."
                )
            classes_by_key.setdefault(normalize_label(label), set()).add(name)
    class_by_cell = {}
    for cell in set(cells):
        if cell in class_by_label:
            names = {class_by_label[cell]}
        else:
            names = classes_by_key.get(normalize_label(cell), {""})
        class_by_cell[cell] = next(iter(names)) if len(names) == 1 else ""
    return [class_by_cell[cell] for cell in cells]


def parse_classes(cells: Sequence[str], outcome: OutcomeSection) -> tuple[list[str], list[Finding]]:
    """Return each sample's class as spelled in the study file ("" for none), and findings."""
    findings = []
    if outcome.classes:
        keys = set(map(normalize_label, cells))
        for labels in outcome.classes.values():
            absent_labels = [label for label in labels if normalize_label(label) not in keys]
            if absent_labels and absent_labels == labels:
                raise UserError(
                    f"outcome.classes: no sample has {outcome.column} '{absent_labels[0]}'. "
                    + suggest_name(absent_labels[0], sorted(set(cells) - {""}))
                )
            findings += build_findings(
                "label-absent",
                absent_labels,
                "label",
                "`outcome.classes` lists {} that no sample has",
                "warning",
            )
        classes = map_labels_to_classes(cells, outcome.classes)
        canonical_labels = {label for labels in outcome.classes.values() for label in labels}
    else:
        classes = unify_spellings(cells)
        if positive := outcome.positive:
            pairs = zip(cells, classes, strict=True)
            classes = [
                positive if normalize_label(cell) == normalize_label(positive) else name
                for cell, name in pairs
            ]
        canonical_labels = set(classes)
        _reject_continuous_labels(canonical_labels - {""}, outcome)
    pairs = zip(cells, classes, strict=True)
    respelled = {
        f"{cell} = {name}" for cell, name in pairs if name and cell not in canonical_labels
    }
    return classes, findings + build_findings(
        "spellings-merged", respelled, "label", "Read {} as another spelling of a class"
    )


def _reject_continuous_labels(names: set[str], outcome: OutcomeSection) -> None:
    numeric_count = sum(map(numbers.is_number_like, names))
    if outcome.task is None and numeric_count > MAX_NUMERIC_CLASSES:
        raise UserError(
            f"outcome.task: is required, because '{outcome.column}' has {numeric_count:,} "
            "distinct numbers. Set `task: regression` for a quantity, or `task: classification` "
            "for class labels."
        )


def validate_classes(classes: Sequence[str], outcome: OutcomeSection) -> list[str]:
    """Validate the retained samples' `classes`; return them with the study's positive spelling."""
    counts = Counter(classes)
    class_summary = ", ".join(f"'{name}' ({count})" for name, count in counts.most_common(8))
    if empty_classes := [name for name in outcome.classes or () if name not in counts]:
        raise UserError(
            f"outcome.classes: no usable sample is left in {format_examples(empty_classes)}."
        )
    if len(counts) < 2:
        raise UserError(
            f"outcome.column: the usable samples have only one {outcome.column}: {class_summary}. "
            "Two classes are needed; check the column and `data.where`."
        )
    if len(counts) > MAX_CLASSES:
        raise UserError(
            f"outcome.column: '{outcome.column}' has {len(counts):,} classes; expected at most "
            f"{MAX_CLASSES}. Check that it is not an id column, or select or merge classes in "
            "`outcome.classes`."
        )
    positive = outcome.positive
    if positive is None:
        if len(counts) == 2:
            raise UserError(
                "outcome.positive: is required for two classes. Choose the positive class, to "
                f"which sensitivity refers, from {class_summary}."
            )
        return list(classes)
    if len(counts) > 2:
        raise UserError(
            f"outcome.positive: is for two classes, but there are {len(counts)}: "
            f"{class_summary}. Remove it, or keep two in `outcome.classes`."
        )
    matches = [name for name in counts if normalize_label(name) == normalize_label(positive)]
    if positive in counts:
        matches = [positive]
    if len(matches) != 1:
        raise UserError(
            f"outcome.positive: '{positive}' is not one of the classes, {class_summary}."
        )
    return [positive if name == matches[0] else name for name in classes]
