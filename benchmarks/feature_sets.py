"""The false discoveries and the power of `feature_sets`, on real expression with the Gene Ontology.

Usage: python benchmarks/feature_sets.py [null] [planted]
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from common import DATA, print_table, run_benchmarks
from feature_set_studies import fit_folds, rank_sets
from scipy import special
from studies import StudyDirectory, get_public_study_keys

from foldwise.config.ingest_config import IngestConfig
from foldwise.config.load import load_study
from foldwise.config.names import OMICS
from foldwise.core.annotated_data import get_matrix
from foldwise.data.ingest.build_samples import ingest_data
from foldwise.evaluation.associations import compute_fdr

FDR_LEVEL, FIRST_SEED = 0.1, 1000
NULL_STUDY_COUNTS = {"golub": 50, "bild-breast-gse3143": 20}
PLANTED_STUDY_COUNT, PLANTED_SHIFT, PLANTED_SIZES = 20, 0.7, range(20, 81)
MODELS = ("ensemble", "lasso")


def read_study(directory, name):
    """Return the samples, the sets and the default settings of the data set `name`."""
    if name == "golub":
        keys, annotation = get_public_study_keys(DATA, name), "hu6800"
    else:
        files = {"table": "matrix.tsv.gz", "samples": "samples.tsv"}
        data = {key: str(DATA / "validation" / name / file) for key, file in files.items()}
        outcome = {"column": "event", "time": "time", "positive": 1}
        keys, annotation = {"data": data | {"kind": "continuous"}, "outcome": outcome}, name
    keys["data"]["annotation"] = str(DATA / "gene-sets" / f"{annotation}-symbols.tsv")
    gmt = str(DATA / "gene-sets" / "go-biological-process.gmt")
    study = load_study(StudyDirectory(directory, keys).update(feature_sets=gmt).file)
    dataset, ingested = ingest_data(IngestConfig.from_study(study))
    samples = ingested.samples.with_values(get_matrix(dataset.adata))
    return samples, ingested.feature_sets[OMICS], study.to_fit_settings()


def permute_outcome(samples, rng):
    outcome = samples.outcome.take(rng.permutation(len(samples)))
    return replace(samples, design=replace(samples.design, outcome=outcome))


def compute_naive_p_values(covariances, feature_sets):
    """Test each set's covariance against 0, as if the held-out samples were independent."""
    terms = np.array(
        [covariances.products[:, indices].sum(axis=1) for indices in feature_sets.members]
    )
    standard_errors = terms.std(axis=1, ddof=1) / np.sqrt(terms.shape[1])
    return special.ndtr(-terms.mean(axis=1) / np.maximum(standard_errors, 1e-30))


def benchmark_null(directory):
    """Print the studies with permuted outcomes in which any set is discovered."""
    rows = []
    for name, study_count in NULL_STUDY_COUNTS.items():
        samples, feature_sets, settings = read_study(directory, name)
        results = defaultdict(list)
        for seed in range(FIRST_SEED, FIRST_SEED + study_count):
            permuted = permute_outcome(samples, np.random.default_rng(seed))
            fold_models = fit_folds(permuted, settings, seed)
            for model in MODELS:
                table, covariances = rank_sets(permuted, feature_sets, fold_models, model)
                for test, p_values in (
                    ("foldwise", table["p"].to_numpy()),
                    ("naive", compute_naive_p_values(covariances, feature_sets)),
                ):
                    discovery_count = (compute_fdr(p_values) <= FDR_LEVEL).sum()
                    results[model, test].append((discovery_count, (p_values < 0.01).mean()))
        for key, values in results.items():
            counts, rates = np.transpose(values)
            studies = f"{np.count_nonzero(counts)} of {study_count}"
            rows.append([name, *key, studies, int(counts.max()), rates.mean()])
    header = ["Set", "Model", "Test", "Studies with a discovery", "Most sets", "Sets with p < 0.01"]
    print_table(header, rows)


def benchmark_planted(directory):
    """Print the rank of one random set whose genes are shifted in one class."""
    samples, feature_sets, settings = read_study(directory, "golub")
    results = defaultdict(list)
    for seed in range(FIRST_SEED, FIRST_SEED + PLANTED_STUDY_COUNT):
        rng = np.random.default_rng(seed)
        permuted, x = permute_outcome(samples, rng), samples.omics.values.copy()
        index = rng.choice(np.flatnonzero(np.isin(feature_sets.sizes, PLANTED_SIZES)))
        columns = feature_sets.members[index]
        x[np.ix_(permuted.outcome.values == 1, columns)] += PLANTED_SHIFT * x[:, columns].std(
            axis=0
        )
        planted = permuted.with_values(x)
        fold_models = fit_folds(planted, settings, seed)
        for model in MODELS:
            table, _ = rank_sets(planted, feature_sets, fold_models, model)
            [position] = np.flatnonzero(table["set"] == feature_sets.names[index])
            results[model].append((position + 1, table["fdr"].iloc[position] <= FDR_LEVEL))
    rows = []
    for model, values in results.items():
        ranks, is_discovered = np.transpose(values)
        counts = (ranks == 1).sum(), (ranks <= 3).sum(), is_discovered.sum()
        rows.append([model, *(f"{count} of {len(ranks)}" for count in counts), ranks.max()])
    print_table(["Model", "First", "In the top three", "At FDR 0.1", "Worst rank"], rows)


if __name__ == "__main__":
    run_benchmarks(benchmark_null, benchmark_planted)
