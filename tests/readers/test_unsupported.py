"""A recognised but unsupported file type is named in the error."""

import gzip
import io
import pickle
import tarfile

import numpy as np
import pyarrow as pa
import pytest

from foldwise.core.messages import UserError
from foldwise.io import read_sheet, read_table


def capture_bytes(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def write_tar(buffer):
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("table.tsv"))


def write_feather(buffer):
    pa.ipc.new_file(buffer, pa.schema([("a", pa.int8())])).close()


FILES = {
    "a FASTQ file.*Count the reads": gzip.compress(b"@read 1\nACGT\n+\nFFFF\n"),
    "a VCF file.*dosages": b"##fileformat=VCFv4.2\n#CHROM\tPOS\n1\t5\n",
    "mass spectra.*Quantify": b'<?xml version="1.0"?>\n<indexedmzML>',
    "a Python pickle.*Parquet": pickle.dumps([1]),
    "a NumPy array": capture_bytes(lambda buffer: np.save(buffer, [1])),
    "a Feather file": capture_bytes(write_feather),
    "a tar archive.*Extract": capture_bytes(write_tar),
    "a web page": b"\n<!DOCTYPE html><title>Sign in</title>",
    "an R file in ASCII.*saveRDS": b"A\n3\n262658\n",
}


@pytest.mark.parametrize("message", FILES)
@pytest.mark.parametrize("read", [read_table, read_sheet])
def test_the_kind_is_named_with_the_remedy(tmp_path, read, message):
    (tmp_path / "file").write_bytes(FILES[message])
    with pytest.raises(UserError, match=message):
        read(tmp_path / "file")


def test_the_error_for_a_corrupted_file_has_no_python_internals(write_file):
    path = write_file("t.biom", '{"rows": null}')
    with pytest.raises(UserError) as refusal:
        read_table(path)
    remedy = "It may be truncated: copy or export it again."
    assert str(refusal.value) == f"{path}: is not a readable BIOM file. {remedy}"
