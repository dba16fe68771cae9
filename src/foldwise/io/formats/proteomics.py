"""The protein tables of mass spectrometry search engines."""

import re

import numpy as np

from foldwise.core.messages import UserError
from foldwise.io.formats.base import Format, LongSpec, build_header_pattern
from foldwise.io.formats.rows import get_row_annotation
from foldwise.io.table import ReadOptions, Table, build_findings
from foldwise.io.text.raw_table import RawTable

_FLAG_COLUMNS = ("reverse", "decoy", "potentialcontaminant", "contaminant", "onlyidentifiedbysite")
_FRAGPIPE_FLAG = re.compile(r"rev_|contam_|(sp\|)?Cont_")
_CONTAMINANT_GROUP = r"(?:(?:cRAP-|Cont_|CON__|contam_)[^;]*(?:;|$))+"
"""A protein group in which every member has the tag of a contaminant database."""
_DIANN_ANNOTATION = r"Protein\.(Group|Ids|Names)|Genes|First\.Protein\.Description|N\..*Sequences"
_FRAGPIPE_SAMPLE = r"(?!(?:Combined|Summarized) )(.+?)(?<!LFQ)(?<!\bUnique)(?<!\bTotal)(?<!\bRazor)"
"""The sample name before a quantity's name, unless it is part of a longer quantity name."""


def _drop_maxquant_flagged(table: Table, raw: RawTable, options: ReadOptions) -> Table:
    if not options.layer and any(re.match(r"Ratio [HM]/L", name) for name in raw.header):
        raise UserError(
            f"{raw.path}: is a SILAC experiment, whose intensities are sums over labels. Export "
            "the ratios as a generic table, or set `data.layer` to the quantity to read."
        )
    is_flagged = np.array(
        [name.startswith(("REV__", "CON__", "Cont_")) for name in table.obs.index]
    )
    for column in _FLAG_COLUMNS:
        # Excel puts an apostrophe before a plus sign.
        is_flagged |= np.array(
            [cell.lstrip("'") == "+" for cell in get_row_annotation(table, column)]
        )
    template = "Dropped {} flagged as decoy, contaminant or only identified by site"
    findings = build_findings(
        "features-left-out", table.obs.index[is_flagged], "protein group", template
    )
    return table.take(~is_flagged).add_findings(findings)


def _drop_fragpipe_flagged(table: Table, raw: RawTable, options: ReadOptions) -> Table:
    entries = zip(table.obs.index, get_row_annotation(table, "protein"), strict=True)
    is_flagged = np.array([bool(_FRAGPIPE_FLAG.match(entry or id)) for id, entry in entries])
    template = "Dropped {} flagged as decoy or contaminant"
    findings = build_findings("features-left-out", table.obs.index[is_flagged], "protein", template)
    return table.take(~is_flagged).add_findings(findings)


def _drop_diann_contaminants(table: Table, raw: RawTable, options: ReadOptions) -> Table:
    entries = zip(table.obs.index, get_row_annotation(table, "proteingroup"), strict=True)
    is_flagged = np.array(
        [bool(re.fullmatch(_CONTAMINANT_GROUP, group or id)) for id, group in entries]
    )
    template = "Dropped {} flagged as contaminant"
    findings = build_findings("features-left-out", table.obs.index[is_flagged], "feature", template)
    return table.take(~is_flagged).add_findings(findings)


