"""Every character is decoded correctly, wherever in the file it first occurs."""

import gzip
import random

import pytest

from foldwise.core.messages import UserError
from foldwise.io import read_sheet, read_table
from foldwise.io.text.lines import read_lines

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_short_file_keeps_its_one_special_character(tmp_path, encoding):
    for word in "µ", "é", "°", "37 °C", "5 µM", "€5", "Müller–Lyer", "±":
        for newline in "\n", "\r\n", "\r":
            (tmp_path / "s").write_bytes(f"id,x{newline}a,{word}{newline}".encode(encoding))
            assert read_sheet(tmp_path / "s")["x"].tolist() == [word]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_random_text_reads_back(tmp_path, encoding):
    rng = random.Random(0)
    for _ in range(200):
        text = "".join(rng.choices("µé°±€“”–ñü½\xa0" + "aZ09,;#\t\n" * 3, k=rng.randint(1, 12)))
        # An accented letter before two signs is also one character of UTF-8.
        text = text.replace("é", "éa").replace("ñ", "ña")
        (tmp_path / "s").write_bytes(text.encode(encoding))
        assert "".join(read_lines(tmp_path / "s")) == text


@pytest.mark.parametrize(
    ("encoding", "labels", "key"),
    [
        ("cp1251", ("здоров", "болен"), ", encoding: cp1251"),
        ("gbk", ("病例", "对照"), ", encoding: gbk"),
        ("cp1252", ("contrôle", "Crohn’s"), ""),
        ("mac_roman", ("contrôle", "décédé"), ", encoding: mac-roman"),
        ("cp1250", ("zdrowy", "złośliwy"), ", encoding: windows-1250"),
        ("utf-8", ("zdrowy", "złośliwy"), ", encoding: windows-1250"),
    ],
)
def test_labels_in_a_legacy_encoding_are_read(
    tmp_path, write_inputs, read_study, encoding, labels, key
):
    write_inputs([f"S{number:02}" for number in range(20)], labels * 10)
    sheet = tmp_path / "samples.tsv"
    sheet.write_bytes(sheet.read_text("utf-8").encode(encoding))
    dataset = read_study(f"kind: continuous{key}", f"positive: {labels[0]}")
    assert dataset.outcome.tolist() == list(labels * 10)


@pytest.mark.parametrize(
    ("encoding", "label"),
    [
        ("cp1251", "рак"),
        ("gbk", "对照"),
        ("cp1253", "υγιής"),
        ("cp949", "환자"),
        ("mac_roman", "décédé"),
        ("cp932", "がん 症例"),
    ],
)
def test_labels_in_another_script_need_the_encoding(
    tmp_path, write_inputs, read_study, encoding, label
):
    write_inputs(labels=["case", label] * 2)
    sheet = tmp_path / "samples.tsv"
    sheet.write_bytes(sheet.read_text("utf-8").encode(encoding))
    with pytest.raises(UserError, match=r"UTF-8, or set `data\.encoding`"):
        read_study()


def test_labels_in_two_encodings_are_rejected(tmp_path, write_inputs, read_study):
    write_inputs(labels="case contrôle case contrôle")
    sheet = tmp_path / "samples.tsv"
    sheet.write_bytes(sheet.read_bytes().replace("ô".encode(), "ô".encode("cp1252"), 1))
    with pytest.raises(UserError, match="Save the file as UTF-8"):
        read_study()


def test_the_encoding_applies_to_tables_and_annotations(tmp_path):
    (tmp_path / "t").write_bytes("gene,S1,S2\nżółć,1,2\ng2,3,4\n".encode("cp1250"))
    (tmp_path / "a").write_bytes("id,label\nżółć,łza\ng2,x\n".encode("cp1250"))
    adata = read_table(tmp_path / "t", annotation=tmp_path / "a", encoding="cp1250")
    assert adata.var["label"].to_dict() == {"żółć": "łza", "g2": "x"}


def test_an_unknown_encoding_is_rejected(write_file):
    with pytest.raises(UserError, match=r"data\.encoding: 'ANSI'"):
        read_sheet(write_file("s", "id,x", "a,b"), encoding="ANSI")


def test_big_endian_utf16_is_read_by_its_mark(tmp_path):
    (tmp_path / "s").write_bytes("\ufeffid\tx\na\tα-synuclein\n".encode("utf-16-be"))
    assert read_sheet(tmp_path / "s")["x"].tolist() == ["α-synuclein"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_the_first_special_character_may_come_after_megabytes(tmp_path, encoding, compress):
    names = [f"g{number}" for number in range(500)] + ["µ-crystallin", "café"]
    rows = "".join(f"{name}\t{'x' * 10_000}\t{index}\t2\n" for index, name in enumerate(names))
    data = f"gene\tdescription\tS1\tS2\n{rows}".encode(encoding)
    assert data[:5_000_000].isascii()
    (tmp_path / "t").write_bytes(compress(data))
    adata = read_table(tmp_path / "t")
    assert (adata.var_names.tolist(), adata.X[0].tolist()) == (names, list(range(502)))


@pytest.mark.parametrize(
    "data",
    [
        "id,x\na,b\n".encode("utf-16-le"),
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
    ],
)
def test_bytes_in_no_single_encoding_are_rejected(tmp_path, data):
    (tmp_path / "s").write_bytes(data)
    with pytest.raises(UserError, match="Save it as UTF-8"):
        read_sheet(tmp_path / "s")
