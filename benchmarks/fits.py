"""Write large simulated studies, and time single fits in foldwise and in R."""

import subprocess
import time
from concurrent.futures import ProcessPoolExecutor

import anndata
import numpy as np
import pandas as pd
from common import ROOT, SINGLE_THREAD_ENV, StudyDirectory
from studies import make_samples, make_settings
from tables import simulate_table
from threadpoolctl import threadpool_limits

from foldwise.tuning.fit import fit

SURVIVAL = -1
"""The value of `class_count` that selects a survival outcome."""


def write_study(
    directory, sample_count, feature_count, kind="continuous", class_count=2, as_text=False, **keys
):
    """Write a simulated study with default models and one repeat, unless `keys` override them."""
    # A separate process writes it, as jobs would inherit this one's peak memory.
    with ProcessPoolExecutor(1) as executor:
        return executor.submit(
            _write_study_files,
            directory,
            sample_count,
            feature_count,
            kind,
            class_count,
            as_text,
            keys,
        ).result()


def _write_study_files(directory, sample_count, feature_count, kind, class_count, as_text, keys):
    table, sheet = simulate_table(sample_count, feature_count, kind, max(class_count, 0))
    keys = {"split": {"repeats": 1}, "models": None} | keys
    if as_text:
        return StudyDirectory.write(directory, table, sheet, kind, **keys)
    study = StudyDirectory.write(directory, table.iloc[:, :1], sheet, kind, **keys)
    if class_count == SURVIVAL:
        rng = np.random.default_rng(0)
        event_times = rng.exponential(np.exp(5 - sheet.y / 10))
        censoring_times = rng.exponential(0.3, sample_count)
        follow_up = {
            "time": np.minimum(event_times, censoring_times),
            "event": (event_times <= censoring_times).astype(int),
        }
        study.write_data(table.iloc[:, :1], pd.DataFrame(follow_up, sheet.index))
        study.update(outcome={"column": "event", "time": "time", "positive": 1})
    anndata.AnnData(table).write_h5ad(directory / "table.h5ad")
    return study.update(data=study.keys["data"] | {"table": "table.h5ad"})


def time_fit(table, sheet, kind="continuous", thread_count=1, **keys):
    """Return the CPU seconds of one tuned fit in this process, and the fitted model."""
    samples = make_samples(table, sheet, kind)
    fit_settings = make_settings(positive="case" if sheet.y.nunique() == 2 else None, **keys)
    with threadpool_limits(1):
        start_time = time.process_time()
        model, _ = fit(samples, fit_settings, (1, 1, 1), thread_count=thread_count)
        return time.process_time() - start_time, model


def time_fit_in_r(directory, values, sheet, method, splits=6):
    """Return the CPU seconds of the same protocol in R, extrapolated from `splits` of six."""
    files = directory / "values.f32", directory / "outcome.tsv"
    np.asarray(values, np.float32).tofile(files[0])
    sheet.to_csv(files[1], sep="\t")
    command = ["Rscript", ROOT / "benchmarks/peers/one_fit.R", *files, method, str(splits)]
    return float(subprocess.check_output(command, env=SINGLE_THREAD_ENV))
