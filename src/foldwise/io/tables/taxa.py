"""Select one rank from a table of all ranks, or aggregate features to a rank."""

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_count, format_examples
from foldwise.io import lineages
from foldwise.io.formats import registry as formats
from foldwise.io.formats.matrices import read_artifact_member
from foldwise.io.lineages import RANK_LETTERS, RANKS, Lineage, Ranks
from foldwise.io.names import is_missing, match_name, to_alphanumeric
from foldwise.io.sheets.sheet import Columns, read_columns, reindex_columns
from foldwise.io.table import ReadOptions, Table, build_findings, build_text_frame
from foldwise.io.tables.features import aggregate_features, assign_labels
from foldwise.io.text.compression import detect_container

_LINEAGE_COLUMNS = ("taxonomy", "taxon", "consensuslineage", "lineage")
_NUMBERED_RANK = re.compile(r"(rank|taxonomy)\d+")
_AMBIGUOUS_RANK_NAMES = ("domain", "class", "order", "family")
_MAX_UNRESOLVED_FRACTION = 0.1
"""The largest fraction of lineages with unresolved ranks at which a rank can be selected."""


@dataclass(frozen=True)
class _Taxon:
    """One feature's lineage."""

    elements: list[str]
    ranks: Ranks
    is_resolved: bool = True
    """False if the ranks cannot be inferred. Only the first name then has a rank: kingdom."""

    @cached_property
    def lineage(self) -> Lineage:
        return lineages.build_lineage(self.elements, self.ranks)

    @property
    def last_rank(self) -> str | None:
        last_index = len(self.elements) - 1
        return self.ranks[last_index] if last_index < len(self.ranks) else None

    @cached_property
    def label(self) -> str:
        if self.is_resolved:
            return lineages.format_short_name(self.lineage)
        names = [name for name in map(lineages.parse_taxon_name, self.elements) if name]
        return names[-1].replace("_", " ")


def is_lineage(name: str) -> bool:
    return lineages.is_prefixed(name) or lineages.has_leading_domain(name)


