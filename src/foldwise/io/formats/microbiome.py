"""The output of taxonomic and functional profilers, and of amplicon pipelines."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_examples
from foldwise.io.formats.base import ANY_COLUMN, Format, matches_prefix
from foldwise.io.formats.rows import get_row_annotation, replace_row_ids
from foldwise.io.lineages import RANK_LETTERS, is_all_ranks, parse_rank
from foldwise.io.names import find_duplicates, to_alphanumeric
from foldwise.io.table import (
    SAMPLES_IN_ROWS,
    ReadOptions,
    Table,
    assign_columns,
    build_findings,
    build_text_frame,
)
from foldwise.io.text.raw_table import RawTable

# HUMAnN's utilities append a name or `NO_NAME` to summary rows, as to any function.
_HUMANN_SUMMARY = r"((READS_)?UNMAPPED|UNINTEGRATED|UNGROUPED|UniRef\d+_unknown)(: [^|]*)?"
_HUMANN_STRATUM = r"(?![a-z]__?|(Bacteria|Archaea|Root)\|)[^|]+\|([gs]__[^|]+|unclassified)$"
_KRAKEN_ROW = r"(\d[^\t]*\t){3}((\d[^\t]*\t){2})?[URDKPCOFGS-]\d*\t\d[^\t]*\t[^\t]+$"


def _parse_metaphlan_preamble(table: Table, raw: RawTable, options: ReadOptions) -> Table:
    table = replace(table, database=raw.search_preamble(r"#(mpa_v\S+)"))
    # A profile has the line `#SampleID Metaphlan_Analysis`; users put their id in either cell.
    first_cell_id = raw.search_preamble(r"#(?!SampleID)(\S+)\tMetaphlan_Analysis")
    sample_id = first_cell_id or raw.search_preamble(r"#SampleID\t(?!Metaphlan)(\S+)")
    if sample_id and len(table.var) == 1:
        return replace(table, var=build_text_frame([sample_id]))
    return table


def _parse_motus_database(table: Table, raw: RawTable, options: ReadOptions) -> Table:
    return replace(
        table, database=raw.search_preamble(r"(?:gene database: *|database_version=)([^\s|]+)")
    )


def _disambiguate_taxon_names(table: Table, raw: RawTable, options: ReadOptions) -> Table:
    """Append the taxonomy id to each name that several taxa have."""
    duplicates = set(find_duplicates(table.obs.index))
    pairs = zip(table.obs.index, get_row_annotation(table, "taxonomyid"), strict=True)
    ids = [f"{name} (taxid {taxid})" if name in duplicates else name for name, taxid in pairs]
    return replace_row_ids(table, ids)


def _validate_bracken_rank(table: Table, options: ReadOptions) -> Table:
    """Reject any `data.rank` other than the rank that Bracken was run at."""
    if not options.rank or is_all_ranks(options.rank) or options.taxonomy:
        return table
    levels = {level[:1].lower() for level in table.var.get("taxonomy_lvl", [])}
    if levels != {RANK_LETTERS[parse_rank(options.rank)]}:
        raise UserError(
            f"data.rank: {table.path.name} is not at rank {options.rank}. Run Bracken at that rank."
        )
    return table


def _add_kraken_header(raw: RawTable) -> RawTable:
    """Add the header that a report lacks. `--report-minimizer-data` adds two columns."""
    if not matches_prefix(_KRAKEN_ROW, "\t".join(raw.header)):
        raise UserError(
            f"{raw.path}: is not a Kraken report; expected the tool's unedited output, with no "
            "header."
        )
    minimizers = ["minimizers", "distinct_minimizers"] if len(raw.header) == 8 else []
    header = ["percent", "clade", "direct", *minimizers, "rank_code", "taxonomy_id", "name"]
    return raw.insert_header(header)


def _select_kraken_rank(table: Table, raw: RawTable, options: ReadOptions) -> Table:
    """Select the rows of one rank code. Names are not unique, so each id includes its taxid."""
    rank = "all" if is_all_ranks(options.rank) else parse_rank(options.rank or "species")
    codes = table.obs["rank_code"].to_numpy()
    taxids = table.obs["taxonomy_id"].tolist()
    names = table.obs.index.tolist()
    ids = [
        "unclassified"
        if code == "U"
        else f"{name} (taxid {to_alphanumeric(taxid.removesuffix('.0'))})"
        for name, code, taxid in zip(names, codes, taxids, strict=True)
    ]
    table = replace(
        table, obs=build_text_frame(ids, {"label": names, "taxonomy_id": taxids}), rank=rank
    )
    if rank == "all":
        return table
    rank_code = "S1" if rank == "strain" else RANK_LETTERS[rank].upper()
    message = f"Selected the rank {rank}, with the clade reads of each taxon."
    return table.take(np.isin(codes, [rank_code, "U"])).add_findings(
        [Finding("rank-chosen", "note", message)]
    )


def _build_mothur_lineages(table: Table, raw: RawTable, options: ReadOptions) -> Table:
    """Rebuild lineages from a summary, whose taxa are depth-first and padded to equal depth."""
    cells = [cell.removesuffix(".0") for cell in get_row_annotation(table, "taxlevel")]
    levels = [int(cell) if re.fullmatch("[0-9]{1,2}", cell) else -1 for cell in cells]
    max_level = max(levels, default=0)
    level_pairs = pairwise([-1, *levels, 0])
    is_child = (
        current == previous + 1 for previous, current in level_pairs if previous != max_level
    )
    if max_level < 1 or min(levels) < 0 or "" in table.obs.index or not all(is_child):
        raise UserError(
            f"{raw.path}: the rows are not in depth-first order from Root, so the file was "
            "sorted, filtered or truncated. Use mothur's unedited summary."
        )
    lineage: list[str] = []
    ids = []
    for level, name in zip(levels, table.obs.index, strict=True):
        lineage[level:] = [name]
        ids.append(";".join(lineage[1:]))
    table = replace(table, obs=build_text_frame(ids, {"label": table.obs.index}))
    if options.rank:
        return table.take(np.array(levels) > 0)
    message = f"Selected the deepest level, {max_level}. `data.rank` selects another."
    return table.take(np.array(levels) == max_level).add_findings(
        [Finding("rank-chosen", "note", message)]
    )


def _drop_humann_strata(table: Table, options: ReadOptions) -> Table:
    """Drop the per-taxon strata: HUMAnN lists each function in total, and again for each taxon."""
    match_summary = re.compile(_HUMANN_SUMMARY, re.IGNORECASE).fullmatch
    is_stratum = np.array(["|" in name for name in table.features])
    is_summary = np.array([bool(match_summary(name.partition("|")[0])) for name in table.features])
    has_totals = (~is_stratum & ~is_summary).any()
    if has_totals and not is_all_ranks(options.rank):
        is_excluded = is_stratum
        template = "Dropped {} of single taxa, which the community totals already include"
    else:
        is_excluded = is_stratum & is_summary
        template = "Dropped {} of reads assigned to no function"
    findings = build_findings("features-left-out", table.var.index[is_excluded], "row", template)
    table = table.filter_features(~is_excluded).add_findings(findings)
    # A row id has the form `PWY-1: name`.
    labels = [id.replace(": NO_NAME", "").split(": ", 1)[-1] for id in table.features]
    return replace(table, var=assign_columns(table.var, {"label": labels}))


def _validate_sample_names(table: Table, raw: RawTable, options: ReadOptions) -> Table:
    default_names = [name for name in table.var.index if re.fullmatch(r"Sample #\d+", name)]
    if default_names and not any(default_names[0] in ids for ids in options.sample_ids):
        raise UserError(
            f"{raw.path}: the columns {format_examples(default_names, 2)} have default names; "
            "expected sample ids. Write the ids in the header, or read the single reports with a "
            "pattern such as 'reports/*.mpa'."
        )
    return table


def _select_distance_label(table: Table, raw: RawTable, options: ReadOptions) -> Table:
    """Select one label of a mothur shared file, whose tables have different widths."""
    if table.obs.shape[1] < 2:
        raise UserError(
            f"{raw.path}: lacks mothur's columns label and numOtus. Check `data.format`."
        )
    labels = table.obs.iloc[:, 0].to_numpy()
    otu_counts = table.obs.iloc[:, 1].to_numpy()
    layers = list(dict.fromkeys(labels))
    layer = options.select_layer(raw.path, layers, layers[0] if len(layers) == 1 else None)
    is_selected = labels == layer
    otu_count = otu_counts[is_selected][0]
    table = table.take(is_selected, slice(int(otu_count) if otu_count.isdecimal() else None))
    truncated_ids = table.obs.index[np.isnan(table.values).any(axis=1)].tolist()
    if truncated_ids:
        raise UserError(
            f"{raw.path}: the row of {format_examples(truncated_ids)} is truncated. Copy the file "
            "again."
        )
    return replace(table, obs=build_text_frame(table.samples), layer=layer)


FORMATS = [
    Format(
        "metaphlan",
        "abundance",
        header=r"#?clade_name\t|#SampleID\tMetaphlan",
        most_features=r"k__[^|;]*(\||\.p__|$)",
        annotation="ncbi_tax_id|clade_taxid|additional_species",
        layers={"profile": r"relative_abundance|Metaphlan2?_Analysis", "merged": ANY_COLUMN},
        postprocess_raw=_parse_metaphlan_preamble,
    ),
    Format(
        "motus",
        "abundance",
        header=r"#(consensus_taxonomy|mOTU)\t|mOTU\tTaxonomy\t",
        most_features=r".*_mOTU_v\d|mOTUv\d",
        annotation="ncbi_tax_id|consensus_taxonomy|taxonomy",
        summaries=r"-1|mOTUv[\d.]+_unassigned",
        postprocess_raw=_parse_motus_database,
    ),
    Format(
        "bracken",
        "abundance",
        header=r"name\ttaxonomy_id\ttaxonomy_lvl\t",
        layers={"reads": "(.+)_num|new_est_reads", "fractions": "(.+)_frac|fraction_total_reads"},
        has_lineages=False,
        postprocess_raw=_disambiguate_taxon_names,
        postprocess=_validate_bracken_rank,
    ),
    Format(
        "humann",
        "abundance",
        header=r"# ?(Gene Family|Pathway|Reaction)\b|#[^\t]*HUMAnN",
        any_feature=rf"{_HUMANN_STRATUM}|(READS_UNMAPPED|UNINTEGRATED|UNGROUPED)($|[:|])"
        r"|UNMAPPED: ",
        summaries=_HUMANN_SUMMARY,
        has_lineages=False,
        postprocess=_drop_humann_strata,
    ),
    Format(
        "kraken_mpa",
        "abundance",
        header=r"#Classification\t",
        most_features=r"(d__[^|;]*(\||$)|d_[^|;]+\|)",
        postprocess_raw=_validate_sample_names,
    ),
    Format(
        "kraken",
        "abundance",
        header=_KRAKEN_ROW,
        locate_table=_add_kraken_header,
        id="name",
        layers={"clade": "clade"},
        has_lineages=False,
        postprocess_raw=_select_kraken_rank,
    ),
    Format(
        "biom_tsv",
        "abundance",
        header=r"#OTU ?ID\t",
        annotation="taxonomy|consensus ?lineage|taxon|confidence",
        is_generic=True,
    ),
    Format(
        "mothur",
        "abundance",
        header=r"label\tGroup\tnum(Otus|ASVs)\t",
        id="Group",
        annotation="label|num(Otus|ASVs)",
        orientation=SAMPLES_IN_ROWS,
        is_ragged=True,
        postprocess_raw=_select_distance_label,
    ),
    Format(
        "mothur_summary",
        "abundance",
        header=r"taxlevel\trankID\ttaxon\t",
        id="taxon",
        annotation="taxlevel|rankID|daughterlevels|total",
        postprocess_raw=_build_mothur_lineages,
    ),
    Format("dada2", "abundance", most_features="[ACGTN]{50,}$", orientation=None),
]
