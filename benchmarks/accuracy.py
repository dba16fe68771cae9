"""Accuracy on public data, through `foldwise run`.

python benchmarks/accuracy.py [panel] [studies] [cohorts]
"""

import numpy as np
import pandas as pd
from common import (
    DATA,
    create_public_study,
    get_predefined_split,
    get_public_study_keys,
    print_table,
    run_benchmarks,
)
from studies import StudyDirectory

MODELS = ["ensemble", "linear", "knn", "lda", "svm", "lasso", "rank_kernel", "panel10", "panel5"]


def benchmark_panel(directory):
    """Compare AUCs with the best, per data set, of glmnet's lasso and ridge and a random forest."""
    rows = []
    for dataset in pd.read_csv(DATA / "panel.tsv", sep="\t", keep_default_na=False).itertuples():
        table = next((DATA / dataset.set).glob("matrix.tsv*"))
        classes = [dataset.positive, dataset.negative]
        study = StudyDirectory(directory, {}).update(
            data={
                "table": str(table),
                "samples": str(table.parent / "samples.tsv"),
                "kind": dataset.kind,
            },
            outcome={"column": dataset.outcome, "classes": classes, "positive": dataset.positive},
            split=get_predefined_split(dataset.set)
            | ({"group": dataset.group} if dataset.group else {}),
            panel=[5, 10],
        )
        study.run()
        peer_aucs = [
            max(dataset.lasso, dataset.ridge, dataset.forest),
            dataset.lasso_10,
            dataset.lasso_5,
        ]
        rows.append(
            [dataset.set, *(study.get_metric(model).estimate for model in MODELS), *peer_aucs]
        )
    means = [f"{mean:.4f}" for mean in np.mean([row[1:] for row in rows], axis=0)]
    print_table(["Set", *MODELS, "Best peer", "glmnet's 10", "Its 5"], [*rows, ["Mean", *means]])


def format_estimate(row):
    return f"{row.estimate:.3f} ({row.lower:.3f} to {row.upper:.3f})"


def benchmark_studies(directory):
    def iter_rows():
        paired = ("alon-colon", "mirna-cervical")
        for name in ("zeller-metaphlan-fr", *paired, "alzheimer-csf-proteomics", "diabetes"):
            study = create_public_study(directory / name, name)
            study.run()
            yield (
                name,
                *(
                    format_estimate(study.get_metric("ensemble", metric))
                    for metric in ("roc_auc", "accuracy")
                ),
            )

    print_table(["Study", "AUC", "Accuracy"], iter_rows())
    name = "baxter-16s"
    study = create_public_study(
        directory / name, name, covariates=["fit_result"], split=get_predefined_split(name)
    )
    study.run()
    models = ("covariates", "ensemble", "combined")
    print_table(
        ["baxter-16s with fit_result", "AUC"],
        ((model, format_estimate(study.get_metric(model))) for model in models),
    )


def run_train_test_study(directory, name):
    study = create_public_study(
        directory / name, name, cohorts={"test": {"where": {"split": "test"}}}
    )
    study.update(
        data=study.keys["data"] | {"where": {"split": "train"}}, split={"repeats": 1}
    ).run()
    return study


def benchmark_cohorts(directory):
    def iter_rows():
        for name in ("golub", "khan-srbct"):
            predictions = run_train_test_study(directory, name).read_table(
                "cohorts/test/predictions"
            )
            labelled, unlabelled = (
                predictions[(predictions.left_out == "") == is_labelled]
                for is_labelled in (True, False)
            )
            yield (
                f"{name}, train to test",
                f"{(labelled.truth != labelled.predicted).sum()} of {len(labelled)} wrong",
            )
            if len(unlabelled):
                flags = f"{unlabelled.outlier.sum()} outliers, {unlabelled.doubt.sum()} ambiguous"
                yield f"{name}, {len(unlabelled)} samples of no class", flags
        study = run_train_test_study(directory, "methylation-age-brain")
        for model in ("ensemble", "lasso"):
            yield (
                f"methylation-age-brain, train to test, {model}",
                f"MAE {study.get_metric(model, 'mae', 'test').estimate:.2f} years",
            )
        study = create_public_study(
            directory / "crc", "crc-wirbel-motu", split={"scheme": "leave_group_out", "by": "Study"}
        )
        study.run()
        site_metrics = study.read_table("metrics").query(
            "by == 'Study' & model == 'ensemble' & metric == 'roc_auc'"
        )
        parts = ", ".join(f"{row.subset} {row.estimate:.2f}" for row in site_metrics.itertuples())
        yield (
            "crc-wirbel-motu, leave one study out",
            f"AUC {study.get_metric('ensemble').estimate:.3f} ({parts})",
        )
        germany = {"de": get_public_study_keys(DATA, "zeller-metaphlan-de")["data"]}
        study = create_public_study(
            directory / "fr", "zeller-metaphlan-fr", cohorts=germany, split={"repeats": 1}
        )
        study.run()
        yield (
            "zeller-metaphlan-fr to -de",
            f"AUC {format_estimate(study.get_metric('ensemble', cohort='de'))}",
        )

    print_table(["New cohort", "Result"], iter_rows())


if __name__ == "__main__":
    run_benchmarks(benchmark_panel, benchmark_studies, benchmark_cohorts)
