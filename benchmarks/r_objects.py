"""Compare real R objects, as foldwise reads them, with what R itself exports from them.

Needs Rscript with phyloseq and bladderbatch: Debian's r-bioc-phyloseq and r-bioc-bladderbatch.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from foldwise import read_table

EXPORT_SCRIPT = """
suppressMessages({library(phyloseq); library(Biobase)})
export <- function(name, file, values, sheet, features) {
  file.copy(file, paste0(name, ".RData"))
  writeBin(as.double(values), paste0(name, ".values"))
  write.csv(sheet, paste0(name, ".samples.csv"), na = "")
  write.csv(features, paste0(name, ".features.csv"), na = "")
}
data(GlobalPatterns, package = "phyloseq")
export("GlobalPatterns", system.file("data/GlobalPatterns.RData", package = "phyloseq"),
  otu_table(GlobalPatterns), data.frame(sample_data(GlobalPatterns)), tax_table(GlobalPatterns))
data(bladderdata, package = "bladderbatch")
directory <- system.file("data", package = "bladderbatch")
export("bladderbatch", dir(directory, "rda$", full.names = TRUE),
  exprs(bladderEset), pData(bladderEset), data.frame(id = featureNames(bladderEset),
  row.names = featureNames(bladderEset)))
"""


def compare_with_r(directory: Path, name: str) -> None:
    adata = read_table(directory / f"{name}.RData")
    samples, features = (
        pd.read_csv(directory / f"{name}.{part}.csv", dtype=str, keep_default_na=False)
        for part in ("samples", "features")
    )
    values = np.fromfile(directory / f"{name}.values").reshape(len(samples), len(features))
    np.testing.assert_array_equal(adata.X, values.astype(np.float32))
    for actual, exported in ((adata.obs, samples), (adata.var, features)):
        assert actual.index.tolist() == exported.iloc[:, 0].tolist()
        for column in exported.columns[1:].drop("id", errors="ignore"):
            assert actual[column].tolist() == exported[column].str.strip().tolist(), column
    print(f"{name}: {adata.n_obs} samples x {adata.n_vars:,} features equal R's, with their text")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(["Rscript", "-"], input=EXPORT_SCRIPT, text=True, cwd=directory, check=True)
        for name in ("GlobalPatterns", "bladderbatch"):
            compare_with_r(Path(directory), name)
