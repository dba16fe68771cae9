"""Illumina methylation arrays and expression BeadChips, which both include detection p-values."""

import re
from dataclasses import replace

import numpy as np

from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_count
from foldwise.core.scale_profile import MAX_LOG_VALUE
from foldwise.io.formats.base import ANY_COLUMN, Format
from foldwise.io.table import ReadOptions, Table, build_text_frame
from foldwise.io.text.raw_table import RawTable

_DETECTION = r"detection[ ._]*p([ ._-]*val(ue)?)?(\.\d+)?"
_METHYLATION_COLUMN = r"AVG_Beta|methylated[ ._]signal"
_METHYLATION_PROBE = re.compile(r"cg\d+|ch\.\w+\.\d+")
_SIGNAL = re.compile(r"(?i)(?P<sample>.*?)[ ._]*(?P<state>(un)?methylated)[ ._]signal")


def _is_methylation(raw: RawTable) -> bool:
    if re.search(_METHYLATION_COLUMN, "\t".join(raw.header), re.IGNORECASE):
        return True
    return any(_METHYLATION_PROBE.match(cell) for row in raw.preview for cell in row[:3])


def _compute_betas(table: Table, raw: RawTable, options: ReadOptions) -> Table:
    if table.layer != "signals":
        return table
    columns: dict[str, dict[str, int]] = {"methylated": {}, "unmethylated": {}}
    for index, name in enumerate(table.var.index):
        if match := _SIGNAL.match(name):
            columns[match["state"].lower()][match["sample"]] = index
    samples = list(columns["methylated"])
    if 2 * len(samples) != len(table.var) or set(samples) != set(columns["unmethylated"]):
        raise UserError(
            f"{raw.path}: expected one methylated and one unmethylated signal column for each "
            "sample. Correct the header, or export beta values."
        )

    def get_signals(state: str) -> np.ndarray:
        return table.values[:, [columns[state][sample] for sample in samples]].clip(0)

    # Illumina's definition of beta, with its offset of 100.
    methylated = get_signals("methylated")
    betas = methylated / (methylated + get_signals("unmethylated") + 100)
    message = "Beta values were derived from the signals as M / (M + U + 100)."
    return replace(table, values=betas, var=build_text_frame(samples)).add_findings(
        [Finding("values-derived", "note", message)]
    )


def _detect_signal_scale(table: Table, raw: RawTable, options: ReadOptions) -> Table:
    """Distinguish raw from log-scaled signals, which have the same layout in GEO files."""
    if not np.fmax.reduce(table.values, axis=None, initial=0) >= MAX_LOG_VALUE:
        return replace(table, kind="continuous")
    negative_count = int((table.values < 0).sum())
    if not negative_count or options.kind not in (None, "intensity"):
        return table
    message = (
        f"Set {format_count(negative_count, 'signal')} below the subtracted background to zero."
    )
    return replace(table, values=table.values.clip(0)).add_findings(
        [Finding("values-derived", "note", message)]
    )


FORMATS = [
    Format(
        "illumina",
        "continuous",
        header=rf".*({_DETECTION}|{_METHYLATION_COLUMN})(\t|$)",
        confirm=_is_methylation,
        id="ID_REF|TargetID",
        annotation=f".*{_DETECTION}",
        layers={
            "AVG_Beta": r"(.+)[ ._]AVG_Beta",
            "signals": r"(.+methylated[ ._]signal)",
            "beta": ANY_COLUMN,
        },
        postprocess_raw=_compute_betas,
    ),
    Format(
        "beadchip",
        "intensity",
        header=rf".*({_DETECTION}(\t|$)|AVG_Signal)",
        id="ID_REF|Probe_?ID",
        annotation=r".*(detection|BEAD_STD(ERR|EV)|Avg_NBEADS).*",
        layers={
            # GenomeStudio writes `S1.AVG_Signal`, and BeadStudio wrote `AVG_Signal-S1`.
            "AVG_Signal": r"(?=.*AVG_Signal)(?:AVG_Signal[-. _])?(.+?)(?:[-.: _]AVG_Signal)?",
            "signal": ANY_COLUMN,
        },
        postprocess_raw=_detect_signal_scale,
    ),
]
