"""A file in any dialect reads the same as the clean one, or is rejected with the cause."""

import bz2
import csv
import gzip
import io
import lzma
import random
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from foldwise.core.messages import UserError
from foldwise.io import limits, read_sheet, read_table

IDS = ["007", "7", "1.10", "1.1", "NA", "Zoë 4", "a,b", "a;b", 'say "x"', "<b>", "=1+1", "$x$/2"]
NAMES = ["TP53", "HLA-A", "5' end", "P1;P2", "x, y", "µ7", "a|b", "1234", 'the "one"', "None"]


def write_in_random_dialect(rows, path, rng, separator):
    """Write `rows` to `path` with random quoting, padding, titles, encoding and compression."""
    newline = rng.choice(["\n", "\r\n", "\r"])
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    width = len(rows[1])
    if separator == " ":
        quoting = csv.QUOTE_ALL
    else:
        if rng.random() < 0.3:
            rows = [[f" {cell} " for cell in row] for row in rows]
        if rng.random() < 0.3:
            rows = [[*row, ""] for row in rows]
    if rng.random() < 0.4:
        rows.insert(rng.randrange(1, len(rows) + 1), rng.choice([[], [""] * width]))
    if rng.random() < 0.4:
        title = [rng.choice(["Table S1", "Export, 3 May", "# by hand"])]
        rows = [title + [""] * rng.choice([0, width - 1]), *[[]] * rng.randrange(2), *rows]
    text = io.StringIO(newline="")
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=newline).writerows(rows)
    content = text.getvalue().removesuffix(rng.choice(["", newline]))
    data = content.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    path.write_bytes(rng.choice([bytes, bytes, gzip.compress, bz2.compress, lzma.compress])(data))


