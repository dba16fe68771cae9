"""The outcome-specific parts of the report, with one module per task."""

from collections.abc import Callable

from foldwise.config.tasks import CLASSIFICATION, ORDERED, REGRESSION, SURVIVAL
from foldwise.evaluation.results.summary import Summary
from foldwise.report.outcomes.classification import ClassificationReport
from foldwise.report.outcomes.matched import MatchedReport
from foldwise.report.outcomes.ordinal import OrdinalReport
from foldwise.report.outcomes.protocol import OutcomeReport
from foldwise.report.outcomes.regression import RegressionReport
from foldwise.report.outcomes.survival import SurvivalReport

_REPORT_BY_TASK: dict[str, Callable[[Summary], OutcomeReport]] = {
    CLASSIFICATION: ClassificationReport,
    ORDERED: OrdinalReport,
    REGRESSION: RegressionReport,
    SURVIVAL: SurvivalReport,
}


def build_outcome_report(summary: Summary) -> OutcomeReport:
    if summary.study.matched_column:
        return MatchedReport(summary)
    return _REPORT_BY_TASK[summary.task](summary)
