"""Tables of misclassified, ambiguous and outlying samples. They contain sample IDs."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from foldwise.core.arrays import Array
from foldwise.core.messages import format_count
from foldwise.evaluation.formatting import format_score
from foldwise.report.elements import Cell, Collapsible, Element, Table
from foldwise.report.formatting import format_model
from foldwise.report.results import Results


def get_class_probability(rows: pd.DataFrame, column: str, classes: list[str]) -> Array:
    """Return each row's predicted probability of the class in its `column`."""
    probabilities = rows[[f"p_{name}" for name in classes]].to_numpy()
    return probabilities[np.arange(len(rows)), pd.Index(classes).get_indexer(rows[column])]


def list_misclassified_samples(results: Results, classes: list[str]) -> Iterator[Element]:
    """Yield a table of the samples misclassified in more than half of the repeats."""
    rows = results.test_predictions
    rows = rows.assign(
        wrong=rows["truth"] != rows["predicted"],
        probability=get_class_probability(rows, "truth", classes),
    )
    samples = rows.groupby("sample").agg(
        truth=("truth", "first"),
        probability=("probability", "mean"),
        wrong=("wrong", "sum"),
        times=("wrong", "size"),
    )
    samples = samples[2 * samples["wrong"] > samples["times"]]
    if samples.empty:
        yield "No sample was misclassified in most repeats."
        return
    error_counts = rows[rows["wrong"]].value_counts(["sample", "predicted"]).reset_index()
    modal_label = error_counts.drop_duplicates("sample").set_index("sample")["predicted"]
    sorted_samples = samples.sort_values(["wrong", "probability"], ascending=[False, True])
    table_rows = [
        [
            sample,
            truth,
            modal_label[sample],
            Cell(format_score(probability), probability),
            Cell(f"{error_count} of {test_count}", error_count),
        ]
        for sample, truth, probability, error_count, test_count in sorted_samples.itertuples()
    ]
    repeat_clause = " in most repeats" if results.summary.repeats > 1 else ""
    caption = (
        f"Those that {format_model(results.primary_model)} misclassified{repeat_clause}. Check "
        "their labels against your records, but do not drop them because of their errors: that "
        "inflates the estimate."
    )
    header = ["Sample", "True class", "Predicted", "Probability of the true class", "Errors"]
    table = Table("Misclassified samples", caption, header, table_rows, "predictions.tsv")
    yield Collapsible(
        f"{format_count(len(samples), 'sample')} misclassified{repeat_clause}", [table]
    )


def list_flagged_samples(rows: pd.DataFrame, classes: list[str]) -> Iterator[Element]:
    """Yield a table of the misclassified, ambiguous and outlying cohort samples in `rows`."""
    is_labelled = rows["truth"].isin(classes)
    rows = rows.assign(
        truth=rows["truth"].where(is_labelled, ""),
        wrong=is_labelled & (rows["truth"] != rows["predicted"]),
        probability=get_class_probability(rows, "predicted", classes),
    )
    flag_labels = {"wrong": "misclassified", "doubt": "ambiguous", "outlier": "outlier"}
    flagged = rows[rows[list(flag_labels)].any(axis=1)]
    if flagged.empty:
        return
    table_rows = [
        [
            row["sample"],
            row["truth"],
            row["predicted"],
            Cell(format_score(row["probability"]), row["probability"]),
            ", ".join(flag for column, flag in flag_labels.items() if row[column]),
        ]
        for row in flagged.sort_values(["wrong", "probability"], ascending=False).to_dict("records")
    ]
    caption = (
        "The most confident errors come first. An outlier is outside the training distribution."
    )
    header = ["Sample", "True class", "Predicted", "Predicted probability", "Flags"]
    title = f"{format_count(len(table_rows), 'sample')} misclassified, ambiguous or outlying"
    yield Collapsible(title, [Table("Samples to check", caption, header, table_rows)])
