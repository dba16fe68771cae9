"""The section that compares the covariates-only, omics-only and combined models."""

from collections.abc import Iterator

from foldwise.config.names import BASELINE, COMBINED, COVARIATES
from foldwise.evaluation.conclusion import ADDS_TO_COVARIATES
from foldwise.evaluation.formatting import format_list
from foldwise.report import comparisons
from foldwise.report.elements import Element
from foldwise.report.formatting import format_model
from foldwise.report.results import Results


def build_section(results: Results) -> Iterator[Element]:
    summary = results.summary
    if not summary.study.covariates:
        return
    names = format_list(f"‘{name}’" for name in summary.study.covariates)
    subject = "covariate is" if len(summary.study.covariates) == 1 else "covariates are"
    yield f"The {subject} {names}. {results.get_conclusion_text(ADDS_TO_COVARIATES)}"
    models = [COVARIATES, summary.omics_model, COMBINED, BASELINE]
    caption = (
        f"All on the same folds; {format_model(summary.omics_model)} is the omics alone. It enters "
        "the combined model as one score, so that many features cannot dominate a covariate."
    )
    metrics = results.metrics.model_comparison
    yield comparisons.build_model_table(
        results, "Covariates, omics and both", caption, models, metrics
    )