@pytest.mark.parametrize("seed", range(10))
def test_a_table_in_a_random_dialect_reads_back(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr("foldwise.io.tables.rows._CHUNK_CHARACTERS", rng.choice([30, 10**6]))
    for _ in range(30):
        samples, features = rng.sample(IDS, rng.randint(3, 8)), rng.sample(NAMES, rng.randint(3, 8))
        values = np.random.default_rng(rng.getrandbits(32)).normal(0, 900, (8, 8)).round(2)
        values = values[: len(samples), : len(features)]
        values[rng.randrange(len(samples)), rng.randrange(len(features))] = np.nan
        separator = rng.choice("\t,; ")
        mark = rng.choice(".,") if separator in "\t;" else "."
        missing = rng.choice(["NA", "NaN", "", "n/a"])
        in_rows = rng.random() < 0.5
        ids, header, matrix = (
            (samples, features, values) if in_rows else (features, samples, values.T)
        )
        corner = rng.choice([["id"], [""], []])
        rows = [corner + header] + [
            [row_id, *(missing if x != x else str(x).replace(".", mark) for x in row)]
            for row_id, row in zip(ids, matrix, strict=True)
        ]
        write_in_random_dialect(rows, tmp_path / "table", rng, separator)
        adata = read_table(tmp_path / "table", sample_ids=samples)
        assert (list(adata.obs_names), list(adata.var_names)) == (samples, features), rows
        np.testing.assert_array_equal(adata.X, values.astype(np.float32))


@pytest.mark.parametrize("seed", range(5))
def test_a_sheet_in_a_random_dialect_reads_back(tmp_path, seed):
    rng = random.Random(seed)
    for _ in range(30):
        ids = rng.sample(IDS, rng.randint(4, 10))
        choices = {"class": ["None", "NA", "-", "+", "0"], "site": ["Köln", "a, b", "x;y"]}
        columns = {name: rng.choices(cells, k=len(ids)) for name, cells in choices.items()}
        columns = dict(list(columns.items())[: rng.randint(1, 2)])
        rows = [["sample_id", *columns], *map(list, zip(ids, *columns.values(), strict=True))]
        write_in_random_dialect(rows, tmp_path / "sheet", rng, rng.choice("\t,;"))
        sheet = read_sheet(tmp_path / "sheet")
        assert (list(sheet.index), sheet.to_dict("list")) == (ids, columns)


@pytest.mark.parametrize(
    "lines",
    [
        ["S1 | S2", "g1 | 1 | 2", "g2 | 3 | 4"],
        ['"S1" "S2"', '"g1" 1 2', '"g2" 3 4'],
        ["gene | S1 | S2", "g1 | 1 | 2 | ", "g2 | 3 | 4 | "],
        ['"","gene","S1","S2"', '"1","g1",1,2', '"2","g2",3,4'],
        ["gene | S1 | S2", "1 | g1 | 1 | 2", "2 | g2 | 3 | 4"],
        ["sep=;", "gene;S1;S2", "g1;1,0;2", "g2;3;4"],
        [",,,", ",gene,S1,S2", ",g1,1,2", ",g2,3,4"],
        ["S1,gene,S2", "1,g1,2", "3,g2,4"],
        ["gene,S1,S2,Total", "g1,1,2,3", "g2,3,4,7", "Total,4,6,10"],
        ["gene,note,Length,S1,S2", 'g1,"two', 'lines",90,1,2', "# checked", "g2,x,80,3,4"],
        [",case,case", "gene,S1,S2", "g1,1,2", "g2,3,4"],
        ["arm,case,control", "#OTU ID,S1,S2", "g1,1,2", "g2,3,4"],
        ["gene,S1,S2", "class,case,control", "g1,1,2", "g2,3,4"],
    ],
)
def test_layouts_that_look_alike_give_one_table(write_file, lines):
    adata = read_table(write_file("table.txt", *lines))
    assert adata.to_df().to_dict() == {"g1": {"S1": 1, "S2": 2}, "g2": {"S1": 3, "S2": 4}}


@pytest.mark.parametrize(
    ("cells", "decimal", "values"),
    [
        ("1,234 | 0,5", None, [1234e-3, 0.5]),
        ("1,234 | 1,234.5", None, [1234, 1234.5]),
        ("1.234,5 | 2", None, [1234.5, 2]),
        ("1 234,5 | −2", None, [1234.5, -2]),
        ("1,234 | 12", "point", [1234, 12]),
        ("1,234 | 12", "comma", [1.234, 12]),
    ],
)
def test_separators_in_numbers_are_read_where_unambiguous(write_file, cells, decimal, values):
    adata = read_table(write_file("t.tsv", "gene | S1 | S2", f"g1 | {cells}"), decimal=decimal)
    assert adata.X[:, 0].tolist() == pytest.approx(values)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("g2 | 1 | high", "line 3, column 'S2': 'high' is not a number"),
        ("g2 | <0.5 | 1", "line 3, column 'S1': '<0.5' is not a number"),
        ("g2 | -Inf | 1", "line 3, column 'S1': the value is infinite"),
        ("g2 | 1 | 1e99", "line 3, column 'S2': the value is infinite, or too large"),
        ("g2 | 1.5 | 1,5", "line 3, column 'S2': '1,5' is not a number"),
        ("g2 | 1,234 | 1", "line 3, column 'S1': '1,234' could be 1234"),
        ("g2 | 1.400 | 1", "line 3, column 'S1': '1.400' could be 1400"),
        ("g2 | 1", "line 3: has 2 cells, but the header has 3. The file is truncated"),
        ("g2 | 1 | 2 | 3", "line 3: has 4 cells"),
        ('"g2 | 1 | 2', "line 3: a quote opens"),
    ],
)
def test_a_bad_row_is_rejected_with_its_line_and_column(write_file, row, message):
    with pytest.raises(UserError, match=message):
        read_table(write_file("t.tsv", "gene | S1 | S2", "g1 | 1 | 2", row))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "is empty"),
        (["gene | S1 | S2"], "no rows"),
        (["sample | class", "S1 | case"], "no numeric column.*sample sheet"),
        (["S1,S2,S3", "1,2,3", "4,5,6"], "no id column"),
        (["gene,S1,,S3", "g1,1,2,3", "g2,1,2,3"], "sample number 2 has values but no id"),
        (["ENSG1,1,2", "ENSG2,3,4"], "no header"),
        (["gene,S1,S2", "g1,ND,ND", "g2,1,2"], "'ND' is not a number"),
        (["id,x,y", "a,1,2", "b,3,4"], "Set `orientation`"),
    ],
)
def test_a_file_that_is_no_clear_table_is_rejected(write_file, lines, message):
    with pytest.raises(UserError, match=message):
        read_table(write_file("t.txt", *lines))


