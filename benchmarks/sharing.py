"""What sharing a model costs in accuracy, and what a shared model reveals.

python benchmarks/sharing.py [panel] [survival] [membership]
"""

import numpy as np
import pandas as pd
from common import DATA, get_predefined_split, print_table, run_benchmarks
from disclosure_tests import compute_membership_statistics
from simulation import cross_validate
from sklearn.metrics import roc_auc_score
from survival import DATASETS, create_study

from foldwise.config.ingest_config import IngestConfig
from foldwise.config.load import load_study
from foldwise.core.annotated_data import get_matrix
from foldwise.data.ingest.build_samples import ingest_data
from foldwise.loaded_model import LoadedModel
from foldwise.tuning.fit import fit

MODELS = ("ensemble", "linear")
MEMBERSHIP_DATASETS = (
    "baxter-16s",
    "alzheimer-csf-proteomics",
    "gravier-breast",
    "hapmap-sex-rnaseq",
)
MEMBERSHIP_DRAWS = 5


def read_study(study, **keys):
    """Return the samples, fit settings and split scheme of `study`, with `keys` replaced."""
    config = load_study(study.update(**keys).file)
    dataset, result = ingest_data(IngestConfig.from_study(config))
    samples = result.samples.with_values(get_matrix(dataset.adata))
    return samples, config.to_fit_settings(), result.scheme


def read_panel_study(directory, name, **keys):
    panel = pd.read_csv(DATA / "panel.tsv", sep="\t", keep_default_na=False, index_col="set")
    row = panel.loc[name]
    outcome = {
        "column": row.outcome,
        "classes": [row.positive, row.negative],
        "positive": row.positive,
    }
    split = get_predefined_split(name) | ({"group": row.group} if row.group else {})
    return read_study(create_study(directory, name, outcome, row.kind), split=split, **keys)


def print_comparison(metric, studies):
    """Print `metric` of both models on the first repeat of each of `studies`, by name."""

    def iter_rows():
        rows = []
        for name, study in studies:
            result, _ = cross_validate(*study)
            ensemble, linear = (result.estimate_metric(model, metric).estimate for model in MODELS)
            rows.append([ensemble, linear, linear - ensemble])
            yield name, *rows[-1]
        yield "Mean", *(f"{mean:.4f}" for mean in np.mean(rows, axis=0))
        yield "Standard error", "", "", f"{pd.DataFrame(rows)[2].sem():.4f}"

    print_table(["Set", *MODELS, "Difference"], iter_rows())


def benchmark_panel(directory):
    names = pd.read_csv(DATA / "panel.tsv", sep="\t")["set"]
    print_comparison("roc_auc", ((name, read_panel_study(directory, name)) for name in names))


def benchmark_survival(directory):
    print_comparison(
        "c_index", ((name, read_study(create_study(directory, name))) for name in DATASETS)
    )


def benchmark_membership(directory):
    """Train on a third of a set, and tell those samples from another third, given the last."""

    def iter_rows():
        for name in MEMBERSHIP_DATASETS:
            samples, settings, _ = read_panel_study(
                directory, name, models=["lda", "lasso"], panel=[10]
            )
            aucs = {"panel10": [], "lasso": [], "linear": []}
            for seed in range(MEMBERSHIP_DRAWS):
                order = np.random.default_rng(seed).permutation(len(samples))
                order = order[np.argsort(samples.outcome.values[order], kind="stable")]
                members, others, reference = (np.sort(order[k::3]) for k in range(3))
                model = LoadedModel(fit(samples.take(members), settings, (seed,))[0])
                targets = np.append(members, others)
                for model_name, model_aucs in aucs.items():
                    model.export(model_name, directory / "export.foldwise")
                    statistics = compute_membership_statistics(
                        directory / "export.foldwise",
                        samples.take(targets),
                        samples.take(reference),
                    )
                    is_member = np.isin(targets, members)
                    model_aucs.append(
                        {key: roc_auc_score(is_member, item) for key, item in statistics.items()}
                    )
            means = [pd.DataFrame(model_aucs).mean() for model_aucs in aucs.values()]
            cells = (f"{mean.max():.2f} ({mean.idxmax()})" for mean in means)
            yield name, len(members), len(samples.omics.features), *cells

    print_table(["Set", "Participants", "Features", "panel10", "lasso", "linear"], iter_rows())


if __name__ == "__main__":
    run_benchmarks(benchmark_panel, benchmark_survival, benchmark_membership)
