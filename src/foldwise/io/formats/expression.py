"""The output of RNA-seq quantification tools."""

import re
from dataclasses import replace

from foldwise.core.messages import UserError
from foldwise.io.formats.base import Format, build_header_pattern
from foldwise.io.paths import get_file_stem
from foldwise.io.table import ReadOptions, Table
from foldwise.io.text.raw_table import RawTable

_STRANDS = ("unstranded", "forward", "reverse")


def _validate_strand(table: Table, raw: RawTable, options: ReadOptions) -> Table:
    """Reject the wrong strand, whose counts look plausible but include few of the reads."""
    if "unstranded" not in table.obs:
        return table
    is_gene = [not name.startswith("N_") for name in table.obs.index]
    unstranded_total = sum(
        int(cell) for cell in table.obs["unstranded"][is_gene] if cell.isdecimal()
    )
    if table.values[is_gene].sum() < 0.2 * unstranded_total:
        raise UserError(
            f"{raw.path}: the {table.layer} strand has under 20% of the unstranded reads. Set "
            "`data.layer` to the other strand, or to `unstranded`."
        )
    return table


def _infer_kind_from_file_name(table: Table, raw: RawTable, options: ReadOptions) -> Table:
    """Infer the kind from the file name: nf-core's counts, TPM and lengths have the same layout."""
    is_counts = re.search("(gene|transcript)_counts", get_file_stem(raw.path))
    return replace(table, kind="counts") if is_counts else table


FORMATS = [
    Format(
        "featurecounts",
        "counts",
        header=r"Geneid\tChr\tStart\tEnd\tStrand\tLength\t",
        annotation="Chr|Start|End|Strand|Length",
    ),
    Format(
        "star",
        "counts",
        header=r"N_unmapped(\t\d+){3}$",
        any_feature="N_noFeature$",
        annotation="|".join(_STRANDS),
        layers={name: name for name in _STRANDS},
        implied_header=("", *_STRANDS),
        postprocess_raw=_validate_strand,
    ),
    Format(
        "gdc",
        "counts",
        header=build_header_pattern(
            "gene.id|#?gene", "unstranded", "stranded.first", "stranded.second"
        ),
        id="gene.id|#?gene",
        layers={
            "unstranded": "unstranded",
            "stranded_first": "stranded.first",
            "stranded_second": "stranded.second",
        },
        postprocess_raw=_validate_strand,
    ),
    Format("htseq", "counts", any_feature="(__)?no_feature$", orientation=None),
    Format(
        "salmon",
        "counts",
        header=r"Name\tLength\tEffectiveLength\tTPM\tNumReads$",
        layers={"NumReads": "NumReads"},
    ),
    Format(
        "kallisto", "counts", header=r"target_id\t.*\test_counts\t", layers={"counts": "est_counts"}
    ),
    Format(
        "rsem",
        "counts",
        header=r"\w+_id\t.*\texpected_count\t",
        layers={"counts": "expected_count"},
    ),
    Format(
        "nfcore",
        header=r"(gene_id\tgene_name|tx\tgene_id)\t",
        annotation="gene_name|gene_id",
        postprocess_raw=_infer_kind_from_file_name,
    ),
]
