"""Benchmark multi-assay studies, preprocessing alternatives, signatures and operating points.

python benchmarks/assays.py [real] [simulated] [noise] [thresholds] [times]
"""

from dataclasses import replace

import numpy as np
from common import (
    DATA,
    create_public_study,
    get_predefined_split,
    print_table,
    run_benchmarks,
    time_call,
)
from simulation import compute_achieved_rates, cross_validate, make_scheme
from studies import (
    StudyDirectory,
    make_multi_assay_samples,
    make_samples,
    make_settings,
    simulate_data,
)

from foldwise.core.metrics import compute_macro_auc
from foldwise.inference.decisions.costs import OPERATING_POINTS
from foldwise.inference.prediction import predict_samples
from foldwise.tuning.fit import fit

GENERA = {"genera": "abundance", "metabolites": "intensity"}
# The outcome, each assay's kind, and the AUC of the better of glmnet's joined lasso and ridge.
DATASETS = {
    "franzosa-ibd-multiomics": (
        {"column": "status", "positive": "IBD"},
        {"species": "abundance", "metabolites": "intensity"},
        0.940,
    ),
    "stabl-ssi-multiomics": (
        {"column": "infection", "positive": "SSI"},
        dict.fromkeys(["cytof", "protein"], "continuous"),
        0.645,
    ),
    "tcga-breast-multiomics": (
        {"column": "subtype"},
        dict.fromkeys(["mrna", "mirna", "protein"], "continuous"),
        0.998,
    ),
    "validation/erawijantari-gastrectomy-multiomics": (
        {"column": "status", "positive": "gastrectomy"},
        GENERA,
        0.977,
    ),
    "validation/he-infant-diet-multiomics": (
        {"column": "status", "positive": "formula"},
        GENERA,
        0.863,
    ),
    "validation/kang-autism-multiomics": (
        {"column": "status", "positive": "autistic"},
        GENERA,
        0.710,
    ),
    "validation/yachida-crc-multiomics": (
        {"column": "status", "positive": "CRC"},
        {"species": "abundance", "metabolites": "intensity"},
        0.762,
    ),
}
GROUP_COLUMNS = {"validation/he-infant-diet-multiomics": "subject"}


def benchmark_real(directory):
    rows = []
    for name, (outcome, kinds, glmnet_auc) in DATASETS.items():
        sheet = {"samples": str(DATA / name / "samples.tsv")}
        assays = {
            assay: {"table": str(DATA / name / f"{assay}.tsv.gz"), "kind": kind}
            for assay, kind in kinds.items()
        }
        split = get_predefined_split(name) | {"group": GROUP_COLUMNS.get(name)}
        keys, seconds = {"outcome": outcome, "split": split}, []
        for index, data in enumerate([*assays.values(), {"assays": assays}]):
            (directory / name / str(index)).mkdir(parents=True)
            study = StudyDirectory(directory / name / str(index), keys).update(data=sheet | data)
            seconds.append(time_call(study.run)[0])
        single_assay_aucs = ", ".join(f"{study.get_metric(assay).estimate:.3f}" for assay in assays)
        times = f"{seconds[-1]:.0f} s", f"{sum(seconds[:-1]):.0f} s"
        rows.append(
            [name, study.get_metric("ensemble").estimate, single_assay_aucs, glmnet_auc, *times]
        )
    mean = [
        "Mean",
        np.mean([row[1] for row in rows]),
        "",
        np.mean([row[3] for row in rows]),
        "",
        "",
    ]
    header = ["Set", "ensemble", "Each assay", "Joined glmnet", "Time", "Single-assay studies"]
    print_table(header, [*rows, mean])


def simulate_two_assays(sample_count, seed):
    (a, sheet), (b, _) = (
        simulate_data(sample_count, 50, effect=0.6, seed=2 * seed + k) for k in (0, 1)
    )
    return {"a": a, "b": b}, sheet


def fit_and_predict(tables, sheet, train_count, seed):
    samples = make_multi_assay_samples(tables, sheet)
    model, _ = fit(samples.take(np.arange(train_count)), make_settings(), (seed,))
    new_samples = samples.take(np.arange(train_count, len(samples)))
    return predict_samples(model, new_samples), new_samples


def measure_gain(seed):
    samples = make_multi_assay_samples(*simulate_two_assays(200, seed))
    resample_result, _ = cross_validate(
        samples, make_settings(), make_scheme("kfold", samples, seed)
    )
    gain, _ = resample_result.compare_models("ensemble", "a", "roc_auc")
    return gain.estimate, gain.lower > 0