def test_a_table_without_its_header_is_rejected(write_file):
    with pytest.raises(UserError, match="no header"):
        read_table(write_file("t.csv", "a,1,2", "b,3,4", "c,5,6"), sample_ids=["a", "b", "c"])


def test_files_corrupted_at_random_are_read_or_rejected_but_never_crash(tmp_path):
    table = pd.DataFrame([[1.5, 2], [3, 4], [5, 6]], ["g1", "g2", "g3"], ["S1", "S2"])
    table.to_excel(tmp_path / "t.xlsx")
    text = table.to_csv().encode()
    rng, rejected_count = random.Random(1), 0
    for content in (
        text,
        gzip.compress(text),
        table.to_parquet(),
        (tmp_path / "t.xlsx").read_bytes(),
    ):
        for _ in range(25):
            offset = rng.randrange(len(content))
            rest = rng.choice([b"", rng.randbytes(2) + content[offset + 2 :]])
            (tmp_path / "damaged").write_bytes(content[:offset] + rest)
            for reader in read_table, read_sheet:
                try:
                    reader(tmp_path / "damaged")
                except UserError:
                    rejected_count += 1
    assert rejected_count > 100


def test_a_zip_of_one_table_is_read(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", "gene,S1,S2\ng1,1,2\n")
    assert read_table(tmp_path / "t.zip").X.tolist() == [[1], [2]]


def test_a_workbook_keeps_ids_as_text_and_asks_which_worksheet(tmp_path):
    workbook = openpyxl.Workbook()
    for row in ["Counts"], [], ["gene", 101, "007"], ["g1", 1, 2.5], ["g2", None, 4]:
        workbook.active.append(row)
    for row in ["sample", "class"], [101, "case"]:
        (workbook["labels"] if "labels" in workbook else workbook.create_sheet("labels")).append(
            row
        )
    workbook.create_sheet("notes").append(["Counts from May"])
    workbook.save(path := tmp_path / "study.xlsx")
    with pytest.raises(UserError, match="worksheets 'Sheet', 'labels'"):
        read_table(path)
    adata = read_table(path, layer="sheet")
    assert list(adata.obs_names) == ["101", "007"]
    np.testing.assert_array_equal(adata.X, [[1, np.nan], [2.5, 4]])
    assert read_sheet(path, worksheet="labels").loc["101", "class"] == "case"


@pytest.mark.parametrize("dtype", [float, str])
def test_parquet_reads_with_its_index_as_the_ids(tmp_path, dtype):
    pd.DataFrame([[1, 2], [3, 4]], ["S1", "S2"], ["g1", "g2"]).astype(dtype).to_parquet(
        tmp_path / "t"
    )
    assert read_table(tmp_path / "t").to_df().loc["S2"].to_dict() == {"g1": 3, "g2": 4}


def test_a_compressed_table_past_the_limit_is_rejected_before_parsing(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 10_000)
    rows = "gene,S1,S2,S3\n" + "g,1,2,3\n" * 300 + "g,text,2,3\n" * 90_000
    (tmp_path / "t.gz").write_bytes(gzip.compress(rows.encode(), 1))
    with pytest.raises(UserError, match="The limit is 100,000 samples"):
        read_table(tmp_path / "t.gz")


def test_a_declared_size_past_the_limit_is_rejected(write_file):
    banner = "%%MatrixMarket matrix coordinate integer general"
    with pytest.raises(UserError, match="The limit is"):
        read_table(write_file("matrix.mtx", banner, "1000000 90000 1", "1 1 1"))
