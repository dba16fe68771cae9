"""The parts of the report in which a matched study differs from other two-class studies."""

from collections.abc import Iterator
from dataclasses import replace

from foldwise.config.tasks import MATCHED_CONCORDANCE
from foldwise.evaluation.results.summary import Summary
from foldwise.inference.matched_probabilities import MATCHED_PROBABILITY_TEXT
from foldwise.report.elements import Element
from foldwise.report.outcomes.classification import ClassificationReport
from foldwise.report.results import Results


class MatchedReport(ClassificationReport):
    def __init__(self, summary: Summary) -> None:
        super().__init__(summary)
        metrics, phrases = self.metrics, self.phrases
        self.metrics = replace(
            metrics,
            overview=[MATCHED_CONCORDANCE, "roc_auc", "sensitivity", "specificity"],
            model_comparison=[MATCHED_CONCORDANCE, *metrics.model_comparison],
            cohort=[MATCHED_CONCORDANCE, *metrics.cohort],
            per_level=MATCHED_CONCORDANCE,
        )
        negative, positive = summary.classes
        definition = (
            f"The matched concordance is the probability that a sample of ‘{positive}’ scores "
            f"above one of ‘{negative}’ in the same ‘{summary.study.matched_column}’."
        )
        self.phrases = replace(
            phrases,
            main_metric="a matched concordance",
            metric_definitions=f"{definition} {phrases.metric_definitions}",
            output=f"{phrases.output}, all of which refer to the matched sample",
            score_interpretation=f"{phrases.score_interpretation} {MATCHED_PROBABILITY_TEXT}",
        )

    def describe_main_metric(self, results: Results) -> list[str]:
        return [
            *super().describe_main_metric(results),
            "The matched concordance decides the conclusions; the other metrics ignore the sets.",
            MATCHED_PROBABILITY_TEXT,
        ]

    def build_performance_elements(self, results: Results) -> Iterator[Element]:
        yield (
            "The figures below ignore the matched sets. Their probabilities, predictive values and "
            "net benefit belong to the matched sample, and not to a population."
        )
        yield from super().build_performance_elements(results)

    def describe_evaluation(self, results: Results) -> Iterator[str]:
        yield (
            f"Samples were matched by ‘{results.summary.study.matched_column}’. Each was scored "
            "alone, and the main metric was the concordance over all pairs of a case and a control "
            "of one set, with ties counted as half. Probabilities refer to the matched sample."
        )
        if "permutations" in results.tables:
            yield "Outcomes were permuted within the matched sets."
        yield from super().describe_evaluation(results)
