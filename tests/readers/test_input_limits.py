"""Small files that would take gigabytes or hours get the right result or a quick refusal."""

import zipfile

import openpyxl
import pytest

from foldwise import UserError
from foldwise.config.load import read_yaml
from foldwise.core.archive import read_archive, write_archive
from foldwise.io import read_sheet


def build_workbook():
    workbook = openpyxl.Workbook()
    for row in ["sample", *"abcdefgh"], ["S1", *range(8)], ["S2", *range(8)]:
        workbook.active.append(row)
    return workbook


@pytest.mark.parametrize(("cell", "message"), [("A1048576", "1,048,576"), ("XFD9000", "XFD")])
def test_a_stray_cell_far_from_the_table_is_rejected(tmp_path, cell, message):
    workbook = build_workbook()
    workbook.active[cell] = " "
    workbook.save(tmp_path / "s.xlsx")
    with pytest.raises(UserError, match=f"mostly empty.*{message}"):
        read_sheet(tmp_path / "s.xlsx")


def test_distant_formatting_and_other_worksheets_do_not_count(tmp_path):
    workbook = build_workbook()
    workbook.active["XFD1048576"].number_format = "0.00"
    workbook.create_sheet("other")["XFD1048576"] = " "
    workbook.save(tmp_path / "s.xlsx")
    assert read_sheet(tmp_path / "s.xlsx", worksheet="Sheet").shape == (2, 8)


def test_deeply_nested_yaml_is_rejected(write_file):
    with pytest.raises(UserError, match=r"line 1: .*nested"):
        read_yaml(write_file("study.yaml", "data: " + "[" * 2000 + "]" * 2000))


def test_aliases_work_until_they_expand_beyond_the_limit(write_file):
    lines = ["a0: &a0 [x, y]"]
    lines += [f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]" for i in range(1, 11)]
    assert read_yaml(write_file("study.yaml", *lines[:2]))["a1"] == [["x", "y"]] * 9
    with pytest.raises(UserError, match="aliases"):
        read_yaml(write_file("study.yaml", *lines))


def test_an_archive_that_unpacks_to_many_times_its_size_is_rejected(tmp_path):
    content = {"text": " " * 30_000_000}
    write_archive(tmp_path / "model", content)
    assert read_archive(tmp_path / "model") == content
    with (
        zipfile.ZipFile(tmp_path / "model") as original,
        zipfile.ZipFile(tmp_path / "repacked", "w", zipfile.ZIP_DEFLATED) as repacked,
    ):
        repacked.writestr("index.json", original.read("index.json"))
    with pytest.raises(UserError, match="20 times its size"):
        read_archive(tmp_path / "repacked")
