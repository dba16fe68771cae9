"""Match the study's `feature_sets`, a GMT file or a taxonomic rank, to each table's features."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from foldwise.config.ingest_config import DataSettings
from foldwise.config.names import merge_assay_findings
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_count, format_examples, suggest_name
from foldwise.data.feature_sets import MIN_SET_SIZE, FeatureSets
from foldwise.data.samples import Assay
from foldwise.io.gmt import NamedSet, read_gmt
from foldwise.io.join.dataset import Dataset
from foldwise.io.join.sources import resolve_study_sources
from foldwise.io.lineages import RANKS, Lineage
from foldwise.io.names import normalize_name
from foldwise.io.tables.annotation import strip_version
from foldwise.io.tables.taxa import read_lineages


def read_feature_sets(
    dataset: Dataset, study: DataSettings, tables: Mapping[str, Assay]
) -> tuple[dict[str, FeatureSets], list[Finding]]:
    """Return the sets of each of `tables` that has any, and notes on how many matched."""
    if study.feature_sets is None:
        return {}, []
    if isinstance(study.feature_sets, Path):
        feature_sets = _read_gmt_sets(study.feature_sets, study.data[0].encoding, tables)
    else:
        feature_sets = _read_taxon_sets(study.feature_sets, dataset, study)
    findings = {
        name: [_describe_matches(feature_sets[name], tables[name])] for name in feature_sets
    }
    return {name: item for name, item in feature_sets.items() if item}, merge_assay_findings(
        findings
    )


def _describe_matches(feature_sets: FeatureSets, table: Assay) -> Finding:
    matched_count = len(set(feature_sets.feature_indices.tolist()))
    text = (
        f"`feature_sets` has {format_count(len(feature_sets), 'set')} of at least {MIN_SET_SIZE} "
        f"of the table's features, covering {matched_count:,} of its {len(table.features):,}."
    )
    return Finding("feature-sets", "note", text)


def _read_gmt_sets(
    path: Path, encoding: str | None, tables: Mapping[str, Assay]
) -> dict[str, FeatureSets]:
    named_sets = read_gmt(path, encoding)
    keys = {
        member: _to_key(member) for member in set().union(*(item.members for item in named_sets))
    }
    feature_sets = {}
    for name, table in tables.items():
        indices_by_key = _index_features(table, set(keys.values()))
        _validate_descriptions(path, named_sets, indices_by_key)
        members = {
            (item.name, item.description): {
                index for member in item.members for index in indices_by_key.get(keys[member], ())
            }
            for item in named_sets
        }
        feature_sets[name] = FeatureSets.from_members(members)
    if not any(feature_sets.values()):
        table = next(iter(tables.values()))
        raise UserError(
            f"feature_sets: no set of {path.name} has {MIN_SET_SIZE} of the table's features, by "
            f"id or by label. It lists {format_examples(sorted(named_sets[0].members), 3)}, and "
            f"the table has {format_examples(table.display_names, 3)}. Set `data.annotation` to a "
            "table of each feature's id and its name in the sets."
        )
    return feature_sets


def _to_key(name: str) -> str:
    return normalize_name(strip_version(name))


def _index_features(table: Assay, member_keys: set[str]) -> dict[str, list[int]]:
    """Return the feature indices by label or, if more ids than labels are members, by id.

    Using both would mismatch an id that is an outdated symbol, and now another gene's.
    """
    candidates = [list(map(_to_key, names)) for names in (table.display_names, table.features)]
    keys = max(candidates, key=lambda keys: sum(key in member_keys for key in keys))
    indices_by_key: dict[str, list[int]] = {}
    for index, key in enumerate(keys):
        indices_by_key.setdefault(key, []).append(index)
    return indices_by_key


def _validate_descriptions(
    path: Path, named_sets: Sequence[NamedSet], indices_by_key: Mapping[str, list[int]]
) -> None:
    """Raise if the file lacks the column of descriptions, so that each set would lose a member."""
    features = [
        item.description
        for item in named_sets
        if _to_key(item.description) in indices_by_key
        and item.description not in item.members
        and not item.description.isdigit()  # may be a count, beside Entrez ids
    ]
    if 4 * len(features) > len(named_sets):
        raise UserError(
            f"{path}: its second column has features, such as {format_examples(features, 3)}, "
            "where a GMT file has each set's description. Insert that column; it may be empty."
        )


def _read_taxon_sets(rank: str, dataset: Dataset, study: DataSettings) -> dict[str, FeatureSets]:
    if rank.casefold() not in RANKS:
        raise UserError(
            f"feature_sets: '{rank}' is not a taxonomic rank. {suggest_name(rank, RANKS)} Write a "
            f"file of that name as ./{rank}."
        )
    rank, feature_sets = rank.casefold(), {}
    for name, sources in resolve_study_sources(study).items():
        var = dataset.tables[name].var
        columns = {str(column): var[column].tolist() for column in var}
        lineages: list[Lineage] = [{}] * len(var)
        for source in sources.values():  # each pooled cohort's taxonomy may lack some features
            source_lineages = read_lineages(
                var.index.tolist(), columns, source.taxonomy, source.encoding
            )
            lineages = [old or new for old, new in zip(lineages, source_lineages, strict=True)]
        feature_sets[name] = _group_taxa(lineages, rank)
    if not any(feature_sets.values()):
        raise UserError(
            f"feature_sets: no {rank} has {MIN_SET_SIZE} of the table's features. Give a rank "
            "above the table's own and, unless its ids are lineages, set `data.taxonomy`."
        )
    return {name: item for name, item in feature_sets.items() if item}


def _group_taxa(lineages: Sequence[Lineage], rank: str) -> FeatureSets:
    """Return a set per taxon of `rank`, described by its higher ranks, as names can repeat."""
    higher_ranks = RANKS[: RANKS.index(rank)]
    members: dict[tuple[str, str], list[int]] = {}
    for index, lineage in enumerate(lineages):
        if rank in lineage:
            parents = "; ".join(name for level, name in lineage.items() if level in higher_ranks)
            members.setdefault((lineage[rank], parents), []).append(index)
    return FeatureSets.from_members(members)
