"""Detect a file's container format, and read its decompressed bytes."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import IO, cast

from foldwise.core.messages import UserError, format_examples
from foldwise.io import limits
from foldwise.io.text.unsupported import reject_unsupported_type

_ZIP_SIGNATURE = b"PK\x03\x04"
_DECOMPRESSORS = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_SIGNATURES = {
    "hdf5": rb"\x89HDF|MuData \(format-version",  # precedes the HDF5 signature
    "parquet": rb"PAR1\x15",
    "excel": rb"\xd0\xcf\x11\xe0",
    "r": rb"(RDX[23]\n)?X\n\0\0\0[\2\3]",
    "mtx": rb"%%MatrixMarket",
    "json": rb'(\xef\xbb\xbf)?\s*\{\s*"',
}
_BLOCK_BYTES = 4_000_000
_MAX_PROBE_BLOCKS = 50
"""The first rows may compress better than the rest, so many blocks are read before rejecting."""


@contextmanager
def _open_binary(path: Path) -> Iterator[BufferedReader]:
    try:
        with path.open("rb") as file:
            yield file
    except EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile:
        raise UserError(f"{path}: is truncated or corrupt. Copy or download it again.") from None
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror or error}.") from None


def _decompress_stream(path: Path, file: BufferedReader) -> IO[bytes]:
    magic_bytes = file.peek(8)
    for signature, decompress in _DECOMPRESSORS.items():
        if magic_bytes.startswith(signature):
            return cast(IO[bytes], decompress(file))  # type: ignore[operator]
    # Workbooks and QIIME 2 artifacts are zip archives too, but have other suffixes.
    if magic_bytes.startswith(_ZIP_SIGNATURE) and path.suffix.lower() == ".zip":
        return _open_single_member(path, zipfile.ZipFile(file))
    return file


def _open_single_member(path: Path, archive: zipfile.ZipFile) -> IO[bytes]:
    files = [name for name in archive.namelist() if not re.search("^__MACOSX|/$", name)]
    is_encrypted = any(member.flag_bits & 1 for member in archive.infolist())
    if len(files) != 1 or is_encrypted:
        raise UserError(
            f"{path}: is an archive of {format_examples(files)}; expected one unencrypted file. "
            "Extract it first."
        )
    return archive.open(files[0])


@contextmanager
def open_decompressed(path: Path) -> Iterator[IO[bytes]]:
    """Open `path` as a binary stream, decompressing gzip, bzip2, xz or a single-file zip."""
    with _open_binary(path) as file, _decompress_stream(path, file) as content:
        yield content


def read_first_bytes(path: Path, byte_count: int = 512) -> bytes:
    with open_decompressed(path) as content:
        return content.read(byte_count)


def detect_container(path: Path) -> str:
    """Return the container format: text, excel, parquet, hdf5, json, qza, mtx or r."""
    magic_bytes = read_first_bytes(path)
    if magic_bytes.startswith(_ZIP_SIGNATURE):
        with convert_parse_errors(path, "zip archive"), zipfile.ZipFile(path) as archive:
            limits.validate_uncompressed_size(
                path, sum(member.file_size for member in archive.infolist())
            )
            is_artifact = any(name.endswith("/metadata.yaml") for name in archive.namelist())
        return "qza" if is_artifact else "excel"
    for container, signature in _SIGNATURES.items():
        if re.match(signature, magic_bytes):
            return container
    reject_unsupported_type(path, magic_bytes)
    return "text"


@contextmanager
def convert_parse_errors(path: Path, file_type: str) -> Iterator[None]:
    """Convert a library's exception to `UserError`; a corrupt file can raise any exception type."""
    try:
        yield
    except UserError, MemoryError:
        raise
    except Exception:
        raise UserError(
            f"{path}: is not a readable {file_type}. It may be truncated: copy or export it again."
        ) from None


def validate_line_count(path: Path, column_count: int) -> None:
    """Reject a text table with too many lines, extrapolating from its first blocks."""
    file_size, line_count = path.stat().st_size, 0
    with _open_binary(path) as file, _decompress_stream(path, file) as content:
        for _ in range(_MAX_PROBE_BLOCKS):
            block = content.read(_BLOCK_BYTES)
            line_count += block.count(b"\n")
            estimated_rows = int(line_count * file_size / max(file.tell(), 1))
            is_allowed = limits.is_shape_allowed(int(0.9 * estimated_rows), column_count)
            if is_allowed and (file.tell() > 1_000_000 or not block):
                return
    if not is_allowed:
        shape = (
            f"about {estimated_rows:,} rows (estimated from its start) and {column_count:,} columns"
        )
        raise limits.build_size_error(path, shape)
