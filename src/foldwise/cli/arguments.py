"""Argument parsing shared by several commands."""

import re
from pathlib import Path

from foldwise.core.messages import UserError


def parse_file_arguments(arguments: list[str]) -> tuple[dict[str, Path], list[Path]]:
    """Return the `name=file` arguments by name, and the list of remaining paths."""
    named, unnamed = {}, []
    for argument in arguments:
        match = re.fullmatch(r"(\w[\w .-]*)=(.+)", argument)
        if not match or Path(argument).exists():
            unnamed.append(Path(argument))
        elif match[1] in named:
            raise UserError(f"The assay '{match[1]}' is given twice.")
        else:
            named[match[1]] = Path(match[2]).expanduser()
    return named, unnamed
