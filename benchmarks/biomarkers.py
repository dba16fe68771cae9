"""The error rate, power and cost of the biomarker analysis.

python benchmarks/biomarkers.py [planted] [designs] [scale] [runs]

`planted` runs the peer if IPSS_PYTHON names an interpreter with ipss 1.1.13, which needs
scikit-learn below 1.10. Its results are cached in .ipss_cache/.
"""

import hashlib
import os
import resource
import subprocess
import time
from dataclasses import replace

import numpy as np
import pandas as pd
from common import DATA, ROOT, SINGLE_THREAD_ENV, create_public_study, print_table, run_benchmarks
from planted_biomarkers import DESIGNS, draw_study, score_clusters, score_selection, standardise
from threadpoolctl import threadpool_limits

from foldwise.workflow.runner import paths
from foldwise.workflow.runner.store import Manifest

EXPRESSION_SETS = ("tcga-ovarian-mirna", "lenz-dlbcl", "vandevijver-breast")
SEED_COUNT = 20
PEER_CACHE = ROOT / ".ipss_cache"


def read_features(name, is_abundance=False):
    """Return the 1,000 most variable features, standardised. Abundances are logged first."""
    x = pd.read_csv(next((DATA / name).glob("matrix.tsv*")), sep="\t", index_col=0)
    x = x.to_numpy(float).T
    if is_abundance:
        x = x / x.sum(axis=1, keepdims=True)
        x = np.log(x + x[x > 0].min() / 2)[:, (x > 0).mean(axis=0) >= 0.02]
    return standardise(x[:, np.sort(np.argsort(-x.var(axis=0), kind="stable")[:1000])])


def measure_study(study):
    """Return the scores of the features and of the clusters, then the CPU seconds."""
    start_time = time.process_time()
    columns = study.analyse()
    cpu_seconds = time.process_time() - start_time
    return [
        *score_selection(columns["q_value"], study.true_indices),
        *score_clusters(columns, study.true_indices),
        cpu_seconds,
    ]


def run_peer(directory, x, labels):
    """Return ipss's `q_values` and `cpu_seconds` for each row of `labels`, or None without it."""
    digest = hashlib.sha256(x.round(6).tobytes() + labels.tobytes()).hexdigest()[:16]
    output_path = PEER_CACHE / f"{digest}.npz"
    if not output_path.exists() and (python := os.environ.get("IPSS_PYTHON")):
        PEER_CACHE.mkdir(parents=True, exist_ok=True)
        np.savez(directory / "input.npz", x=x, labels=labels)
        script = ROOT / "benchmarks/peers/ipss_q_values.py"
        command = [python, script, directory / "input.npz", output_path]
        subprocess.run(command, check=True, env=SINGLE_THREAD_ENV)
    return dict(np.load(output_path)) if output_path.exists() else None


def benchmark_planted(directory):
    scores = {"foldwise": {}, "ipss": {}}
    for name in EXPRESSION_SETS:
        x = read_features(name)
        studies = [draw_study("binary", x, seed) for seed in range(SEED_COUNT)]
        scores["foldwise"][name] = np.array(list(map(measure_study, studies)))
        if peer := run_peer(directory, x, np.array([study.outcome.values for study in studies])):
            results = zip(studies, peer["q_values"], peer["cpu_seconds"], strict=True)
            scores["ipss"][name] = np.array(
                [
                    [*score_selection(q_values, study.true_indices), np.nan, np.nan, seconds]
                    for study, q_values, seconds in results
                ]
            )
    rows = []
    for method, by_set in scores.items():
        rows += [[method, name, *values.mean(axis=0)] for name, values in by_set.items()]
        if by_set:
            rows.append([method, "all", *np.vstack(list(by_set.values())).mean(axis=0)])
    header = ["Method", "Set", "Selected", "FDP", "Power", "Clusters", "False clusters", "CPU s"]
    print_table(header, rows)


def benchmark_designs(_):
    matrices = {
        "lenz-dlbcl": read_features("lenz-dlbcl"),
        "nielsen-uc": read_features("nielsen-uc", is_abundance=True),
        "mars-ibs": read_features("mars-ibs", is_abundance=True),
    }
    cases = [("lenz-dlbcl", design) for design in DESIGNS]
    cases += [(name, design) for name in list(matrices)[1:] for design in ("binary", "survival")]
    rows, seeds = [], range(100, 100 + SEED_COUNT)
    for name, design in cases:
        planted, null = (
            np.array([measure_study(draw_study(design, matrices[name], s, std=std)) for s in seeds])
            for std in (3, 0)
        )
        _, false_proportion, power, _, _, _ = planted.mean(axis=0)
        cluster_count, false_count = planted[:, 3:5].sum(axis=0).astype(int)
        null_count = np.count_nonzero(null[:, 0] + null[:, 3])
        clusters, nulls = f"{false_count} of {cluster_count}", f"{null_count} of {len(seeds)}"
        rows.append([name, design, false_proportion, power, clusters, nulls])
    header = ["Set", "Design", "FDP", "Power", "False clusters", "Null studies with a discovery"]
    print_table(header, rows)


def benchmark_scale(_):
    """The peak memory is that of the process, with two more copies of the table than the job."""
    rows, rng = [], np.random.default_rng(0)
    shapes = [(500, 1000), (200, 20_000), (5000, 1000), (50_000, 1000), (200, 850_000)]
    for sample_count, feature_count in shapes:
        x = rng.standard_normal((sample_count, feature_count), np.float32)
        x[:, 20_000:] *= 0.5  # the planted features pass the variance filter
        study = draw_study("binary", x[:, :20_000], 0, feature_count=5)
        study = replace(study, x=x)
        _, false_proportion, power, _, _, seconds = measure_study(study)
        peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000
        rows.append([*x.shape, false_proportion, power, seconds, peak_megabytes])
    print_table(["Samples", "Features", "FDP", "Power", "CPU s", "Peak MB"], rows)


def benchmark_runs(directory):
    """Print the job's time as a fraction of the time of all other jobs of a default run."""
    rows = []
    for name in ("mirna-cervical", "singh-prostate"):
        study = create_public_study(directory / name, name)
        study.run("--cores", 1)
        manifests = (study.output_directory / paths.JOBS).glob(f"*/*/{paths.MANIFEST}")
        seconds = {path.parts[-3]: Manifest.read(path.parent).seconds for path in manifests}
        job_seconds = seconds.pop("biomarkers")
        other_seconds = sum(seconds.values())
        rows.append([name, job_seconds, other_seconds, job_seconds / other_seconds])
    print_table(["Set", "biomarkers, s", "Other jobs, s", "Ratio"], rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        run_benchmarks(benchmark_planted, benchmark_designs, benchmark_scale, benchmark_runs)