def apply_rank(table: Table, options: ReadOptions) -> Table:
    """Return `table` at `data.rank`, with features labelled by their lineages if they have any."""
    if not len(table.var):
        return table
    if not formats.get_format(table.format).has_lineages and not options.taxonomy:
        return table
    # Lineages without prefixes are parsed only if `data.rank` is set.
    is_accepted = is_lineage if options.rank else lineages.is_prefixed
    subsample = table.features[:: max(1, len(table.var) // 200)]
    if 2 * sum(map(is_accepted, subsample)) > len(subsample):
        return _apply_rank_from_ids(table, options)
    return _apply_rank_from_annotation(table, options)


def read_lineages(
    features: list[str], columns: Columns, taxonomy: Path | None, encoding: str | None
) -> list[Lineage]:
    """Return each feature's lineage: from its id, else from `taxonomy`, else from `columns`."""
    if 2 * sum(map(is_lineage, features)) > len(features):
        return [taxon.lineage for taxon in _parse_taxa(features)]
    if taxonomy:
        columns = _read_taxonomy(taxonomy, features, encoding)
    columns_by_name = {to_alphanumeric(name): cells for name, cells in columns.items()}
    taxa = _parse_rank_columns(columns_by_name) or _parse_lineage_column(columns_by_name)
    return [taxon.lineage for taxon in taxa] or [{} for _ in features]


def _apply_rank_from_annotation(table: Table, options: ReadOptions) -> Table:
    features = table.features
    if options.taxonomy:
        columns = _read_taxonomy(options.taxonomy, features, options.encoding)
    else:
        columns = {name: table.var[name].tolist() for name in table.var}
    rank = None if lineages.is_all_ranks(options.rank) else options.rank
    if rank and rank.casefold() not in RANKS and match_name(rank, columns):
        keys = ["" if is_missing(cell) else cell for cell in columns[match_name(rank, columns)[0]]]
        return _sum_by_key(table, keys, keys, rank)

    columns_by_name = {to_alphanumeric(name): cells for name, cells in columns.items()}
    column_taxa = _parse_rank_columns(columns_by_name)
    taxa = column_taxa or _parse_lineage_column(columns_by_name)
    if taxa and rank:
        source_path = options.taxonomy or table.path
        # PR2 supplies its rank names, and lists some orders as families.
        if column_taxa and "supergroup" not in columns_by_name:
            _validate_rank_columns(taxa, source_path)
        table = _check_unresolved_ranks(table, taxa, source_path)
        return _sum_taxa(table, taxa, lineages.parse_rank(rank))
    if rank and not options.is_cohort:
        raise UserError(
            f"data.rank: the features of {table.path.name}, such as "
            f"{format_examples(features, 2)}, have no lineage. Set `data.taxonomy` to a table of "
            "lineages, or remove `rank`."
        )
    if not taxa:
        return table
    pairs = zip(features, taxa, strict=True)
    return assign_labels(table, [_format_label(taxon.label, id) for id, taxon in pairs])


def _format_label(label: str, id: str) -> str:
    if not label or label in id:
        return ""
    # A prefix of a hash or a sequence is enough to identify it.
    return f"{label} ({id if len(id) <= 16 else id[:12]})"


def _apply_rank_from_ids(table: Table, options: ReadOptions) -> Table:
    taxa = _parse_taxa(table.features)
    table = assign_labels(table, [taxon.label for taxon in taxa])
    if lineages.is_all_ranks(options.rank):
        return replace(table, rank="all")
    # QIIME's collapsed tables count each read once; MetaPhlAn and Kraken count it at every rank.
    element_paths = {tuple(taxon.elements) for taxon in taxa}
    has_parent = [
        tuple(taxon.elements[:-1]) in element_paths for taxon in taxa if len(taxon.elements) > 1
    ]
    has_semicolons = any(";" in name for name in table.features)
    is_stacked = sum(has_parent) > 0.9 * len(has_parent) or not has_semicolons
    if not options.rank and not is_stacked:
        return table
    present_ranks = {taxon.last_rank for taxon in taxa}
    is_single_rank = len(present_ranks) == 1 and present_ranks.isdisjoint({None, "strain"})
    if not options.rank and is_single_rank and not options.is_multi_file:
        return replace(table, rank=present_ranks.pop())

    rank = lineages.parse_rank(options.rank or "species")
    table = _check_unresolved_ranks(table, taxa, table.path)
    if is_stacked:
        is_at_rank = np.array([taxon.last_rank == rank for taxon in taxa])
        # A single sample's profile may have no taxon as deep as `rank`.
        is_above_rank = options.is_multi_file and not any(rank in taxon.lineage for taxon in taxa)
        if is_at_rank.any() or is_above_rank:
            return _filter_to_rank(table, is_at_rank, rank)
        if any(has_parent):
            raise _build_absent_rank_error(table, rank, present_ranks)
    keys = [
        _truncate_lineage_id(id, taxon, rank)
        for id, taxon in zip(table.features, taxa, strict=True)
    ]
    return _sum_taxa(table, taxa, rank, keys)


def _filter_to_rank(table: Table, is_at_rank: np.ndarray, rank: str) -> Table:
    table = replace(table.filter_features(is_at_rank), rank=rank)
    if is_at_rank.all() or not is_at_rank.any():
        return table
    excluded_rows = format_count(int((~is_at_rank).sum()), "row")
    message = f"Selected the rank {rank}, and dropped {excluded_rows} of other ranks."
    return table.add_findings([Finding("rank-chosen", "note", message)])


def _truncate_lineage_id(id: str, taxon: _Taxon, rank: str) -> str:
    """Return the prefix of `id` down to `rank`, which equals the id in a table of that rank."""
    ends = [match.start() for match in lineages.SEPARATOR.finditer(id)] + [len(id)]
    included_ranks = _get_ranks_down_to(rank)
    segments = zip(ends, taxon.elements, taxon.ranks, strict=False)
    named_ends = [
        end
        for end, element, element_rank in segments
        if element_rank in included_ranks and lineages.parse_taxon_name(element)
    ]
    return id[: named_ends[-1]] if named_ends else id


def _get_ranks_down_to(rank: str) -> Sequence[str]:
    return RANKS[: RANKS.index(rank) + 1]


def _build_absent_rank_error(
    table: Table, rank: str, present_ranks: Collection[str | None]
) -> UserError:
    choices = ", ".join(candidate for candidate in RANKS if candidate in present_ranks)
    return UserError(
        f"{table.path}: has no taxa at rank {rank}. Set `data.rank` to one of: {choices}."
    )


def _sum_taxa(table: Table, taxa: list[_Taxon], rank: str, keys: list[str] | None = None) -> Table:
    """Sum the features to `rank`.

    Those unnamed at `rank` are grouped by their deepest named rank.
    """
    included_ranks = _get_ranks_down_to(rank)
    truncated = [
        {level: name for level, name in taxon.lineage.items() if level in included_ranks}
        for taxon in taxa
    ]
    if not any(rank in lineage for lineage in truncated):
        raise _build_absent_rank_error(
            table, rank, {level for taxon in taxa for level in taxon.lineage}
        )
    if keys is None:
        keys = [
            "|".join(f"{RANK_LETTERS[level]}__{name}" for level, name in lineage.items())
            for lineage in truncated
        ]
    labels = [
        lineages.format_short_name(lineage) + ("" if rank in lineage else " (unclassified)")
        for lineage in truncated
    ]
    return _sum_by_key(table, keys, labels, rank)


def _sum_by_key(table: Table, keys: list[str], labels: list[str], rank: str) -> Table:
    unassigned_ids = [id for id, key in zip(table.features, keys, strict=True) if not key]
    message = f"Summed {format_count(len(keys), 'feature')} to the rank {rank}."
    findings = [
        Finding("rank-chosen", "note", message),
        *build_findings(
            "no-lineage", unassigned_ids, "feature", "Counted {} with no lineage as unassigned"
        ),
    ]
    table = replace(table, var=build_text_frame(table.features, {"label": labels}), rank=rank)
    unassigned_pattern = re.compile(r"(?i)([kd]__(unassigned|unknown|unclassified))?")
    keys = ["unassigned" if unassigned_pattern.fullmatch(key) else key for key in keys]
    table = aggregate_features(table, keys, lambda values: np.nansum(values, axis=1))
    return table.add_findings(findings)


def _parse_taxa(texts: Sequence[str]) -> list[_Taxon]:
    elements_by_text = {text: lineages.split_lineage(text) for text in dict.fromkeys(texts)}
    lineage_ranks = lineages.infer_ranks(list(elements_by_text.values()))
    taxa = {}
    for (text, elements), ranks in zip(elements_by_text.items(), lineage_ranks, strict=True):
        is_resolved = ranks is not None
        taxa[text] = _Taxon(elements, ranks or lineages.infer_kingdom_rank(elements), is_resolved)
    return [taxa[text] for text in texts]


def _parse_lineage_column(columns_by_name: Columns) -> list[_Taxon]:
    for name in _LINEAGE_COLUMNS:
        if name in columns_by_name:
            return _parse_taxa(columns_by_name[name])
    # Importers that do not know the ranks split a lineage into numbered columns.
    element_columns = [
        cells
        for name, cells in columns_by_name.items()
        if _NUMBERED_RANK.fullmatch(name) or lineages.has_rank_prefix(next(filter(None, cells), ""))
    ]
    if len(element_columns) < 2:
        return []
    return _parse_taxa([";".join(row) for row in zip(*element_columns, strict=True)])


def _parse_rank_columns(columns_by_name: Columns) -> list[_Taxon]:
    ranks = [rank for rank in RANKS if rank in columns_by_name]
    if len(ranks) == 1 and ranks[0] in _AMBIGUOUS_RANK_NAMES:
        return []
    rows = zip(*(columns_by_name[rank] for rank in ranks), strict=True)
    return [_Taxon(list(row), ranks) for row in rows]


def _validate_rank_columns(taxa: list[_Taxon], source_path: Path) -> None:
    """Reject rank columns that were named by position, as DADA2 does regardless of the database."""
    if lineages.has_mislabelled_ranks([taxon.lineage for taxon in taxa]):
        longest = max((taxon.lineage for taxon in taxa), key=len)
        example = ", ".join(f"{rank} '{name}'" for rank, name in longest.items())
        raise UserError(
            f"{source_path}: the ranks cannot be inferred, because the taxa contradict their "
            f"column names: {example}. Name each column after the rank that it contains."
        )


def _check_unresolved_ranks(table: Table, taxa: list[_Taxon], source_path: Path) -> Table:
    """Warn about lineages with unresolved ranks.

    Raise `UserError` above `_MAX_UNRESOLVED_FRACTION`.
    """
    unresolved_indices = [index for index, taxon in enumerate(taxa) if not taxon.is_resolved]
    if len(unresolved_indices) > _MAX_UNRESOLVED_FRACTION * len(taxa):
        longest = max((taxa[index].elements for index in unresolved_indices), key=len)
        raise UserError(
            f"{source_path}: the ranks cannot be inferred for lineages such as "
            f"'{';'.join(longest)}', which have no prefixes and may not run from kingdom to "
            "species. Add prefixes such as `g__`, or give `data.taxonomy` one column per rank, or "
            "set `data.rank: all`."
        )
    template = (
        "The ranks of {} cannot be inferred, so each counts as unclassified within its kingdom"
    )
    ids = table.var.index[unresolved_indices]
    return table.add_findings(build_findings("ranks-unknown", ids, "lineage", template, "warning"))


def _read_taxonomy(path: Path, features: list[str], encoding: str | None) -> Columns:
    """Return the columns of the taxonomy table, with rows in the order of `features`."""
    if detect_container(path) == "qza":
        data = read_artifact_member(
            path, r"FeatureData\[Taxonomy\]", "taxonomy.tsv", "FeatureData[Taxonomy]"
        )
        rows = csv.reader(data.decode(errors="replace").splitlines(), delimiter="\t")
        columns = {name: list(cells) for name, *cells in zip(*rows, strict=False)}
    else:
        columns = read_columns(path, encoding=encoding)
    feature_ids = set(features)
    id_column = max(columns, key=lambda name: len(feature_ids.intersection(columns[name])))
    ids = columns.pop(id_column)
    if feature_ids.isdisjoint(ids):
        raise UserError(
            f"{path}: lists none of the table's features. Its first column has "
            f"{format_examples(ids, 3)}, and the table {format_examples(features, 3)}."
        )
    return reindex_columns(features, ids, columns)
