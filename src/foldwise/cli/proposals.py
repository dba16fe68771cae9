"""Propose the lines of a study file from a table and its sheet, for `foldwise init`."""

import json
import re
from collections import Counter

import numpy as np

from foldwise.cli.time_proposals import (
    propose_age_endpoint,
    propose_competing,
    propose_entry,
    propose_time,
)
from foldwise.config.data import TimeColumns, TimeSpan, list_time_columns
from foldwise.core.arrays import Array
from foldwise.core.messages import UserError, format_count
from foldwise.core.scale_profile import MAX_LOG_VALUE
from foldwise.data.checks.column_roles import is_subject_column
from foldwise.data.checks.endpoints import extract_endpoint_features, find_endpoints
from foldwise.io.join.quality_control import MIN_QC_SAMPLES
from foldwise.io.join.sheet import JoinedTable
from foldwise.io.names import is_id_header, to_alphanumeric
from foldwise.io.sheets.labels import MAX_NUMERIC_CLASSES, unify_spellings
from foldwise.io.table import Table
from foldwise.io.text.numbers import is_number_like

OUTCOME_KEYWORDS = [
    "outcome",
    "label",
    "class",
    "diagnosis",
    "dx",
    "disease",
    "condition",
    "status",
    "phenotype",
    "response",
    "group",
    "target",
    "treatment",
    "type",
]
"""Typical names of an outcome column, most likely first."""
_NON_OUTCOME_COLUMN = re.compile(
    "idx|index|split|fold|batch|plate|run|lane|unmapped|unclassified|unassigned|unknown"
)
_TAXON_ID = re.compile(r"(?i)(z?otu|asv|denovo|sv)[ _.-]?\d|[0-9a-f]{32}$|[acgt]{50}|[dkpcofgs]__")
_TAXONOMY_COLUMN = re.compile(
    "(z?otu|asv)s?(id|name)?|taxon(omy)?|(consensus)?lineage|phylum|genus"
)
_QC_LABEL = re.compile("(pooled)?qc(pool|sample)?|qualitycontrol")
_MAX_LISTED_FEATURES = 30
KIND_CHOICES = "counts | abundance | intensity | continuous"


def propose_study_lines(joined: JoinedTable) -> tuple[str, list[str], list[str]]:
    """Return a summary of `joined`, more lines for `data`, and the lines of the other sections."""
    table = joined.table
    if not len(table.var):
        raise UserError(f"{table.path}: has only sample sheet columns; expected a feature table.")
    sheet = {
        name: unify_spellings(table.obs[name][joined.is_listed].tolist()) for name in table.obs
    }
    summary = (
        f"Read {format_count(int(joined.is_listed.sum()), 'sample')} and "
        f"{format_count(len(table.var), 'feature')} (format: {table.format})."
    )
    summary += "".join(f"\n{finding}" for finding in table.findings if finding.code == "set-aside")
    qc_lines, is_qc = _propose_qc(sheet, table.kind or _infer_kind(table)[0])
    sheet = {name: np.array(cells, object)[~is_qc].tolist() for name, cells in sheet.items()}
    groups = {name: cells for name, cells in sheet.items() if is_subject_column(name, cells)}
    candidates = {
        name: cells
        for name, cells in sheet.items()
        if not (
            name in groups
            or is_id_header(name)
            or _NON_OUTCOME_COLUMN.fullmatch(to_alphanumeric(name))
        )
    }
    outcome_lines = _propose_survival_outcome(sheet | _find_endpoint_features(joined), candidates)
    if not outcome_lines:
        outcome_lines = _propose_outcome(candidates)
    if not outcome_lines:
        reason = _explain_missing_outcome(joined, list(candidates))
        summary += f"\nNo outcome is proposed: {reason}."
        outcome_lines = ["outcome:", f"  column:   # the column to predict; {reason}"]
    return (
        summary,
        _propose_kind(table) + qc_lines + _propose_dropped_features(table),
        outcome_lines + _propose_split(groups),
    )


def _explain_missing_outcome(joined: JoinedTable, columns: list[str]) -> str:
    if not columns and joined.sheet_path == joined.table.path:
        return "the table has no labels, so name its sheet in `data.samples`"
    if not columns:
        return "the sheet has only columns of ids and of batches"
    names = ", ".join(map(quote_yaml, columns[:6]))
    return f"no column has a few classes that repeat, or many numbers (there are {names})"


