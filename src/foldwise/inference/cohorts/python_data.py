"""Convert the arguments of the Python API to `Samples`. pandas is imported on first use."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, TypedDict

import numpy as np

from foldwise.config.data import SourceSection
from foldwise.config.load import validate_section
from foldwise.config.names import get_assay_name, merge_assay_findings
from foldwise.core.arrays import Array, parse_numbers, scatter_rows
from foldwise.core.column_schema import ColumnSchema
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_examples
from foldwise.core.survival_labels import CENSORED_SUFFIX
from foldwise.data.matching import match_new_samples
from foldwise.data.outcomes.base import Outcome
from foldwise.data.samples import Assay, Design, Samples
from foldwise.inference.cohorts import requirements
from foldwise.inference.model import Model
from foldwise.io.names import match_name

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

    from foldwise.inference.cohorts.new_sheet import NewSheet

type TableData = AnnData | pd.DataFrame
type Data = TableData | Mapping[str, TableData]


class SheetOptions(TypedDict, total=False):
    """The study keys that `predict` and `adapt` accept for the sheet columns of new samples."""

    missing_values: Sequence[object] | Mapping[str, Sequence[object]]
    verified_columns: Sequence[str]
    shared_batches: bool
    date_order: Literal["day_first", "month_first"]


def build_source_options(options: SheetOptions, kind: str | None = None) -> SourceSection:
    """Validate `options`. Python writes numbers with a decimal point."""
    if unknown_keys := sorted(options.keys() - SheetOptions.__optional_keys__):
        raise TypeError(f"got an unexpected keyword argument '{unknown_keys[0]}'")
    return validate_section(SourceSection, {**options, "kind": kind, "decimal": "point"}, "")


def convert_to_samples(
    data: Data, model: Model, model_name: str, mapping: Mapping[str, str], options: SourceSection
) -> tuple[Samples, list[Finding]]:
    """Return `data` as unlabelled samples, and the findings about its values.

    An assay's table serves all its ranks, unless `data` has a key such as `gut/genus`. `options`
    describe the sheet columns, and their `kind` overrides that of the training data.
    """
    from foldwise.io.tables.values import check_scale_and_missing

    tables = _get_tables_by_name(data, model, model_name)
    required_features = {*requirements.list_feature_identifiers(model), *mapping}
    sheet_columns = requirements.list_sheet_columns(model, model_name)
    training_kinds = requirements.get_table_kinds(model, map(get_assay_name, tables))
    schemas = requirements.list_required_schemas(model, model_name)
    sheet_findings: list[Finding] = []
    parts: dict[str, Samples] = {}
    findings: dict[str, list[Finding]] = {}
    for name, training_kind in training_kinds.items():
        table = tables.get(name, tables.get(get_assay_name(name)))
        if table is None:
            raise UserError(f"The model also reads '{name}'. Add a table with that name.")
        metadata = _get_sample_frame(table)
        _validate_rows_aggregated(metadata, model.get_read_options(name).get("read_as"))
        columns = [match for column in sheet_columns for match in match_name(column, metadata)]
        assay = _build_assay(table, options.kind or training_kind, columns, required_features)
        ids = [str(sample) for sample in metadata.index]
        findings[name] = []
        if assay.values.size:
            findings[name] = check_scale_and_missing(assay.values, assay.kind, ids)
        design = Design.from_ids(np.array(ids, object), model.outcome)
        sheet = _read_sheet(metadata[list(dict.fromkeys(columns))], schemas, options)
        sheet_findings += [finding for finding in sheet.findings if finding not in sheet_findings]
        parts[name] = Samples(replace(design, groups=sheet.groups), {name: assay}, sheet.columns)
    if len(parts) == 1:
        return parts[name], findings[name] + sheet_findings
    return _join_samples(parts, model.outcome), merge_assay_findings(findings) + sheet_findings


def _get_tables_by_name(data: Data, model: Model, model_name: str) -> Mapping[str, TableData]:
    if isinstance(data, Mapping):
        return data
    modalities = getattr(data, "mod", None)  # a MuData
    if isinstance(modalities, Mapping):
        return {name: table for name, table in modalities.items() if name in model.assay_names}
    return {requirements.get_single_assay(model, model_name): data}


def _get_sample_frame(table: TableData) -> pd.DataFrame:
    """Return `table` itself or its `obs`, in memory and with string column names."""
    import pandas as pd

    frame = table if isinstance(table, pd.DataFrame) else table.obs
    return (frame if isinstance(frame, pd.DataFrame) else frame.to_memory()).rename(columns=str)


def _validate_rows_aggregated(metadata: pd.DataFrame, row_selection: str | None) -> None:
    """Raise if `metadata` has several rows per `sum_by` value. The Python API does not sum them."""
    sum_by = json.loads(row_selection or "{}").get("sum_by")
    if not sum_by:
        return
    if any(metadata[column].duplicated().any() for column in match_name(sum_by, metadata)):
        raise UserError(
            f"The model was trained on rows summed by '{sum_by}', but one {sum_by} has several "
            "rows here. Sum them first, or use the `foldwise` command, which does."
        )


def _build_assay(
    table: TableData, kind: str, sheet_columns: Sequence[str], required_features: Collection[str]
) -> Assay:
    """Return the features of `table`: a DataFrame's numeric columns, or an AnnData's `X`."""
    import pandas as pd

    if isinstance(table, pd.DataFrame):
        non_features = [column for column in sheet_columns if column not in required_features]
        frame = table.rename(columns=str).drop(columns=non_features)
        frame = _select_numeric_columns(frame, required_features)
        values = frame.to_numpy(np.float32, na_value=np.nan)
        return Assay(values, np.array(list(frame.columns), object), kind)
    matrix = table.X
    if matrix is None:
        raise UserError("The AnnData's X is None. Assign the layer to score to X.")
    values = np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, np.float32)
    features = np.array(list(table.var_names), object)
    return Assay(values, features, kind, database=table.uns.get("database"))


def _select_numeric_columns(
    frame: pd.DataFrame, required_features: Collection[str]
) -> pd.DataFrame:
    """Return the numeric columns of `frame`, after parsing its non-numeric `required_features`.

    pandas stores a column as objects if it contains `None` or "NA".
    """
    from foldwise.io.sheets.reader import SheetReader
    from foldwise.io.sheets.sheet import to_text_frame

    object_columns = [
        name for name in frame.select_dtypes(exclude="number") if name in required_features
    ]
    text, converted = SheetReader(to_text_frame(frame[object_columns])), {}
    for name in object_columns:
        cells = text.read_text(name, "the table")
        converted[name] = parse_numbers(cells)
        if non_numeric := cells[np.isnan(converted[name]) & (cells != "")].tolist():
            raise UserError(
                f"The feature '{name}' contains '{non_numeric[0]}'; expected a number or NaN."
            )
    return frame.assign(**converted).select_dtypes("number")


def _read_sheet(
    metadata: pd.DataFrame, schemas: Sequence[ColumnSchema], options: SourceSection
) -> NewSheet:
    from foldwise.inference.cohorts.new_sheet import read_new_sheet
    from foldwise.io.sheets.missing_codes import blank_missing_values
    from foldwise.io.sheets.reader import SheetReader
    from foldwise.io.sheets.sheet import to_text_frame

    codes = {schema.name: schema.missing_values for schema in schemas}
    frame = blank_missing_values(
        to_text_frame(metadata), options, SourceSection(missing_values=codes)
    )
    return read_new_sheet(SheetReader(frame, {"": options}), schemas)


def check_labels(model: Model, outcome: Outcome, options: SourceSection) -> list[Finding]:
    """Warn, or raise, if the labels in `outcome` are in another unit than the training set's."""
    from foldwise.inference.cohorts.new_sheet import check_new_outcome

    schemas = requirements.list_required_schemas(model, model.primary_model)
    return check_new_outcome(outcome, schemas, options.verified_columns, [])