FORMATS = [
    Format(
        "maxquant",
        "intensity",
        header=r"(?=(.*\t)?Protein IDs\t).*\t(LFQ intensity |Intensity |iBAQ |Majority protein)",
        id="Protein IDs",
        layers={
            "LFQ intensity": "LFQ intensity (.+)",
            "Reporter intensity corrected": r"Reporter intensity corrected (\d+.*)",
            "Intensity": "Intensity (.+)",
            "iBAQ": "iBAQ (?!peptides$)(.+)",
        },
        zero_is_missing=True,
        postprocess_raw=_drop_maxquant_flagged,
    ),
    Format(
        "diann_report",
        "intensity",
        header=build_header_pattern("Run", r"Protein\.Group", r"PG\.MaxLFQ"),
        long=LongSpec(
            sample=("Run",),
            feature=(r"Protein\.Group",),
            value=r"PG\.MaxLFQ",
            description="Run, Protein.Group and PG.MaxLFQ",
            control_features={r"Protein\.Group": _CONTAMINANT_GROUP, "Decoy": "1|True"},
            # The main report is filtered only by the precursors' q-values.
            max_q_values={"Global.PG.Q.Value": 0.01, "Lib.PG.Q.Value": 0.01, "PG.Q.Value": 0.05},
        ),
        zero_is_missing=True,
    ),
    Format(
        "diann",
        "intensity",
        header=r"Protein\.Group\t(?!.*Precursor\.Id)",
        annotation=_DIANN_ANNOTATION,
        zero_is_missing=True,
        is_ragged=True,
        postprocess_raw=_drop_diann_contaminants,
    ),
    Format(
        "diann_precursors",
        "intensity",
        header=r"(?!(.*\t)?Run\t)" + build_header_pattern(r"Protein\.Group", r"Precursor\.Id"),
        id=r"Precursor\.Id",
        annotation=rf"{_DIANN_ANNOTATION}|Proteotypic|\w+\.Sequence|Precursor\.Charge",
        zero_is_missing=True,
        is_ragged=True,
        postprocess_raw=_drop_diann_contaminants,
    ),
    Format(
        "fragpipe_tmt",
        "intensity",
        header=build_header_pattern("Protein ID", "(Razor|Total) Intensity")
        + r".*\tIndistinguishable Proteins\t",
        id="Protein ID",
        last_annotation="Indistinguishable Proteins",
        label="Gene",
        zero_is_missing=True,
        postprocess_raw=_drop_fragpipe_flagged,
    ),
    Format(
        "fragpipe",
        "intensity",
        header=build_header_pattern("Protein ID", "Protein Probability", r"[^\t]+ Intensity"),
        id="Protein ID",
        layers={
            # Older versions include `Razor` in the names of the default quantities.
            "MaxLFQ Intensity": f"{_FRAGPIPE_SAMPLE} Max ?LFQ (?:Razor )?Intensity",
            "Intensity": f"{_FRAGPIPE_SAMPLE} (?:Razor )?Intensity",
            "Unique Intensity": f"{_FRAGPIPE_SAMPLE} Unique Intensity",
            "Total Intensity": f"{_FRAGPIPE_SAMPLE} Total Intensity",
        },
        label="Gene( Names)?",
        zero_is_missing=True,
        postprocess_raw=_drop_fragpipe_flagged,
    ),
    Format(
        "spectronaut",
        "intensity",
        header=build_header_pattern(r"R\.FileName", r"(PG|PEP|EG|FG)\.[^\t]+"),
        long=LongSpec(
            sample=(r"R\.FileName",),
            feature=(r"PG\.ProteinGroups", r"PG\.ProteinAccessions"),
            value=r"PG\.Quantity",
            description="R.FileName, PG.ProteinGroups and PG.Quantity",
            control_features={r"EG\.IsDecoy": "True"},
        ),
        label=r"PG\.Genes",
        zero_is_missing=True,
        missing_token="Filtered",
    ),
    Format(
        "spectronaut_pivot",
        "intensity",
        header=build_header_pattern(r"PG\.Protein(Groups|Accessions)", r"[^\t]+\.PG\.Quantity"),
        id=r"PG\.Protein(Groups|Accessions)",
        layers={"PG.Quantity": r"(?:\[\d+\] )?(.+)\.PG\.Quantity"},
        label=r"PG\.Genes",
        zero_is_missing=True,
        missing_token="Filtered",
    ),
]