def _propose_qc(sheet: dict[str, list[str]], kind: str) -> tuple[list[str], Array]:
    """Return the `qc` line and a mask of pooled QC samples, if a column of `sheet` marks any."""
    for name, cells in sheet.items():
        qc_labels = sorted(
            cell for cell in set(cells) if _QC_LABEL.fullmatch(to_alphanumeric(cell))
        )
        is_qc = np.isin(np.array(cells, object), qc_labels)
        if not qc_labels or is_qc.all():
            continue
        where = f"where: {{{quote_yaml(name)}: [{', '.join(map(quote_yaml, qc_labels))}]}}"
        max_rsd = "0.3" if kind == "intensity" and is_qc.sum() >= MIN_QC_SAMPLES else "false"
        comment = f"{format_count(int(is_qc.sum()), 'QC sample')}, never trained on or scored"
        return [f"  qc: {{{where}, max_rsd: {max_rsd}}}   # {comment}"], is_qc
    return [], np.zeros(max(map(len, sheet.values()), default=0), bool)


def quote_yaml(value: str) -> str:
    """Return `value` as a YAML scalar that is always read as a string, even `yes` or `007`."""
    is_plain_scalar = re.fullmatch(r"[A-Za-z_][\w./-]*|\.\./[\w./-]*", value)
    if is_plain_scalar and value.lower() not in ("yes", "no", "on", "off", "true", "false", "null"):
        return value
    return json.dumps(value, ensure_ascii=not value.isprintable())


def _propose_kind(table: Table) -> list[str]:
    if table.kind:
        lines = [f"  kind: {table.kind}   # follows from the format"]
        if table.rank:
            lines.append(f"  rank: {table.rank}")
        return lines
    kind, reason = _infer_kind(table)
    return [f"  kind: {kind}   # a guess, since {reason}; one of {KIND_CHOICES}"]


def _propose_dropped_features(table: Table) -> list[str]:
    """Return a commented `features.drop` line for suspected metadata, which `check` rejects."""
    names = [quote_yaml(name) for name in table.suspected_metadata if name in table.var.index]
    if not names:
        return []
    names_text = ", ".join(names[:_MAX_LISTED_FEATURES])
    return [
        f"  # features: {{drop: [{names_text}]}}   # metadata? If not, use `include` for `drop`"
    ]


def _infer_kind(table: Table) -> tuple[str, str]:
    """Return the most likely kind of `table`, and the reason."""
    values = np.nan_to_num(table.values[:50])
    sums = values.sum(axis=1) + sum(
        np.array([float(cell) if re.fullmatch(r"\d+\.?\d*", cell) else 0 for cell in cells[:50]])
        for name, cells in table.obs.items()
        if name.lower() in ("unmapped", "unclassified", "unassigned", "unknown")
    )
    if np.fmin.reduce(table.values, axis=None) < 0:
        return "continuous", "some values are negative"
    if any(np.isclose(sums, total, rtol=0.02).mean() > 0.9 for total in (1, 100)):
        return "abundance", "every sample has the same total"
    if _has_taxon_features(table):
        return "abundance", "the features look like taxa"
    if len(table.var) >= 20 and not (values % 1).any():
        return "counts", "the values are integers"
    if len(table.var) >= 20 and values.max() > 10 * MAX_LOG_VALUE:
        return "intensity", "the values are positive and not log-transformed"
    return "continuous", "the values look normalised"


def _has_taxon_features(table: Table) -> bool:
    """Return True if the feature ids, their column's header or a lineage column indicate taxa."""
    feature_sample = table.features[:200]
    if 2 * sum(_TAXON_ID.match(name) is not None for name in feature_sample) > len(feature_sample):
        return True
    return any(
        _TAXONOMY_COLUMN.fullmatch(to_alphanumeric(name)) for name in [table.id_header, *table.var]
    )


def _format_value_counts(cells: list[str]) -> str:
    counts = Counter(filter(None, cells)).most_common()
    if len(counts) > MAX_NUMERIC_CLASSES:
        return f"{len(counts):,} different values"
    return ", ".join(f"{quote_yaml(name)} {count}" for name, count in counts)


def _find_endpoint_features(joined: JoinedTable) -> dict[str, list[str]]:
    """Return time and status columns among the features of a table that is also the sheet."""
    if joined.sheet_path != joined.table.path:
        return {}
    return extract_endpoint_features(joined.table.features, joined.table.values)


