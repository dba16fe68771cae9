"""Match expected features, of a model or of a table to pool, to another table's by name."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Array
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_count, format_examples
from foldwise.io.names import index_by_unique_key, make_r_name

NUMBERED_IDS_MESSAGE = (
    "Features were matched by numbered ids, which are comparable only if both tables come from "
    "the same clustering or denoising run. Match by sequence or taxonomy instead."
)
_ENSEMBL_VERSION = re.compile(r"^(ENS[A-Z]*[GTPE]\d+)[._]\d+([._-]\d+)?")
"""GENCODE's annotation for GRCh37 writes a second number after the version."""
_UNNAMED_TAXON = re.compile(
    r"(?i)((uncultured|unclassified|unidentified|unknown|other|bacterium|organism|metagenome|gut"
    r"|incertae|sedis|sp|na)[_.]*)*"
)
_RUN_SPECIFIC_ID = re.compile(r"(?i)(asv|z?otu|denovo|seq|sv|cluster)[ _.-]?\d+")


def _parse_last_element(name: str) -> tuple[str, str]:
    """Return the rank letter ("" if absent) and the taxon of the last element of a lineage."""
    if not re.match("[a-z]__?", name):
        return "", name.replace(" ", "_")
    last = re.split("[|;]", name.rstrip("|; "))[-1].strip().replace(" ", "_")
    prefix = re.match("([a-z])__?", last)
    return (prefix[1], last[prefix.end() :]) if prefix else ("", last)


def _is_same_taxon(first: str, second: str) -> bool:
    """Return True if the ranks are compatible and the taxon has a specific name.

    Higher ranks are ignored because databases rename them, so `uncultured` cannot be matched.
    """
    (rank, taxon) = _parse_last_element(first)
    (other_rank, _) = _parse_last_element(second)
    return (rank == other_rank or not (rank and other_rank)) and not _UNNAMED_TAXON.fullmatch(taxon)


def _strip_version(name: str) -> str:
    return _ENSEMBL_VERSION.sub(r"\1", name)


def _replace_underscores(name: str) -> str:
    return " ".join(name.replace("_", " ").split())


def _get_last_taxon(name: str) -> str:
    return _parse_last_element(name)[1]


@dataclass(frozen=True)
class _MatchRule:
    description: str
    key: Callable[[str], str]
    """Two names match if they have the same key and no other name has it."""
    is_allowed: Callable[[str, str], bool] = lambda first, second: True


_MATCH_RULES = [
    _MatchRule("without their Ensembl version", _strip_version),
    _MatchRule("after R's make.names", make_r_name),
    _MatchRule("by the last element of their lineage", _get_last_taxon, _is_same_taxon),
    _MatchRule(
        "by the last element of their lineage, after R's make.names",
        lambda name: make_r_name(_get_last_taxon(name)),
        _is_same_taxon,
    ),
]


def match_features(
    expected_ids: Sequence[str],
    table_ids: Sequence[str],
    mapped_ids: Collection[str],
    labels: Sequence[str] = (),
) -> tuple[Array, list[Finding]]:
    """Return the index in `table_ids` of each of `expected_ids` (-1 if absent), and findings.

    Inexact matches must be one-to-one. `labels` has the expected features' labels, which the table
    may use instead of their ids. `mapped_ids` are those of `table_ids` that a mapping assigned, and
    which are therefore comparable between runs.
    """
    column_indices, findings = _match_exactly(expected_ids, table_ids), []
    label_by_id = dict(zip(expected_ids, labels, strict=False))
    label_rule = _MatchRule(
        "by their labels", lambda name: _replace_underscores(label_by_id.get(name, name))
    )
    for rule in [*_MATCH_RULES, label_rule] if labels else _MATCH_RULES:
        unmatched_indices = np.flatnonzero(column_indices < 0)
        unused_indices = np.setdiff1d(np.arange(len(table_ids)), column_indices)
        if not len(unmatched_indices) or not len(unused_indices):
            break
        expected_by_key = _index_names(expected_ids, unmatched_indices, rule.key)
        column_by_key = _index_names(table_ids, unused_indices, rule.key)
        renamings = []
        for key, index in expected_by_key.items():
            column = column_by_key.get(key)
            if column is not None and rule.is_allowed(expected_ids[index], table_ids[column]):
                column_indices[index] = column
                renamings.append(f"{table_ids[column]} → {expected_ids[index]}")
        if renamings:
            message = f"{format_count(len(renamings), 'feature')} matched {rule.description}."
            findings.append(Finding("features-renamed", "note", message, renamings))

    matched_indices = np.flatnonzero(column_indices >= 0).tolist()
    unmapped = [
        expected_ids[index]
        for index in matched_indices
        if table_ids[column_indices[index]] not in mapped_ids
    ]
    numbered = [name for name in unmapped if _RUN_SPECIFIC_ID.fullmatch(name)]
    if 2 * len(numbered) > len(matched_indices):
        findings.append(Finding("numbered-ids", "warning", NUMBERED_IDS_MESSAGE, numbered))
    return column_indices, findings


def _match_exactly(expected_ids: Sequence[str], names: Sequence[str]) -> Array:
    counts = Counter(names)
    if duplicates := [name for name in expected_ids if counts[name] > 1]:
        raise UserError(
            "More than one feature of the table is named "
            f"{format_examples(duplicates)}; expected one column for each of the model's features."
        )
    column_by_name = {name: column for column, name in enumerate(names)}
    return np.array([column_by_name.get(name, -1) for name in expected_ids], int)


def _index_names(
    names: Sequence[str], indices: Array, get_key: Callable[[str], str]
) -> dict[str, int]:
    keys = [get_key(names[index]) for index in indices]
    return index_by_unique_key(indices.tolist(), keys)


def check_databases(databases: Iterable[str | None]) -> list[Finding]:
    """Return a warning if the tables declare different reference databases."""
    database_names = sorted({name for name in databases if name})
    if len(database_names) < 2:
        return []
    message = (
        "The tables were made with different reference databases. Renamed taxa count as absent."
    )
    return [Finding("databases-differ", "warning", message, database_names)]