def measure_noise_cost(seed):
    seed += 100  # the first 30 seeds were used to tune the shrinkage of weak assays
    tables, sheet = simulate_two_assays(500, seed)
    tables["b"] = simulate_data(500, 20_000, effect=0, seed=1000 + seed)[0]
    predictions, new_samples = fit_and_predict(tables, sheet, 100, seed)
    single_auc, ensemble_auc = (
        compute_macro_auc(predictions.scores[name], new_samples.outcome.values)
        for name in ("a", "ensemble")
    )
    return single_auc - ensemble_auc


def measure_coverage(seed):
    tables, sheet = simulate_two_assays(1200, seed)
    tables["b"] = tables["b"][np.random.default_rng(seed).random(1200) > 0.3]
    predictions, new_samples = fit_and_predict(tables, sheet, 200, seed)
    is_covered = predictions.prediction_sets["ensemble"][
        np.arange(len(new_samples)), new_samples.outcome.values
    ]
    has_assay = new_samples.assays["b"].is_measured
    return is_covered[~has_assay].mean(), is_covered[has_assay].mean()


def measure_null_aucs(seed):
    transforms = {"transform": ["log", "clr", "rank", "arcsine", "none"]}
    fit_settings = make_settings(preprocess=transforms, filters={"top_variance": [20, 200]})
    samples = make_samples(*simulate_data(60, 100, "abundance", effect=0, seed=seed), "abundance")
    scheme = make_scheme("kfold", samples, seed, 3)
    resample_result, _ = cross_validate(samples, replace(fit_settings, panel=[5, 10]), scheme)
    return [
        resample_result.estimate_metric(model, "roc_auc").estimate
        for model in ("ensemble", "panel5", "panel10")
    ]


def benchmark_simulated(directory):
    def summarize(measure, study_count):
        values = np.array([measure(seed) for seed in range(study_count)], float).reshape(
            study_count, -1
        )
        errors = values.std(axis=0, ddof=1) / np.sqrt(study_count)
        return study_count, ", ".join(
            f"{value:.3f} ± {error:.3f}"
            for value, error in zip(values.mean(axis=0), errors, strict=True)
        )

    cases = [
        (
            "Two independent assays: the gain; the fraction of intervals above zero",
            measure_gain,
            20,
        ),
        ("Coverage at 90% of samples that lack an assay; of the others", measure_coverage, 30),
        ("AUC on noise with ten alternatives: ensemble, panel5, panel10", measure_null_aucs, 30),
    ]
    print_table(
        ["Simulation", "Studies", "Mean ± standard error"],
        ((name, *summarize(*arguments)) for name, *arguments in cases),
    )


def benchmark_noise(directory):
    costs = np.array([measure_noise_cost(seed) for seed in range(50)])
    row = [costs.mean(), costs.std(ddof=1) / np.sqrt(len(costs)), np.median(costs), costs.max()]
    print_table(
        ["AUC lost to 20,000 features of noise: mean", "Its error", "Median", "Maximum"], [row]
    )


def benchmark_thresholds(directory):
    def iter_rows():
        for sample_count, positive_fraction in ((60, 0.5), (120, 0.5), (200, 0.25)):
            rates = [
                compute_achieved_rates(
                    seed, make_settings(), sample_count, effect=0.8, positives=positive_fraction
                )
                for seed in range(100)
            ]
            yield f"{sample_count}, {positive_fraction:.0%} cases", *np.mean(rates, axis=0)

    print_table(
        ["Samples", *(f"{rate} {target:g}" for rate, target in OPERATING_POINTS)], iter_rows()
    )


def benchmark_times(directory):
    """Measure the run time that signatures and the rank kernel add."""

    def write_simulated_study(directory):
        return StudyDirectory.write(
            directory, *simulate_data(400, 20_000, "counts"), "counts", split={"repeats": 1}
        )

    def iter_rows():
        variants = [{"models": ["knn", "lda", "svm", "lasso"]}, {}, {"panel": [5, 10]}]
        for name in ("zeller-siamcat", "400 × 20,000 counts, one repeat"):
            seconds = []
            for index, keys in enumerate(variants):
                study_directory = directory / f"{name[0]}{index}"
                study = (
                    create_public_study(study_directory, name)
                    if (DATA / name).is_dir()
                    else write_simulated_study(study_directory)
                )
                seconds.append(time_call(study.update(**{"models": None} | keys).run)[0])
            ratios = (f"{seconds[index + 1] / seconds[index]:.2f}" for index in (0, 1))
            yield name, *(f"{duration:.1f} s" for duration in seconds), *ratios

    header = [
        "Study",
        "Four families",
        "Default",
        "With panel: [5, 10]",
        "Default / four",
        "Panels / default",
    ]
    print_table(header, iter_rows())


if __name__ == "__main__":
    run_benchmarks(
        benchmark_real, benchmark_simulated, benchmark_noise, benchmark_thresholds, benchmark_times
    )