def _propose_survival_outcome(
    sheet: dict[str, list[str]], candidates: dict[str, list[str]]
) -> list[str]:
    """Return the `outcome` lines for a time and status pair, if `sheet` has one.

    `candidates` are the columns that could be an outcome of another task.
    """
    pairs = find_endpoints(sheet)
    if combined := propose_time(sheet, pairs):
        status, time = combined
        used_columns = list_time_columns(time)
        other_pairs = [pair for pair in pairs if pair.status != status]
    elif pairs:
        (time, status), *other_pairs = pairs
        used_columns = [time]
    elif age_endpoint := propose_age_endpoint(sheet):
        status, time = age_endpoint
        used_columns, other_pairs = [time], []
    else:
        return []
    competing = propose_competing(sheet[status])
    other_statuses = sorted(set(sheet[status]) - {"", *competing})
    labels = " or ".join(map(quote_yaml, other_statuses))
    lines = [
        "outcome:",
        f"  column: {quote_yaml(status)}   # a guess: {_format_value_counts(sheet[status])}",
        f"  time: {_format_time(time)}   # with it, the task is survival",
        f"  positive:   # required: the label that marks an event, {labels}",
    ]
    if competing:
        lines.append(
            f"  competing: [{', '.join(map(quote_yaml, competing))}]   # a guess: the statuses "
            "that end follow-up and exclude the event"
        )
    if entry := propose_entry(sheet, time):
        used_columns.append(entry)
        lines.append(f"  entry: {quote_yaml(entry)}   # a guess: when observation began")
    if len(other_statuses) > 2:
        lines.append("  # classes: {event: [...], censored: [...]}   # with `positive: event`")
    lines += [
        f"  # column: {quote_yaml(other_status)}, with time: {quote_yaml(other_time)}"
        for other_time, other_status in other_pairs[:6]
    ]
    paired = {status, *used_columns, *(name for pair in pairs for name in pair)}
    unpaired = _propose_outcome(
        {name: cells for name, cells in candidates.items() if name not in paired}
    )
    return lines + [f"  # Or, without `time`: {line.strip()}" for line in unpaired[1:2]]


def _format_time(time: TimeColumns) -> str:
    if isinstance(time, TimeSpan):
        return f"{{start: {quote_yaml(time.start)}, end: {_format_time(time.end)}}}"
    names = list(map(quote_yaml, list_time_columns(time)))
    return names[0] if len(names) == 1 else f"[{', '.join(names)}]"


def _propose_outcome(sheet: dict[str, list[str]]) -> list[str]:
    values = {name: sorted(set(cells) - {""}) for name, cells in sheet.items()}
    class_columns = [
        name
        for name, cells in sheet.items()
        if 2 <= len(values[name]) <= min(MAX_NUMERIC_CLASSES, (len(cells) - cells.count("")) / 2)
    ]
    numeric_columns = [
        name
        for name in sheet
        if len(values[name]) > MAX_NUMERIC_CLASSES and all(map(is_number_like, values[name]))
    ]

    def get_sort_key(name: str) -> tuple[bool, bool, bool, int]:
        """Sort complete columns with typical outcome names first."""
        keyword_indices = [
            index
            for index, keyword in enumerate(OUTCOME_KEYWORDS)
            if keyword in to_alphanumeric(name)
        ]
        is_mostly_empty = 2 * sheet[name].count("") > len(sheet[name])
        return (
            is_mostly_empty,
            to_alphanumeric(name) not in OUTCOME_KEYWORDS,
            not keyword_indices,
            min(keyword_indices, default=0),
        )

    ranked_columns = sorted(class_columns, key=get_sort_key)
    ranked_columns += sorted(numeric_columns, key=get_sort_key)
    if not ranked_columns:
        return []
    best, *alternatives = ranked_columns
    lines = [
        "outcome:",
        f"  column: {quote_yaml(best)}   # a guess: {_format_value_counts(sheet[best])}",
    ]
    lines += [
        f"  # column: {quote_yaml(name)}   # {_format_value_counts(sheet[name])}"
        for name in alternatives[:6]
    ]
    names = [quote_yaml(name) for name in values[best]]
    if best in numeric_columns:
        return [*lines, "  task: regression"]
    if len(names) == 2:
        return [*lines, f"  positive:   # required: {names[0]} or {names[1]}"]
    return [*lines, f"  # classes: [{', '.join(names)}]   # keep only some; two need `positive`"]


def _propose_split(groups: dict[str, list[str]]) -> list[str]:
    if not groups:
        return ["# split:", "#   group: patient   # if several samples come from one subject"]
    first, *alternatives = (
        f"group: {quote_yaml(name)}   # {format_count(len(set(cells) - {''}), 'group')}, never "
        "split"
        for name, cells in groups.items()
    )
    return ["split:", f"  {first}", *(f"  # {line}" for line in alternatives)]
