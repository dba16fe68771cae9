"""The `Format` specification that the registry stores for each format."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from foldwise.io.table import SAMPLES_IN_COLUMNS, ReadOptions, Table
from foldwise.io.text.raw_table import RawTable

ANY_COLUMN = "(.+)"
"""The layer pattern that matches every non-annotation column."""


@dataclass(frozen=True)
class LongSpec:
    """The columns of a long table, which has one row per value.

    Patterns match a full column name.
    """

    sample: tuple[str, ...]
    """Patterns for the sample column, in order of preference."""
    feature: tuple[str, ...]
    value: str
    description: str
    """A description of the three required columns, for error messages."""
    control_samples: Mapping[str, str] = field(default_factory=dict)
    """Maps a column pattern to a pattern of the cells that exclude a row."""
    control_features: Mapping[str, str] = field(default_factory=dict)
    max_q_values: Mapping[str, float] = field(default_factory=dict)
    """Maps a column name to the q-value above which a row is ignored."""

    def find_id_columns(self, header: Sequence[str]) -> tuple[list[int], list[int]]:
        """Return the indices of the candidate sample columns and feature columns."""
        sample_indices = [
            index for pattern in self.sample for index in find_matching_columns(pattern, header)
        ]
        feature_indices = [
            index for pattern in self.feature for index in find_matching_columns(pattern, header)
        ]
        return sample_indices, feature_indices


@dataclass(frozen=True)
class Format:
    """How a format is detected, and the roles of its rows and columns. Patterns ignore case."""

    name: str
    kind: str | None = None

    # Detection. These patterns match at the start of the text.
    first_cell: str | None = None
    header: str | None = None
    """A pattern for the header, with its cells joined by tabs."""
    confirm: Callable[[RawTable], bool] | None = None
    """An additional condition, for formats with the same header."""
    most_features: str | None = None
    """If the header is uninformative: a pattern that most feature names match."""
    any_feature: str | None = None
    """If the header is uninformative: a pattern that at least one feature name matches."""

    # Columns. These patterns match a full column name.
    id: str | None = None
    """The id column; by default, the first."""
    annotation: str | None = None
    """The columns that contain no values."""
    last_annotation: str | None = None
    """The column up to which no column contains values."""
    layers: Mapping[str, str] = field(default_factory=dict)
    """Value columns by layer, in order of preference.

    A pattern's group 1 is the sample id. Without a group, the id is the file stem.
    """
    label: str | None = None
    """The annotation column with the feature labels, if its name is not a common label header."""
    long: LongSpec | None = None
    implied_header: tuple[str, ...] = ()
    """The column names of a file without a header, whose first data row matches `header`."""
    count_annotations: Callable[[RawTable], tuple[int, int]] | None = None
    """Returns the numbers of annotation columns and annotation rows that the file declares."""

    # Rows.
    orientation: str | None = SAMPLES_IN_COLUMNS
    summaries: str | None = None
    """A pattern for full names of per-sample summary rows, in addition to the common ones."""
    zero_is_missing: bool = False
    missing_token: str | None = None
    """The token that the tool writes for a missing value."""
    is_ragged: bool = False
    """True if rows may omit trailing missing values."""
    end_marker: str | None = None
    """The prefix of the last line of a complete file."""
    empty_message: str = "has no rows below its header. It may be truncated."
    has_lineages: bool = True
    """False if the format's hooks handle `data.rank`."""
    is_generic: bool = False
    """True if other tools write it too, so the feature names may imply another format."""

    # Hooks, for what patterns cannot express.
    locate_table: Callable[[RawTable], RawTable] | None = None
    """Returns the header and the rows, if the default detection does not apply."""
    postprocess_raw: Callable[[Table, RawTable, ReadOptions], Table] | None = None
    """Called on the table in the file's orientation, where `obs` usually describes features."""
    postprocess: Callable[[Table, ReadOptions], Table] | None = None
    """Called on the table as samples by features."""
    readers: Mapping[str, Callable[[Path, ReadOptions], Table | None]] = field(default_factory=dict)
    """Readers by container, for non-tabular formats.

    A reader returns None for another format's file.
    """


def matches_prefix(pattern: str | None, text: str) -> bool:
    return pattern is not None and re.match(pattern, text, re.IGNORECASE) is not None


def find_matching_columns(pattern: str, header: Sequence[str]) -> list[int]:
    """Return the indices of the names in `header` that fully match `pattern`, ignoring case."""
    return [
        index for index, name in enumerate(header) if re.fullmatch(pattern, name, re.IGNORECASE)
    ]


def build_header_pattern(*patterns: str) -> str:
    """Return a pattern for a header that has a column for each of `patterns`, in any order."""
    return "".join(rf"(?=(.*\t)?({pattern})(\t|$))" for pattern in patterns)
