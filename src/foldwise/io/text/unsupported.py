"""Unsupported file types, recognised by their magic bytes, each with a remedy."""

import re
from pathlib import Path

from foldwise.core.messages import UserError

_COUNT_REMEDY = "Count the reads first, with a tool such as Salmon, featureCounts or MetaPhlAn"
_QUANTIFY_REMEDY = "Quantify it first, with a tool such as DIA-NN, FragPipe or MZmine"
_EXPORT_REMEDY = "Export the table as CSV or TSV"
_UNPACK_REMEDY = "Extract it first"
_DOWNLOAD_REMEDY = (
    "If it was downloaded, fetch the data file itself; else save the table as CSV or TSV"
)

_UNSUPPORTED_TYPES = [
    (rb"@\S[^\n]*\n[ACGTN]+\r?\n\+", "a FASTQ file of reads", _COUNT_REMEDY),
    (rb">\S[^\n]*\n[A-Za-z]{20,}\r?\n", "a FASTA file of sequences", _COUNT_REMEDY),
    (rb"BAM\x01|CRAM[\x02-\x04]|@(HD\tVN|SQ\tSN):", "a file of aligned reads", _COUNT_REMEDY),
    (rb"##fileformat=VCF|BCF\x02", "a VCF file", "Export dosages, as with `plink2 --export A`"),
    (rb"(?s)<\?xml.*<(indexedmzML|mzML|mzXML)", "a file of mass spectra", _QUANTIFY_REMEDY),
    (rb"\x01\xa1F\0i\0n\0n", "a Thermo RAW file of mass spectra", _QUANTIFY_REMEDY),
    (rb"IDAT[\x01-\x03]\0", "an IDAT file", "Export beta values, as with minfi or SeSAMe"),
    (rb"\[CEL\]|@\0\0\0\x04\0\0\0|;\x01\0\0\0", "a CEL file", "Summarise it first, as with rma()"),
    (rb"FCS[23]\.\d    ", "an FCS file", "Export a table of the populations in each sample"),
    (
        rb"(RD[AB][23]\n)?(A\r?\n[23]\r?\n|B\n[\2\3]\0)",
        "an R file in ASCII or native binary serialization",
        "Save it with the defaults of saveRDS()",
    ),
    (rb"\x0b\x0e\x0a[\x0c\xc1]", "an R file of the package qs", "Save it with saveRDS()"),
    (rb"\$FL[23]@", "an SPSS file", _EXPORT_REMEDY),
    (rb"<stata_dta>", "a Stata file", _EXPORT_REMEDY),
    (rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*", "a SAS file", _EXPORT_REMEDY),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", _EXPORT_REMEDY),
    (rb"ARROW1\0|FEA1\0", "a Feather file", "Save the table as Parquet"),
    (rb"\x80[\x02-\x05]", "a Python pickle", "Save the table as Parquet, h5ad or TSV"),
    (rb"\x93NUMPY", "a NumPy array", "Save the table with its ids as Parquet, h5ad or TSV"),
    (rb"SQLite format 3\0", "an SQLite database", _EXPORT_REMEDY),
    (rb"%PDF-", "a PDF document", _DOWNLOAD_REMEDY),
    (rb"(?i)\s*<(!doctype html|html)", "a web page", _DOWNLOAD_REMEDY),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the file with `git lfs pull`"),
    (rb"(?s).{257}ustar[\0 ]", "a tar archive", _UNPACK_REMEDY),
    (
        rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd",
        "compressed with 7-Zip, RAR or Zstandard",
        _UNPACK_REMEDY,
    ),
]


def reject_unsupported_type(path: Path, magic_bytes: bytes) -> None:
    """Raise `UserError` if `magic_bytes` match the signature of an unsupported file type."""
    for signature, file_type, remedy in _UNSUPPORTED_TYPES:
        if re.match(signature, magic_bytes):
            raise build_unsupported_error(path, file_type, remedy)


def build_unsupported_error(path: Path, file_type: str, remedy: str) -> UserError:
    return UserError(f"{path}: is {file_type}, which is not supported. {remedy}.")
