"""The table of each feature set's importance on held-out samples."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from foldwise.config.names import uses_covariates
from foldwise.core.arrays import Array
from foldwise.data.feature_sets import MIN_SET_SIZE, FeatureSets
from foldwise.data.samples import Assay, Samples
from foldwise.evaluation.associations import compute_fdr
from foldwise.evaluation.held_out_contributions import SlowExplanationError
from foldwise.evaluation.importance import ImportanceAccumulator
from foldwise.evaluation.results.feature_tables import drop_single_assay_column, iter_fold_models
from foldwise.evaluation.results.study_outputs import StudyOutputs
from foldwise.evaluation.set_enrichment import (
    HeldOutCovariances,
    compute_set_statistics,
    find_representatives,
)

_MAX_REPEAT_COUNT = 5
_TOP_MEMBER_COUNT = 5
_COLUMNS = [
    *("set", "size", "importance", "z", "p", "fdr", "inflation", "top_features", "folded_into"),
    *("description", "assay"),
]


def build_feature_set_table(
    outputs: StudyOutputs, samples: Samples, importance: ImportanceAccumulator
) -> pd.DataFrame:
    """Return the sets, the most enriched first. It has no rows if none could be tested."""
    if not outputs.ingested.feature_sets:
        return pd.DataFrame()
    table = pd.DataFrame(columns=_COLUMNS)
    # The omics model or, if it is too slow to explain, the first that is not.
    for name in (name for name in outputs.model.names if not uses_covariates(name)):
        folds = iter_fold_models(outputs, list(outputs.repeats)[:_MAX_REPEAT_COUNT])
        try:
            covariances = HeldOutCovariances.from_folds(
                folds, name, samples, outputs.ingested.batches
            )
        except SlowExplanationError:
            continue
        feature_sets = outputs.ingested.feature_sets
        table = rank_feature_sets(
            feature_sets, samples, covariances, importance.find_kept_features(name)
        )
        table = table.assign(model=name)
        break
    return drop_single_assay_column(outputs, table)


def rank_feature_sets(
    sets_by_table: Mapping[str, FeatureSets],
    samples: Samples,
    covariances: HeldOutCovariances,
    is_kept: Array,
) -> pd.DataFrame:
    """Test each table's sets against its features that `is_kept`, a mask over all assays."""
    parts = []
    for table, feature_sets in sets_by_table.items():
        columns = samples.get_column_slice(table)
        kept_indices = np.flatnonzero(is_kept[columns])
        part = _test_sets(
            feature_sets, samples.assays[table], kept_indices, columns.start, covariances
        )
        if not part.empty:
            parts.append(part.assign(assay=table))
    if not parts:
        return pd.DataFrame(columns=_COLUMNS)
    rows = pd.concat(parts, ignore_index=True).sort_values("z", ascending=False, kind="stable")
    return rows.assign(fdr=compute_fdr(rows["p"].to_numpy()))[_COLUMNS]


def _test_sets(
    feature_sets: FeatureSets,
    table: Assay,
    kept_indices: Array,
    first_column: int,
    covariances: HeldOutCovariances,
) -> pd.DataFrame:
    """Return a row for each of `feature_sets` that has enough features among `kept_indices`."""
    positions = np.full(len(table.features), -1)
    positions[kept_indices] = np.arange(len(kept_indices))
    all_members = [positions[indices][positions[indices] >= 0] for indices in feature_sets.members]
    set_indices = np.flatnonzero([len(indices) >= MIN_SET_SIZE for indices in all_members])
    if not len(set_indices):
        return pd.DataFrame()
    members = [all_members[index] for index in set_indices]
    statistics = compute_set_statistics(covariances, first_column + kept_indices, members)
    labels = table.display_names[kept_indices]
    rows = pd.DataFrame(
        {
            "set": feature_sets.names[set_indices],
            "description": feature_sets.descriptions[set_indices],
            "size": list(map(len, members)),
            "importance": statistics.importances.astype(np.float32),
            "z": statistics.z_scores.astype(np.float32),
            "p": statistics.p_values,
            "inflation": statistics.inflation_factors.astype(np.float32),
            "top_features": [
                _format_top_features(labels[indices], statistics.feature_importances[indices])
                for indices in members
            ],
        }
    ).sort_values("z", ascending=False, kind="stable")
    representatives = find_representatives([members[index] for index in rows.index])
    is_folded = representatives != np.arange(len(rows))
    return rows.assign(folded_into=np.where(is_folded, rows["set"].to_numpy()[representatives], ""))


def _format_top_features(labels: Array, importances: Array) -> str:
    order = np.argsort(-importances, kind="stable")[: np.count_nonzero(importances > 0)]
    return "; ".join(list(dict.fromkeys(labels[order]))[:_TOP_MEMBER_COUNT])
