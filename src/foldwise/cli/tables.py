"""Read the input tables of `predict` and `adapt` with the reader options of the model's study."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from foldwise.cli.arguments import parse_file_arguments
from foldwise.config.data import CohortOutcomeSection, OutcomeSection, SourceSection
from foldwise.config.load import validate_section
from foldwise.config.names import OMICS, get_assay_name
from foldwise.core.findings import Finding
from foldwise.core.messages import UnscorableError, UserError, format_examples
from foldwise.data.samples import Samples
from foldwise.inference.cohorts.reading import CohortReader, build_cohort_samples
from foldwise.inference.cohorts.requirements import get_single_assay, get_table_kinds
from foldwise.inference.model import Model
from foldwise.io.join.cohort import read_mapping
from foldwise.io.join.sources import TableSource, list_modalities


def _assign_files_to_assays(
    arguments: list[str], model: Model, model_name: str, encoding: str | None
) -> dict[str, Path]:
    """Return the file of each assay."""
    named, unnamed = parse_file_arguments(arguments)
    if not unnamed:
        return named
    if len(arguments) > 1:
        hint = "Pass a sample sheet with --samples."
        if model.assay_names != [OMICS]:
            names = format_examples(model.assay_names, 8)
            hint = f"Write each as name=file, with the names {names}. {hint}"
        raise UserError(f"{unnamed[-1]}: is one of several tables, but has no name. {hint}")
    assays = [
        assay for assay in model.assay_names if assay in list_modalities(unnamed[0], encoding)
    ]
    return dict.fromkeys(assays or [get_single_assay(model, model_name)], unnamed[0])


def build_sources(args: Namespace, model: Model, model_name: str) -> dict[str, TableSource]:
    """Return the source of each table, by the study's table name."""
    files = _assign_files_to_assays(args.tables, model, model_name, args.encoding)
    kinds = get_table_kinds(model, files)
    ranked_tables = [table for table in kinds if model.get_read_options(table).get("rank")]
    sources = {}
    for table, kind in kinds.items():
        assay, training_options = get_assay_name(table), model.get_read_options(table)
        options = {key: getattr(args, key, None) for key in SourceSection.model_fields}
        options |= {"table": files[assay], "kind": options["kind"] or kind}
        options["rank"] = args.rank or training_options.get("rank")
        if ranked_tables and table not in ranked_tables:  # `--taxonomy` is for the other assays
            options["taxonomy"] = None
        if list_modalities(files[assay], args.encoding):
            options["preferred_layer"] = training_options.get("layer", assay)
        sources[table] = validate_section(TableSource, options, args.command)
    return sources


def read_new_samples(
    args: Namespace, model: Model, model_name: str, sources: dict[str, TableSource]
) -> tuple[Samples, list[Finding], dict[str, str]]:
    """Return the samples, the findings from reading them, and the mapping from `--mapping`."""
    mapping = read_mapping(args.mapping, args.encoding) if args.mapping else {}
    reader = CohortReader.from_model(model, model_name)
    reader = replace(reader, feature_ids=[*reader.feature_ids, *mapping])
    if args.event:
        reader = reader.with_explicit_event()
    dataset = reader.read(sources, _build_outcome_section(args, model))
    samples, findings = build_cohort_samples(dataset, model, model_name)
    return samples, findings, mapping


def locate_error(error: UserError, args: Namespace, model: Model, samples: Samples) -> UserError:
    """Return `error` with the tables' names, and with `--taxonomy` if a table seems to need it."""
    message = f"{' '.join(args.tables)}: {error}"
    for schema in model.feature_schemas.values():
        rank, table = (
            model.get_read_options(schema.table).get("rank"),
            samples.assays.get(schema.table),
        )
        if not isinstance(error, UnscorableError) or args.taxonomy or table is None:
            continue
        if rank not in (None, "all") and set(schema.features).isdisjoint(table.features):
            return UserError(
                f"{message} The model's features are taxa at the rank '{rank}': if the table has "
                "OTUs or ASVs, pass their lineages with --taxonomy."
            )
    return UserError(message)


def _build_outcome_section(args: Namespace, model: Model) -> OutcomeSection | None:
    """Return the study's `outcome` section with the command line's overrides."""
    outcome = dict(model.read_options.get("outcome", {}))
    if (args.time or args.time_start or args.event) and "time" not in outcome:
        raise UserError("--time, --time-start and --event are for a model of survival.")
    if args.time_start and not args.time:
        raise UserError("--time-start needs --time, the column of end dates.")
    time = args.time[0] if args.time and len(args.time) == 1 else args.time
    if args.time_start:
        time = {"start": args.time_start, "end": args.time}
    overrides = {"column": args.outcome, "time": time, "positive": args.event}
    outcome |= {key: value for key, value in overrides.items() if value}
    if args.event:
        outcome.pop("classes", None)
    if not outcome:
        return None
    follow_up = {"positive": args.event, "competing": args.competing, "entry": args.entry}
    section = validate_section(OutcomeSection, outcome, args.command).override_follow_up(
        validate_section(CohortOutcomeSection, follow_up, args.command)
    )
    if not args.classes:
        return section
    return section.model_copy(update={"classes": _parse_classes(args.classes, model)})


def _parse_classes(arguments: list[str], model: Model) -> dict[str, list[str]]:
    """Return the labels of each class in the values of `--class`."""
    if not model.classes:
        raise UserError("--class is for a model of classes.")
    classes: dict[str, list[str]] = {}
    for argument in arguments:
        name, _, label = argument.rpartition("=")
        if not name or not label:
            raise UserError(f"--class {argument}: expected CLASS=LABEL.")
        classes.setdefault(name, []).append(label)
    return classes
