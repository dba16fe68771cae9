"""Write a copy of a study's input files with one fold's test samples replaced by noise."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd

from foldwise.config.data import format_time_name
from foldwise.config.load import validate_section
from foldwise.config.schema import StudyConfig
from foldwise.config.settings import Options
from foldwise.core.annotated_data import get_matrix
from foldwise.core.arrays import Array
from foldwise.core.disk import require_free_space
from foldwise.data.ingest.columns import read_covariate
from foldwise.data.outcomes.base import Outcome
from foldwise.data.samples import build_outcome
from foldwise.io.join.dataset import Dataset
from foldwise.io.join.sources import Sources, TableSource

TEST_ONLY_FEATURE = "only in held-out samples"
_ID_COLUMN = "audited sample"
_ENTRY_COLUMN = "audited entry"


def write_perturbed_study(
    dataset: Dataset, is_test: Array, study: StudyConfig, directory: Path
) -> tuple[StudyConfig, Sources]:
    """Write the perturbed files to `directory`, and return the study and sources that read them.

    Samples marked by `is_test` get random values, labels and covariates, and a feature that only
    they have.
    """
    rng, ids, sources = np.random.default_rng(0), dataset.adata.obs_names, {}
    stratify = study.split.stratify if isinstance(study.split.stratify, list) else []
    used_columns = (study.split.group_column, study.batch, *stratify, *study.covariates)
    sheet = pd.DataFrame(
        {name: dataset.get_column(name, "audit") for name in used_columns if name}, ids
    )
    # A column in several roles keeps its text, and is converted again.
    for name in set(study.covariates) - {study.split.group_column, study.batch, *stratify}:
        sheet[name] = read_covariate(dataset.reader, name)[0]
    verified_columns = [*sheet, study.outcome.column]
    if study.outcome.time:
        verified_columns.append(format_time_name(study.outcome.time))
    date_order = next(iter(dataset.sheet_options.values())).date_order
    for number, (name, table) in enumerate(dataset.tables.items()):
        file = f"table{number}.h5ad"
        # HDF5 crashes on a full disk.
        require_free_space(
            directory, 4 * table.n_obs * table.n_vars + 128 * sum(table.shape) + 500_000
        )
        _perturb_table(table, is_test[dataset.has_table(name)], rng).write_h5ad(directory / file)
        data: Options = {
            "table": file,
            "samples": "samples.tsv",
            "id_column": _ID_COLUMN,
            "rank": "all",
            "decimal": "point",
            "date_order": date_order,
            "verified_columns": verified_columns,
        }
        data |= {"kind": table.uns["kind"], "features": {"keep": dataset.keep_features.get(name)}}
        sources[name] = {"": validate_section(TableSource, data, "audit", directory)}

    for column in {*study.covariates, study.batch} - {study.split.group_column, None}:
        sheet.loc[is_test, column] = rng.choice(sheet[column], int(is_test.sum()))
    perturbed_outcome = build_outcome(study.outcome, dataset.outcome).scramble_rows(is_test, rng)
    outcome_config = _add_outcome_columns(perturbed_outcome, sheet, study)
    sheet.to_csv(directory / "samples.tsv", sep="\t", index_label=_ID_COLUMN)
    folds = pd.Series(is_test.astype(int), ids, name="fold")
    folds.to_csv(directory / "folds.tsv", sep="\t", index_label="sample")

    split = {"scheme": "given", "file": "folds.tsv", "group": study.split.group or "none"}
    content = {
        "data": data,
        "outcome": outcome_config,
        "split": split | {"stratify": study.split.stratify},
        "covariates": study.covariates,
        "batch": study.batch,
        "allow_duplicates": True,
    }
    return validate_section(StudyConfig, content, "audit", directory), sources


def _perturb_table(
    table: anndata.AnnData, is_test: Array, rng: np.random.Generator
) -> anndata.AnnData:
    x = np.hstack([get_matrix(table), np.zeros((table.n_obs, 1), np.float32)])
    x[is_test] = rng.permuted(x[is_test], axis=1) * rng.integers(1, 4, x[is_test].shape, np.int8)
    x[is_test, -1] = np.nanmax(np.abs(x))
    var = pd.DataFrame(index=[*table.var_names, TEST_ONLY_FEATURE])
    return anndata.AnnData(x, obs=table.obs[[]], var=var)


def _add_outcome_columns(outcome: Outcome, sheet: pd.DataFrame, study: StudyConfig) -> Options:
    """Add the columns of `outcome` to `sheet`, and return the `outcome` section that reads them."""
    section, columns = study.outcome, outcome.truth_columns
    outcome_config = section.model_dump() | {"classes": list(section.classes or ()) or None}
    if not section.time:
        sheet[section.column] = columns["truth"]
        return outcome_config
    time_column = format_time_name(section.time)
    sheet[section.column], sheet[time_column] = columns["event"], columns["time"]
    outcome_config |= {"time": time_column, "classes": None, "positive": "1"}
    if section.competing:
        sheet[section.column] = np.where(columns["competing"] == "1", "2", columns["event"])
        outcome_config["competing"] = ["2"]
    if section.entry:  # under another name, as the study's column may also be a covariate
        sheet[_ENTRY_COLUMN], outcome_config["entry"] = columns["entry"], _ENTRY_COLUMN
    return outcome_config
