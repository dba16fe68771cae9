"""Reject identifiers that use an everyday word in place of the term in CONTRIBUTING.md.

Usage: python scripts/check_vocabulary.py [PATH ...]

Only names that the project defines are checked, so a library's keywords and attributes pass.
"""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

DEFAULT_PATHS = ("src", "tests", "benchmarks", "scripts", "config")

REJECTED_PARTS = frozenset(
    """
    aim aims blend blending blends bookkeeping branch branches cascade cascades doubt everyone
    evidence examine feasibility fewest folder folders found gaps gathered given headline held
    known lacking lettering likeness mine nest nests novelty orthant own patience place places
    prospects pull reliance said scorer serials share shares spread strangers sweep tally theirs
    told track tracks wanted winner winners words
    """.split()  # noqa: SIM905
)
"""Rejected as any underscore- or case-separated part of an identifier or a file name."""

REJECTED_NAMES = frozenset(
    """
    Choice Classes Entry FillGaps FittedStep Formula Graph HeldOut Keep Layers Link Member Mix Need
    Numbers Ordered Population Preparation Prepared Project Reference Request Response Rule Searched
    SeldomMissing Setting Shape Split Step Trees Trials Uncorrelated Value View Watch
    across along at calls one round sets stand_ins
    """.split()  # noqa: SIM905
)
"""Rejected as a whole identifier. As part of one, these have a standard meaning."""

STANDARD_TERMS = re.compile(r"held_?out", re.IGNORECASE)
"""Terms that contain a rejected word."""

EXEMPTION_COMMENT = "# public name"
"""Marks the definition of a study key, a result column or a key of a released file."""


def is_rejected(identifier: str) -> bool:
    """Return True if `identifier`, in snake case or camel case, breaks the vocabulary rule."""
    parts = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", STANDARD_TERMS.sub("", identifier))
    if identifier.strip("_") in REJECTED_NAMES:
        return True
    return any(part.lower() in REJECTED_PARTS for part in parts)


def iter_definitions(tree: ast.AST) -> Iterator[tuple[str, int]]:
    """Yield each identifier that `tree` binds, with its line number."""
    for node in ast.walk(tree):
        match node:
            case (
                ast.FunctionDef(name=name)
                | ast.AsyncFunctionDef(name=name)
                | ast.ClassDef(name=name)
                | ast.ExceptHandler(name=str(name))
                | ast.MatchAs(name=str(name))
                | ast.alias(asname=str(name))
                | ast.arg(arg=name)
                | ast.Name(id=name, ctx=ast.Store())
                | ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store())
            ):
                yield name, node.lineno


def find_violations(path: Path) -> list[str]:
    """Return one message for each rejected identifier in the Python file at `path`."""
    source = path.read_text(encoding="utf-8")
    lines = source.split("\n")
    messages = [f"{path}: rename the file"] if is_rejected(path.stem) else []
    for name, line_number in iter_definitions(ast.parse(source)):
        if is_rejected(name) and EXEMPTION_COMMENT not in lines[line_number - 1]:
            messages.append(f"{path}:{line_number}: '{name}' is not a standard term")
    return messages


def main(arguments: list[str]) -> int:
    """Print the violations under the paths in `arguments`, and return the exit status."""
    messages = []
    for root in map(Path, arguments or DEFAULT_PATHS):
        for path in sorted(root.rglob("*.py")) if root.is_dir() else [root]:
            messages += find_violations(path)
    if messages:
        print(*messages, "The glossary in CONTRIBUTING.md has the terms to use.", sep="\n")
    return 1 if messages else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
