"""Resolve a source's paths and glob patterns. Imported at start-up, so it avoids slow imports."""

import glob
import re
from pathlib import Path
from typing import TYPE_CHECKING

from foldwise.core.messages import UserError, suggest_name

if TYPE_CHECKING:
    from foldwise.config.data import SourceSection

_COMPRESSION_SUFFIX = r"(\.(gz|bz2|xz|zip))?$"
_TOOL_SUFFIX = (
    r"[._]?ReadsPerGene\.out|\.(genes|isoforms)\.results|\.(kraken2?[._]|k2?)report(?!\.mpa)"
)
"""Suffixes that STAR, RSEM and Kraken pipelines append to a sample name."""


def require_file(path: Path) -> Path:
    """Return `path`, or raise `UserError` if it does not exist or is a directory."""
    if path.is_dir():
        raise UserError(
            f"{path}: is a directory; expected a file, or a pattern such as '{path}/*.txt'."
        )
    if not path.exists():
        sibling_names = sorted(sibling.name for sibling in path.parent.glob("*"))
        hint = suggest_name(path.name, sibling_names)
        if not hint.endswith("?"):
            hint = "Check the path."
        raise UserError(f"{path}: no such file. {hint}")
    return path


def find_table_files(path: Path) -> list[Path]:
    """Return `[path]` for a file, or the sorted files that match `path` as a glob pattern."""
    if path.exists() or not re.search(r"[*?\[]", str(path)):
        return [require_file(path)]
    # Treat an existing directory literally, even if its name contains brackets.
    root = next(directory for directory in path.parents if directory.is_dir())
    matches = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    files = sorted(root / match for match in matches if (root / match).is_file())
    if not files:
        raise UserError(
            f"{path}: no file matches this pattern. Check the directory and the file extension."
        )
    return files


def get_file_stem(path: Path) -> str:
    """Return the file name without tool, format and compression suffixes: the default sample id."""
    return re.sub(rf"(?i)(?<=.)({_TOOL_SUFFIX})?(\.[a-z]\w*)?{_COMPRESSION_SUFFIX}", "", path.name)


def find_mtx_sidecars(matrix_path: Path) -> tuple[Path, Path]:
    """Return the paths of the feature ids and the sample ids of a Matrix Market file."""
    prefix = get_file_stem(matrix_path).removesuffix("matrix")

    def find_sidecar(*names: str) -> Path:
        pattern = re.compile(
            rf"({re.escape(prefix)}[._]?)?({'|'.join(names)})\.(tsv|txt){_COMPRESSION_SUFFIX}"
        )
        matches = sorted(path for path in matrix_path.parent.iterdir() if pattern.match(path.name))
        if not matches:
            raise UserError(
                f"{matrix_path}: a Matrix Market file contains no ids. Put them, one per line, in "
                f"{names[0]}.tsv in the same directory."
            )
        return max(matches, key=lambda path: path.name.startswith(prefix))

    return find_sidecar("features", "genes"), find_sidecar("barcodes", "samples")


def list_source_files(source: SourceSection) -> list[Path]:
    """Return every file that is opened to read `source`, sorted."""
    table_paths = find_table_files(source.table) if source.table else []
    matrix_paths = [
        path for path in table_paths if re.search(rf"(?i)\.mtx{_COMPRESSION_SUFFIX}", path.name)
    ]
    optional_paths = (source.samples, source.taxonomy, source.annotation, source.mapping)
    other_paths = [require_file(path) for path in (*optional_paths, *source.features.files) if path]
    for assay in getattr(source, "assays", {}).values():
        other_paths += list_source_files(assay)
    return sorted(
        {
            *table_paths,
            *other_paths,
            *(path for matrix_path in matrix_paths for path in find_mtx_sidecars(matrix_path)),
        }
    )
