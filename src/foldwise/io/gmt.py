"""Read a GMT file, each line of which has a set's name, a description, and its members."""

import re
from dataclasses import dataclass
from pathlib import Path

from foldwise.core.messages import UserError
from foldwise.io.names import is_missing
from foldwise.io.paths import require_file
from foldwise.io.text.cells import split_cells
from foldwise.io.text.compression import detect_container
from foldwise.io.text.lines import read_lines, to_tab_separated

MAX_MEMBER_COUNT = 20_000_000
"""The limit on the members of all sets together."""
_LAYOUT = "Each line needs a set's name, a description and the members, separated by tabs."
_WEIGHT_SUFFIX = re.compile(r",-?\d\.\d+$")
"""Enrichr's libraries write a member as `TP53,1.0`."""


@dataclass(frozen=True)
class NamedSet:
    name: str
    description: str
    members: frozenset[str]


def read_gmt(path: Path, encoding: str | None = None) -> list[NamedSet]:
    """Return the sets in `path`, sorted. Lines with the same name and description are one set."""
    if detect_container(require_file(path)) != "text":
        raise UserError(f"{path}: is not a GMT file, which is text. {_LAYOUT}")
    members_by_key: dict[tuple[str, str], set[str]] = {}
    member_count = 0
    separator = _find_separator(path, encoding)
    for line_number, line in to_tab_separated(path, read_lines(path, encoding), separator):
        name, description, *cells = [*split_cells(line), ""]
        members = {_WEIGHT_SUFFIX.sub("", cell) for cell in cells if cell}
        if not members or name.startswith("#"):  # a title, a comment or an empty set
            continue
        if not name:
            raise UserError(f"{path}, line {line_number}: the set has no name. {_LAYOUT}")
        member_count += len(members)
        if member_count > MAX_MEMBER_COUNT:
            raise UserError(
                f"{path}: lists over {MAX_MEMBER_COUNT:,} members, the limit for a GMT file. Use "
                "one collection of sets."
            )
        key = name, "" if is_missing(description) else description
        members_by_key.setdefault(key, set()).update(members)
    if not members_by_key:
        raise UserError(f"{path}: has no set with a member. {_LAYOUT}")
    return [NamedSet(*key, frozenset(members_by_key[key])) for key in sorted(members_by_key)]


def _find_separator(path: Path, encoding: str | None) -> str:
    """Return the tab, unless a spreadsheet has saved the file with commas or semicolons.

    The lines differ in length, so the tables' rule of consistent cell counts does not apply.
    """
    counts = dict.fromkeys(",;", 0)
    for line in read_lines(path, encoding):
        if "\t" in line:
            return "\t"
        counts = {separator: count + line.count(separator) for separator, count in counts.items()}
    return max(counts, key=counts.__getitem__)
