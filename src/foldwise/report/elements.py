"""The elements of a page. Their text is unescaped; the template escapes it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from foldwise.core.findings import Finding
from foldwise.report.results import Results


@dataclass(frozen=True)
class Chart:
    """A rendered figure with its caption and source data."""

    name: str
    """The stem of the exported SVG and TSV files."""
    title: str
    caption: str
    svg: str
    table: pd.DataFrame
    """The plotted data. The supplement omits it if it has a `sample` column."""
    export_svg: str
    """The exported figure, enlarged so that no label is truncated."""
    export_width: float


@dataclass(frozen=True)
class Cell:
    """A table cell, with optional secondary text (`detail`) and colour swatch."""

    text: str
    value: float | None = None
    """The numeric sort key; None for a text cell."""
    detail: str = ""
    colour: str = ""


@dataclass(frozen=True)
class Table:
    """A sortable table."""

    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]
    source_file: str = ""
    """The result file that contains the full table."""
    no_match_hint: str = ""
    """Text displayed when a search matches no row."""


@dataclass(frozen=True)
class Download:
    """A table that is embedded for download but not displayed."""

    text: str
    name: str
    """The stem of the downloaded file."""
    table: pd.DataFrame


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class FindingList:
    """Findings of the overview, repeated in the section that they concern."""

    findings: Sequence[Finding]


@dataclass(frozen=True)
class Callout:
    """Highlighted advice that is not a warning about the result."""

    texts: Sequence[str]


@dataclass(frozen=True)
class Blockquote:
    """Text with references, to be copied into a manuscript."""

    paragraphs: Sequence[str]
    references: Sequence[str]


@dataclass(frozen=True)
class Collapsible:
    """A group of elements that is collapsed by default, except in the supplement and in print."""

    title: str
    elements: Sequence[Element]


@dataclass(frozen=True)
class ReportOnly:
    """Elements omitted from the supplement. Only `build` receives results with sample IDs."""

    build: Callable[[Results], Iterable[Element]]


type Element = (
    str
    | Chart
    | Table
    | Download
    | Heading
    | FindingList
    | Callout
    | Blockquote
    | Collapsible
    | ReportOnly
)
"""Any page element; a string is a paragraph."""
