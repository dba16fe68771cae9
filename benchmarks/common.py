"""Helpers for the benchmarks, which also use the tests' simulators and study runner."""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data"
sys.path.insert(0, str(ROOT / "tests"))

from studies import StudyDirectory, get_public_study_keys  # noqa: E402

SINGLE_THREAD_ENV = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


def create_public_study(directory, name, **keys):
    if not (DATA / name).is_dir():
        sys.exit(f"This benchmark needs the public data set {name} in {DATA}.")
    directory.mkdir(parents=True, exist_ok=True)
    return StudyDirectory(directory, get_public_study_keys(DATA, name)).update(**keys)


def get_predefined_split(name):
    return {"scheme": "given", "file": str(DATA / name / "folds.tsv")}


def print_table(header, rows):
    """Print a Markdown table, for docs/benchmarks.md."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def time_call(function, *arguments):
    """Return the wall-clock seconds and the result of `function(*arguments)`."""
    start_time = time.monotonic()
    result = function(*arguments)
    return time.monotonic() - start_time, result


def run_benchmarks(*benchmarks):
    """Run the benchmarks named on the command line, or all, each in a temporary directory.

    The command-line name of `benchmark_x` is `x`.
    """
    by_name = {benchmark.__name__.removeprefix("benchmark_"): benchmark for benchmark in benchmarks}
    for name in sys.argv[1:] or by_name:
        with TemporaryDirectory() as directory:
            by_name[name](Path(directory))