def _join_samples(parts: Mapping[str, Samples], outcome: Outcome) -> Samples:
    """Outer-join the single-table `parts` on sample id, in order of first appearance."""
    for name, part in parts.items():
        if len(set(part.design.ids)) < len(part):
            raise UserError(f"{name}: has duplicate sample ids; joining tables needs unique ids.")
    ids = list(dict.fromkeys(sample for part in parts.values() for sample in part.design.ids))
    row_by_id = {sample: row for row, sample in enumerate(ids)}
    assays: dict[str, Assay] = {}
    sheet: dict[str, Array] = {}
    groups = np.array([f"\t{sample}" for sample in ids], object)
    for name, part in parts.items():
        row_indices = np.array([row_by_id[sample] for sample in part.design.ids], int)
        assays[name] = replace(
            part.assays[name],
            values=scatter_rows(len(ids), row_indices, part.assays[name].values),
            measured_mask=scatter_rows(len(ids), row_indices, True),
        )
        is_grouped = part.design.groups != "\t" + part.design.ids
        groups[row_indices[is_grouped]] = part.design.groups[is_grouped]
        for column, cells in part.sheet.items():
            merged = sheet.setdefault(column, np.full(len(ids), "", object))
            merged[row_indices] = np.where(merged[row_indices] == "", cells, merged[row_indices])
    design = Design.from_ids(np.array(ids, object), outcome)
    return Samples(replace(design, groups=groups), assays, sheet)


def add_labels(
    samples: Samples, labels: Iterable[object], missing_values: Sequence[str] = ()
) -> Samples:
    """Return `samples` with `labels`. A Series is matched by index, anything else by position.

    A survival label is a pair `(time, event)`. A label in `missing_values` is unknown.
    """
    import pandas as pd

    if isinstance(labels, pd.DataFrame):
        labels = pd.Series(list(labels.itertuples(index=False)), labels.index)
    if isinstance(labels, pd.Series):
        labels = labels.rename(index=str).reindex(samples.design.ids.tolist())
    cells = np.array([_format_label(label, samples.outcome) for label in labels], object)
    if len(cells) != len(samples):
        raise UserError(f"labels: got {len(cells):,} for {len(samples):,} samples.")
    cells[np.isin(cells, list(missing_values))] = ""
    outcome = samples.outcome.parse_labels(cells)
    if unknown_labels := sorted(set(cells[~outcome.is_labelled]) - {""}):
        raise UserError(f"labels: the model does not predict {format_examples(unknown_labels)}.")
    return match_new_samples(replace(samples, design=replace(samples.design, outcome=outcome)))


def _format_label(label: object, outcome: Outcome) -> str:
    """Return `label` as it would be written in a sample sheet."""
    import pandas as pd

    if isinstance(label, tuple):
        if len(label) != 2 or not (pd.isna(label[1]) or label[1] in (0, 1)):
            raise UserError(f"labels: {label} is not a time and an event, True or False.")
        if any(map(pd.isna, label)):
            return ""
        time, has_event = label
        return f"{time}" if has_event else f"{time}{CENSORED_SUFFIX}"
    if pd.isna(label):
        return ""
    if outcome.horizons:
        raise UserError(
            "labels: give each sample's time and its event, as a pair or in two columns."
        )
    if str(label) not in outcome.classes:  # pandas converts 1 to 1.0 in a column with NaN
        return str(label).removesuffix(".0")
    return str(label)
