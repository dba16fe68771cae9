"""Pool the tables of several cohorts into one study."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from foldwise.core import scale_profile
from foldwise.core.findings import Finding, Level
from foldwise.core.messages import UserError, format_examples
from foldwise.io.join.feature_matching import check_databases, match_features
from foldwise.io.names import find_duplicates, normalize_name
from foldwise.io.table import Table, build_findings, build_text_frame, concatenate_tables


def pool_tables(tables: dict[str, Table]) -> tuple[Table, dict[str, str]]:
    """Return the pooled table, and the pooled name of each feature that was renamed.

    An absent taxon is zero; an absent gene or protein is missing.
    """
    if len({table.kind for table in tables.values()}) > 1:
        kinds = ", ".join(f"{name} is {table.kind}" for name, table in tables.items())
        raise UserError(f"data.kind: pooled tables must have the same kind, but {kinds}.")
    if duplicate_ids := find_duplicates(id for table in tables.values() for id in table.samples):
        raise UserError(
            f"data: the sample id {format_examples(duplicate_ids)} is in more than one table. "
            "Keep each sample once; if they are different samples, give them different ids."
        )
    tables, renamed = _unify_feature_names(tables)
    scale_findings = [
        finding for pair in combinations(tables, 2) for finding in _compare_scales(tables, pair)
    ]
    is_absent_zero = next(iter(tables.values())).kind == "abundance"
    pooled = concatenate_tables(_add_cohort_column(tables), 0 if is_absent_zero else np.nan)
    template = f"Lacks {{}} of the other tables, set to {'zero' if is_absent_zero else 'missing'}"
    findings = []
    for name, table in tables.items():
        absent_features = pooled.var.index.difference(table.var.index)
        level: Level = "warning" if len(absent_features) > len(table.var) else "note"
        table_findings = [
            *table.findings,
            *build_findings("features-absent", absent_features, "feature", template, level),
        ]
        findings += [replace(finding, text=f"{name}: {finding.text}") for finding in table_findings]
    findings += scale_findings + check_databases(table.database for table in tables.values())
    return pooled.add_findings(findings), renamed


def _unify_feature_names(tables: dict[str, Table]) -> tuple[dict[str, Table], dict[str, str]]:
    """Rename each feature to its name in the first table that has it."""
    (first_name, first_table), *other_tables = tables.items()
    pooled_ids = dict.fromkeys(first_table.features)
    unified_tables = {first_name: first_table}
    renamed = {}
    for name, table in other_tables:
        expected_ids, features = list(pooled_ids), table.features
        column_indices, findings = match_features(expected_ids, features, ())
        if (column_indices < 0).all():
            raise UserError(
                f"data: {first_name} and {name} have no feature in common. {first_name} has "
                f"{format_examples(expected_ids, 2)}, and {name} has "
                f"{format_examples(features, 2)}."
            )
        for pooled_id, column in zip(expected_ids, column_indices.tolist(), strict=True):
            if column >= 0 and features[column] != pooled_id:
                renamed[features[column]] = pooled_id
                features[column] = pooled_id
        var = build_text_frame(features, dict(table.var.items()))
        unified_tables[name] = replace(table, var=var).add_findings(findings)
        pooled_ids |= dict.fromkeys(features)
    return unified_tables, renamed


def _compare_scales(tables: dict[str, Table], pair: tuple[str, str]) -> list[Finding]:
    """Raise or warn as prediction would if either table were scored by the other's model."""
    first, second = (tables[name] for name in pair)
    common_features = first.var.index.intersection(second.var.index).sort_values()
    if common_features.empty or not len(first.obs) or not len(second.obs):
        return []
    kind = str(first.kind)
    names = f"{pair[0]} ({first.path.name})", f"{pair[1]} ({second.path.name})"
    column_indices = second.var.index.get_indexer(common_features)
    first_profile = scale_profile.compute_scale_profile(
        first.values, first.var.index.get_indexer(common_features), kind
    )
    second_profile = scale_profile.compute_scale_profile(second.values, column_indices, kind)
    try:
        scale_profile.validate_same_scale(first_profile, second_profile, kind, names)
        scale_profile.validate_same_scale(second_profile, first_profile, kind, (names[1], names[0]))
    except UserError as error:
        raise UserError(f"data: the tables cannot be pooled. {error}") from None
    is_present = np.ones(len(common_features), bool)
    return scale_profile.check_log_base(
        first_profile, second.values, column_indices, is_present, kind, names
    )


def _add_cohort_column(tables: dict[str, Table]) -> list[Table]:
    """Add a `cohort` column, and unify column names that differ only in case so that they align."""
    spellings, cohort_tables = {"cohort": "cohort in the sheet"}, []
    for name, table in tables.items():
        columns = {}
        for column in table.obs:
            canonical = spellings.setdefault(normalize_name(column), column)
            is_collision = canonical != column and canonical in table.obs
            columns[column if is_collision else canonical] = table.obs[column]
        obs = build_text_frame(table.samples, columns | {"cohort": [name] * len(table.obs)})
        cohort_tables.append(replace(table, obs=obs))
    return cohort_tables
