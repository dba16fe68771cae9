"""Detection of repeated subjects that a split would put in both training and test sets.

A column is a subject identifier if its levels are distributed like subjects, and their samples are
similar. docs/methods.md gives the rules.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Array, encode_labels, parse_numbers
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_examples
from foldwise.data.checks import column_roles
from foldwise.data.checks.clusters import find_tight_clusters
from foldwise.data.checks.inputs import CheckInputs
from foldwise.data.checks.level_design import SubjectRule, select_subject_rule, summarize_levels
from foldwise.data.checks.outcome_levels import (
    follows_trajectory,
    has_design_values,
    restates_outcome,
)
from foldwise.data.checks.within_group_similarity import compute_within_level_similarity
from foldwise.data.factors import (
    count_groups_per_level,
    cross_factors,
    encode_levels,
    find_first_indices,
)
from foldwise.io.names import find_duplicates

_MIN_IDENTIFIABILITY = 0.7
"""Below this, leakage raises the AUC to at most about 0.6, even with ten subjects."""

_LEAKAGE_MESSAGE = (
    "With one subject's samples in both training and test sets, the estimate is optimistic."
)
_TCGA_PATIENT = re.compile(r"TCGA[-.]\w\w[-.]\w{4}")
_ID_TOKEN = re.compile(r"\d+|[^\W\d_]+")


@dataclass(frozen=True)
class SubjectCandidate:
    """A possible subject identifier: a sample sheet column, or a part of the sample ids."""

    column: str
    """Empty for a part of the ids."""
    cells: Array
    reason: str
    """A clause that follows the repeated values in a message; empty if the name suffices."""
    is_ambiguous: bool = False
    """The levels could equally be a few batches with one outcome each."""

    def __str__(self) -> str:
        source = f"the column '{self.column}'" if self.column else "a part of the sample ids"
        repeats = format_examples(find_duplicates(filter(None, self.cells)), 3)
        return f"{source} looks like subject ids: it repeats {repeats}{self.reason}"

    @property
    def advice(self) -> str:
        if self.column:
            return f"Set `group: {self.column}` under `split`"
        return "Add a column of subjects to the sheet and name it in `split.group`"


def check_repeated_subjects(
    study: CheckInputs, group_column: str | None, unit_column: str | None
) -> list[Finding]:
    """Raise `UserError` if the split would divide subjects, or warn if that is uncertain.

    `group_column` is `split.group`: a column, "none" if the samples are declared independent, or
    None. `unit_column` is the column whose levels are held out in turn.
    """
    name_candidate = _find_candidate_by_name(study, unit_column)
    if name_candidate and group_column is None:
        raise UserError(_format_error(name_candidate))
    candidate = _find_candidate_by_similarity(study, unit_column)
    if candidate and candidate.is_ambiguous and not name_candidate:
        return [_build_few_units_warning(candidate)]
    if candidate and group_column is None:
        raise UserError(_format_error(candidate))
    if (
        candidate
        and group_column in study.columns
        and _should_replace_group(study, group_column, candidate)
    ):
        raise UserError(
            f"split.group: '{group_column}' does not keep each subject in one group, as "
            f"{candidate}. {_LEAKAGE_MESSAGE} {candidate.advice}{_format_alternative(candidate)}."
        )
    if candidate:
        text = (
            f"The split may divide subjects, as {candidate}. {_LEAKAGE_MESSAGE} {candidate.advice}."
        )
        return [Finding("subjects-divided", "warning", text)]
    if name_candidate and group_column in study.columns:
        text = (
            f"The groups of '{group_column}' may divide subjects, as {name_candidate}. If those "
            "are the same subjects, name a column in `split.group` that keeps each subject in one "
            "group."
        )
        return [Finding("subjects-divided", "warning", text)]
    return _check_unexplained_clusters(study)


def _build_few_units_warning(candidate: SubjectCandidate) -> Finding:
    text = (
        f"The split may divide replicated units, such as cell lines, as {candidate}. Each has "
        "nearly one outcome, so a model can score well by recognising them, whether they are units "
        f"or batches. {candidate.advice}, unless they are biological subtypes."
    )
    return Finding("subjects-divided", "warning", text)


def _format_error(candidate: SubjectCandidate) -> str:
    return (
        f"split.group: {candidate}. {_LEAKAGE_MESSAGE} {candidate.advice}, or set `group: none` if "
        "the samples are independent."
    )


def _format_alternative(candidate: SubjectCandidate) -> str:
    if candidate.column:
        return ", or remove that column from the sheet if its samples are independent"
    return ""


def _find_candidate_by_name(study: CheckInputs, unit_column: str | None) -> SubjectCandidate | None:
    for name, cells in sorted(study.columns.items()):
        is_named = name != unit_column and column_roles.is_subject_column(name, cells.tolist())
        if not is_named or not _is_divided(encode_levels(cells), study.design.group_codes):
            continue
        # A name such as `set_id` or `timepoint_id` does not say what it identifies.
        is_explicit = column_roles.is_subject_name(name) or column_roles.are_subject_codes(cells)
        summary = summarize_levels(study, encode_levels(cells), study.design.group_codes)
        if is_explicit or not (
            summary.is_block_design or restates_outcome(study.design.outcome, cells)
        ):
            return SubjectCandidate(name, cells, "")
    matches = [_TCGA_PATIENT.match(sample) for sample in study.design.ids]
    patients = np.array([match[0] if match else "" for match in matches], object)
    if _is_divided(encode_levels(patients), study.design.group_codes):
        return SubjectCandidate("", patients, ", which name TCGA patients")
    return None


def _is_divided(level_codes: Array, groups: Array) -> bool:
    """Return True if some level has samples in more than one of `groups`."""
    return bool((count_groups_per_level(level_codes, groups) > 1).any())


def _find_candidate_by_similarity(
    study: CheckInputs, unit_column: str | None
) -> SubjectCandidate | None:
    """Return the subject-like column with the highest similarity, preferring unambiguous ones."""
    best, best_rank = None, (False, 0.0)
    seen_partitions = set()
    if unit_column in study.columns:
        seen_partitions.add(_get_partition_key(encode_levels(study.columns[unit_column])))
    for name, cells in _iter_candidate_columns(study):
        level_codes = encode_levels(cells)
        if (partition := _get_partition_key(level_codes)) in seen_partitions:
            continue
        seen_partitions.add(partition)
        groups = study.design.group_codes
        rule = select_subject_rule(name, summarize_levels(study, level_codes, groups))
        if rule is None:
            continue
        z = _compute_subject_z(study, name, cells, groups, rule)
        if z and (not rule.is_ambiguous, z) > best_rank:
            reason = (
                f", and samples with the same one of its {level_codes.max() + 1:,} values are much "
                "more similar than other samples with the same outcome"
            )
            best = SubjectCandidate(name, cells, reason, rule.is_ambiguous)
            best_rank = (not rule.is_ambiguous, z)
    return best


def _get_partition_key(level_codes: Array) -> bytes:
    """Return a key that is equal for factors that partition the samples identically."""
    return find_first_indices(level_codes)[encode_labels(level_codes)].tobytes()


def _iter_candidate_columns(study: CheckInputs) -> Iterator[tuple[str, Array]]:
    """Yield the name and cells of each candidate column, and of parts of the sample ids.

    Subject-like names come first, because only the first of equivalent columns is tested.
    """
    for name in sorted(sorted(study.columns), key=column_roles.is_subject_name, reverse=True):
        if not column_roles.is_subtype_name(name):
            yield name, study.columns[name]
    ids = study.design.ids
    tokens = [list(_ID_TOKEN.finditer(sample)) for sample in ids]
    # Try id prefixes that end at a leading or trailing token, as in P07_visit2, and the last token,
    # as in the cell barcode AAACCTG-7.
    for token_index in (0, 1, 2, 3, 4, -2, -3):
        prefixes = [
            _extract_prefix(token_index, sample, id_tokens)
            for sample, id_tokens in zip(ids, tokens, strict=True)
        ]
        if len(set(prefixes)) < len(prefixes):
            yield "", np.array(prefixes, object)
    yield "", np.array([id_tokens[-1][0] if id_tokens else "" for id_tokens in tokens], object)


def _extract_prefix(token_index: int, sample_id: str, tokens: list[re.Match[str]]) -> str:
    """Return `sample_id` up to the end of token `token_index`, or all of it if it is shorter."""
    if -len(tokens) <= token_index < len(tokens):
        return sample_id[: tokens[token_index].end()]
    return sample_id


def _compute_subject_z(
    study: CheckInputs, name: str, cells: Array, groups: Array, rule: SubjectRule
) -> float:
    """Return the similarity z-score if `cells` are subjects that `groups` divides, else 0."""
    level_codes = encode_levels(cells)
    similarity = compute_within_level_similarity(
        study, level_codes, groups, is_ordered=not name or _is_numeric(cells)
    )
    if (
        similarity.z < rule.min_z
        or similarity.identifiability < _MIN_IDENTIFIABILITY
        or similarity.correlation < rule.min_correlation
    ):
        return 0.0
    if not column_roles.is_subject_name(name) and (
        restates_outcome(study.design.outcome, cells) or follows_trajectory(study, level_codes)
    ):
        return 0.0
    return similarity.z


def _is_numeric(cells: Array) -> bool:
    return not np.isnan(parse_numbers(cells[cells != ""])).any()


def _should_replace_group(
    study: CheckInputs, group_column: str, candidate: SubjectCandidate
) -> bool:
    """Return True if `candidate` is the better grouping. Two crossed factors are both valid."""
    groups, level_codes = study.design.group_codes, encode_levels(candidate.cells)
    is_present = level_codes >= 0
    if not _is_divided(groups[is_present], level_codes[is_present]):
        return True
    if column_roles.is_subject_name(candidate.column) != column_roles.is_subject_name(group_column):
        return column_roles.is_subject_name(candidate.column)
    singletons = np.arange(len(groups))
    rule = select_subject_rule(group_column, summarize_levels(study, groups, singletons))
    cells = study.columns[group_column]
    return rule is None or not _compute_subject_z(study, group_column, cells, singletons, rule)


def _check_unexplained_clusters(study: CheckInputs) -> list[Finding]:
    cluster_labels = find_tight_clusters(study)
    if cluster_labels is None:
        return []
    summary = summarize_levels(study, cluster_labels, study.design.group_codes)
    # With no column to report, even a few clusters matter if each has a single outcome.
    if select_subject_rule("", summary) is None and not summary.has_single_outcomes:
        return []
    if any(
        _matches_clusters(encode_levels(cells), cluster_labels) for cells in study.columns.values()
    ):
        return []
    if _are_outcome_ranges(study, cluster_labels) or follows_trajectory(study, cluster_labels):
        return []
    return [_build_cluster_warning(study, cluster_labels)]


def _are_outcome_ranges(study: CheckInputs, cluster_labels: Array) -> bool:
    """Return True if the clusters keep together the replicates of each time point or dose."""
    if not has_design_values(study.design.outcome):
        return False
    mask = cluster_labels >= 0
    value_codes = encode_labels(study.encoded_targets[mask, 0])
    common_pair_count = _count_pairs(cross_factors(value_codes, cluster_labels[mask]))
    return common_pair_count > 0.75 * _count_pairs(value_codes)


def _matches_clusters(level_codes: Array, cluster_labels: Array) -> bool:
    """Return True if `level_codes` and `cluster_labels` are similar partitions."""
    mask = (cluster_labels >= 0) & (level_codes >= 0)
    if not mask.any():
        return False
    level_codes, cluster_labels = level_codes[mask], cluster_labels[mask]
    common_pair_count = _count_pairs(cross_factors(level_codes, cluster_labels))
    return common_pair_count > 0.5 * max(_count_pairs(level_codes), _count_pairs(cluster_labels))


def _count_pairs(level_codes: Array) -> int:
    sizes = np.bincount(level_codes)
    return int((sizes * (sizes - 1) // 2).sum())


def _build_cluster_warning(study: CheckInputs, cluster_labels: Array) -> Finding:
    sizes = np.bincount(cluster_labels[cluster_labels >= 0])
    noun = "samples" if study.design.group_count == len(cluster_labels) else "groups"
    subject = f"The {sizes.sum():,} {noun}"
    if sizes.sum() < study.design.group_count:
        subject = f"{sizes.sum():,} {noun} that were compared, of {study.design.group_count:,},"
    text = (
        f"{subject} fall into {len(sizes):,} tight clusters that no sheet column explains, as "
        f"repeated subjects would. {_LEAKAGE_MESSAGE} A split by cluster would have {len(sizes):,} "
        f"independent units instead of {sizes.sum():,}, with wider intervals and probably a lower "
        "score. If a cluster's samples have a common source, add a column for it and name it in "
        "`split.group`"
    )
    cluster_ids = [study.design.ids[cluster_labels == label] for label in np.flatnonzero(sizes > 1)]
    return Finding("tight-clusters", "warning", text, [_format_cluster(ids) for ids in cluster_ids])


def _format_cluster(ids: Array) -> str:
    if len(ids) <= 4:
        return " ≈ ".join(ids)
    return f"{' ≈ '.join(ids[:3])} and {len(ids) - 3:,} more"
