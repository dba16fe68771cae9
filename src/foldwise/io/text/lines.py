"""Read a text file of any supported encoding and separator as tab-separated lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import cast

import chardet

from foldwise.core.messages import UserError
from foldwise.io import limits
from foldwise.io.text.cells import join_cells
from foldwise.io.text.compression import open_decompressed

type Line = tuple[int, str]
"""A line number in the file, and the line's cells joined by tabs."""

COMMENT_PREFIXES = ("#", "!", "```")
_UNICODE_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32"]
_DEFAULT_ENCODING = "cp1252"
"""The only other candidate: given more, chardet mistakes `Zoë` among numbers for Cyrillic."""
_SAMPLE_BYTES = 16_000_000


def read_lines(path: Path, encoding: str | None = None) -> Generator[str]:
    """Yield the lines of a file in Unicode or in `encoding`, by default Windows-1252."""
    with open_decompressed(path) as content:
        buffer = io.BufferedReader(cast(io.RawIOBase, content), _SAMPLE_BYTES)
        detected = _detect_encoding(buffer.peek(), encoding or _DEFAULT_ENCODING)
        with io.TextIOWrapper(buffer, detected or encoding or "utf-8") as text:
            try:
                while line := text.readline(limits.MAX_LINE_LENGTH):
                    if len(line) == limits.MAX_LINE_LENGTH:
                        size = f"a line of over {len(line):,} characters"
                        raise limits.build_size_error(path, size)
                    yield line.removeprefix("\ufeff")
            except UnicodeError:
                raise UserError(
                    f"{path}: is not {text.encoding} text throughout. Save it as UTF-8, or set "
                    "`data.encoding`."
                ) from None


def _detect_encoding(data: bytes, encoding: str) -> str | None:
    """Return the encoding of `data`, or None if it is ASCII or is not text."""
    try:
        detected = chardet.detect(
            b"" if data.isascii() else data,  # chardet takes 4 ms per MB of ASCII
            max_bytes=_SAMPLE_BYTES,
            include_encodings=[*_UNICODE_ENCODINGS, encoding],
            no_match_encoding=encoding,
            empty_input_encoding="ascii",
            compat_names=False,
        )["encoding"]
    except ValueError:
        raise UserError(
            f"data.encoding: '{encoding}' is not an encoding; expected a name such as cp1250, "
            "cp1251, mac-roman or shift_jis."
        ) from None
    return None if detected == "ascii" else detected


def detect_separator(lines: list[str]) -> str:
    """Return the character that splits most of `lines` into the same number of cells."""
    body = [
        line for line in lines if line.strip() and not line.startswith(COMMENT_PREFIXES)
    ] or lines
    body = [re.sub(r'"[^"]*"', "x", line).strip("\n ") for line in body]
    if 2 * sum("\t" in line for line in body) >= len(body):
        return "\t"

    def count_consistent_lines(separator: str) -> int:
        """Return the largest number of lines that `separator` splits into equally many cells."""
        if separator == " ":
            counts = Counter(max(len(line.split()) - 1, 0) for line in body)
        else:
            counts = Counter(line.count(separator) for line in body)
        del counts[0]
        # R writes a header that is one cell short.
        return max((counts[count] + counts[count - 1] for count in counts), default=0)

    # Pipes and spaces are common inside names, so they are tried last. The first wins a tie.
    for candidates in ("\t;,", "| "):
        best = max(candidates, key=count_consistent_lines)
        if 2 * count_consistent_lines(best) >= len(body):
            return best
    return max("\t;,", key=count_consistent_lines)


def to_tab_separated(path: Path, lines: Iterator[str], separator: str) -> Iterator[Line]:
    """Yield numbered lines with `separator` replaced by tabs. Quoted text is parsed by `csv`."""
    csv.field_size_limit(limits.MAX_LINE_LENGTH)
    numbered_lines = enumerate(lines, 1)
    for line_number, line in numbered_lines:
        if "\0" in line:
            raise UserError(
                f"{path}, line {line_number}: contains a null byte. Save it as UTF-8 text."
            )
        line = line.strip() if separator == " " else line.rstrip("\n")
        if '"' not in line:
            yield line_number, _replace_separator(line, separator)
        elif line.count('"') % 2 == 0 or line.startswith(COMMENT_PREFIXES):
            # Usually only the ids are quoted, so the numbers after them skip the CSV parser.
            end = line.find(separator, line.rfind('"'))
            quoted, unquoted = (line, "") if end < 0 else (line[:end], line[end:])
            yield (
                line_number,
                _parse_csv_row([quoted], separator) + _replace_separator(unquoted, separator),
            )
        else:
            # A quoted cell continues on the following lines.
            remaining_lines = chain([line + "\n"], (next_line for _, next_line in numbered_lines))
            try:
                yield line_number, _parse_csv_row(remaining_lines, separator, strict=True)
            except csv.Error:
                raise UserError(
                    f"{path}, line {line_number}: a quote opens here and is never closed. Remove "
                    "it, or check whether the file is truncated."
                ) from None


def _parse_csv_row(lines: Iterable[str], separator: str, strict: bool = False) -> str:
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    return join_cells(next(rows))


def _replace_separator(text: str, separator: str) -> str:
    if separator == "\t":
        return text
    if separator == " ":
        return re.sub(r"[ \t]+", "\t", text)
    return text.replace("\t", " ").replace(separator, "\t")
