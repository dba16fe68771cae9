"""Scoring with exported files, as their users do: in Rscript, and in LibreOffice."""

import subprocess

import openpyxl
import pandas as pd

_DRIVER = """
arguments <- commandArgs(TRUE)
source(arguments[1])
read <- function(name) {
  path <- file.path(dirname(arguments[1]), name)
  read.delim(path, row.names = 1, check.names = FALSE, encoding = "UTF-8")
}
assays <- arguments[-1]
x <- structure(lapply(paste0(seq_along(assays), ".tsv"), read), names = assays)
result <- score(if (length(x) == 1) x[[1]] else x, read("covariates.tsv"))
write.csv(result, stdout(), row.names = FALSE)
"""


def run_r_script(path, tables, covariates):
    """Return the process that scores `tables`, by assay, with the script at `path`."""
    for number, table in enumerate(tables.values(), 1):
        table.to_csv(path.with_name(f"{number}.tsv"), sep="\t", na_rep="NA")
    covariates.to_csv(path.with_name("covariates.tsv"), sep="\t", na_rep="NA")
    path.with_name("driver.R").write_text(_DRIVER)
    command = ["env", "LC_ALL=C.UTF-8", "Rscript", path.with_name("driver.R"), path, *tables]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=path.parent)


def paste_values(path, tables, covariates):
    """Paste `tables` and `covariates` at A1 of the input sheets of the workbook at `path`."""
    workbook = openpyxl.load_workbook(path)
    titles = [title for title in workbook.sheetnames if title.startswith("Values")]
    frames = dict(zip(titles, (table.T for table in tables.values()), strict=True))
    if "Covariates" in workbook.sheetnames:
        frames["Covariates"] = covariates
    for title, frame in frames.items():
        rows = [["id", *frame.columns], *frame.astype(object).itertuples()]
        for row, values in enumerate(rows, 1):
            for column, value in enumerate(values, 1):
                cell = workbook[title].cell(row, column, "NA" if pd.isna(value) else value)
                if isinstance(value, str):
                    cell.data_type = "s"
    workbook.save(path)


def recalculate_workbooks(paths, directory):
    """Return the sheet Results of each of `paths`, as LibreOffice calculates it in `directory`."""
    profile = f"-env:UserInstallation={(directory / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", directory]
    subprocess.run([*command, *paths], check=True, capture_output=True, timeout=900)
    frames = (pd.read_excel(directory / path.name, "Results", engine="openpyxl") for path in paths)
    return [frame.dropna(subset="sample") for frame in frames]
