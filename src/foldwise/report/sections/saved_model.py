"""The section on using the saved model, and on the training data that it contains."""

from collections.abc import Iterator

from foldwise.config.names import ENSEMBLE, LINEAR
from foldwise.config.tasks import format_metric_name
from foldwise.evaluation.formatting import format_list, format_score
from foldwise.report.elements import Callout, Element, ReportOnly
from foldwise.report.results import Results


def build_section(results: Results) -> Iterator[Element]:
    summary = results.summary
    yield (
        "`model.foldwise` and `model.training_data` contain the final models, tuned in the same "
        f"way on all {summary.samples:,} samples, with their preprocessing. Cross-validation "
        "tested the procedure that made them; only a new cohort can test the final models "
        "themselves. To score new samples, run "
        "`foldwise predict model.foldwise TABLE --out FILE.tsv`."
    )
    texts = [_describe_sharing(results)]
    texts += [
        f"{name} is saved beside the file, and is tied to its library's version, {library}."
        for name, library in summary.estimators.items()
    ]
    yield ReportOnly(lambda _: [Callout(texts)])


def _describe_sharing(results: Results) -> str:
    summary = results.summary
    text = (
        "`model.foldwise` holds no single participant's values, though its means can show who took "
        "part to someone who has a participant's profile. `model.training_data` beside it is as "
        "confidential as your data."
    )
    if summary.carry_samples:
        text += f" It is needed by {format_list(summary.carry_samples)}, and by their ensembles."
    if LINEAR in summary.models and summary.get_model_id(LINEAR).builtin:
        metric = results.task.main_metric
        scores = (
            format_score(results.get_estimate(metric, name).estimate) for name in (LINEAR, ENSEMBLE)
        )
        text += (
            f" The model `{LINEAR}` works without it: its {format_metric_name(metric)} is "
            f"{', against the ensemble’s '.join(scores)}."
        )
    return f"{text} `foldwise export` writes one linear model alone, also for R or a spreadsheet."
