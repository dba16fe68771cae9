"""Time `read_table` against pandas and other standard readers, and measure its peak memory.

    python benchmarks/reading.py [tsv] [formats] [scale]

Each read runs in a fresh process, after its imports. A time is the best of three. `scale` reads a
study of 1,000 x 450,000; it needs 6 GB of memory and 4 GB of disk.
"""

import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse

# VmHWM, unlike ru_maxrss, does not carry over from the parent process. Linux only.
MEASURE_SCRIPT = """
import json, re, sys, time
from pathlib import Path
import anndata, pandas as pd, scipy.io
import foldwise.io.join.dataset
from foldwise.io import read_table
from foldwise.io.join.dataset import read_dataset
from foldwise.config.load import load_study
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) / 1024
path, before, start = Path(sys.argv[1]), peak(), time.perf_counter()
eval(sys.argv[2])
print(json.dumps([time.perf_counter() - start, peak() - before]))
"""
PANDAS_CALL = r"pd.read_csv(path, sep='\t', index_col=0)"
rng = np.random.default_rng(0)


def measure_call(path, call, repeats=3):
    """Return the seconds and extra peak megabytes of evaluating `call` in a fresh process."""
    command = [sys.executable, "-c", MEASURE_SCRIPT, path, call]
    return min(json.loads(subprocess.check_output(command)) for _ in range(repeats))


def compare_with_peer(name, path, peer_call, value_count, repeats=3):
    (seconds, memory), (peer_seconds, _) = (
        measure_call(path, call, repeats) for call in ("read_table(path)", peer_call)
    )
    print(
        f"{name:34} {seconds:6.2f} s   peer {peer_seconds:6.2f} s   {peer_seconds / seconds:5.1f}x "
        f"as fast   {memory:5.0f} MB for a matrix of {value_count * 4 / 2**20:.0f}",
        flush=True,
    )


def simulate_counts(gene_count, sample_count):
    values = rng.negative_binomial(
        1, 1 / (1 + rng.lognormal(4, 2, (gene_count, 1))), (gene_count, sample_count)
    )
    return pd.DataFrame(
        values, [f"ENSG{i:011}" for i in range(gene_count)], make_sample_ids(sample_count)
    )


def make_sample_ids(sample_count):
    return [f"S{i}" for i in range(sample_count)]


def benchmark_tsv(directory):
    table = simulate_counts(60_000, 500)
    for name, frame in ("counts", table), ("decimals", np.log2(table + 1.5).round(4)):
        for shape, oriented in ("60,000 x 500", frame), ("500 x 60,000", frame.T):
            oriented.to_csv(directory / "table.tsv", sep="\t")
            compare_with_peer(
                f"TSV of {name}, {shape}", directory / "table.tsv", PANDAS_CALL, table.size
            )


def benchmark_formats(directory):
    for gene_count, sample_count in (200, 20), (20_000, 100):
        table = simulate_counts(gene_count, sample_count)
        size = f"{gene_count:,} x {sample_count}"
        (directory / "a.tsv.gz").write_bytes(gzip.compress(table.to_csv(sep="\t").encode(), 1))
        (table / 8).to_csv(directory / "a.csv", sep=";", decimal=",")
        table.to_csv(directory / "quoted.csv", quoting=1)
        non_ascii_table = table.rename({table.index[-1]: "µ-crystallin"})
        non_ascii_table.to_csv(directory / "windows.csv", encoding="cp1252")
        table.to_parquet(directory / "a.parquet")
        table.T.to_parquet(directory / "wide.parquet")
        table.iloc[:5000].to_excel(directory / "a.xlsx")
        anndata.AnnData(table.T.astype("f4")).write_h5ad(directory / "a.h5ad")
        scipy.io.mmwrite(directory / "matrix.mtx", scipy.sparse.coo_array(table.to_numpy()))
        (directory / "features.tsv").write_text("\n".join(table.index))
        (directory / "barcodes.tsv").write_text("\n".join(table.columns))
        for sample in table:
            table[sample].to_csv(directory / f"{sample}.txt", sep="\t", header=False)
        peers = {
            "a.tsv.gz": PANDAS_CALL,
            "a.csv": "pd.read_csv(path, sep=';', decimal=',', index_col=0)",
            "quoted.csv": "pd.read_csv(path, index_col=0)",
            "windows.csv": "pd.read_csv(path, index_col=0, encoding='cp1252')",
            "a.parquet": "pd.read_parquet(path)",
            "wide.parquet": "pd.read_parquet(path)",
            "a.xlsx": "pd.read_excel(path, index_col=0)",
            "a.h5ad": "anndata.read_h5ad(path)",
            "matrix.mtx": "scipy.io.mmread(path).toarray()",
            "S*.txt": r"pd.concat([pd.read_csv(file, sep='\t', index_col=0, header=None)"
            " for file in path.parent.glob(path.name)], axis=1)",
        }
        for name, peer in peers.items():
            compare_with_peer(f"{name}, {size}", directory / name, peer, table.size, repeats=1)


def benchmark_scale(directory):
    samples, probes = make_sample_ids(1000), [f"cg{i:08}" for i in rng.permutation(450_000)]
    sheet = pd.DataFrame({"class": ["a", "b"] * 500}, pd.Index(samples, name="sample_id"))
    sheet.to_csv(directory / "samples.tsv", sep="\t")
    block = rng.random((1000, 1000), np.float32).round(2)
    rows = pd.DataFrame(block).to_csv(sep="\t", header=False, index=False).splitlines()
    with (directory / "betas.tsv").open("w") as file:
        print("probe", *samples, sep="\t", file=file)
        file.writelines(f"{probe}\t{rows[index % 1000]}\n" for index, probe in enumerate(probes))
    adata = anndata.AnnData(np.tile(block, 450), sheet[[]], pd.DataFrame(index=probes))
    adata.write_h5ad(directory / "betas.h5ad")
    for name in "betas.tsv", "betas.h5ad":
        data = {"table": name, "samples": "samples.tsv", "kind": "continuous"}
        study = {"data": data, "outcome": {"column": "class", "positive": "a"}}
        (directory / "study.yaml").write_text(json.dumps(study))
        seconds, memory = measure_call(
            directory / "study.yaml", "read_dataset(load_study(path))", 1
        )
        matrices = memory * 2**20 / adata.X.nbytes
        print(f"study from {name}: {seconds:.1f} s, {memory:.0f} MB = {matrices:.2f} matrices")


if __name__ == "__main__":
    benchmarks = {"tsv": benchmark_tsv, "formats": benchmark_formats, "scale": benchmark_scale}
    for name in sys.argv[1:] or ["tsv", "formats"]:
        with tempfile.TemporaryDirectory() as directory:
            benchmarks[name](Path(directory))
