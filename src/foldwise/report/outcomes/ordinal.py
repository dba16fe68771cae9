"""The parts of the report in which ordinal outcomes differ from classification."""

from collections.abc import Iterator
from dataclasses import replace

from foldwise.evaluation.results.summary import Summary
from foldwise.report.outcomes.classification import ClassificationReport, methods
from foldwise.report.results import Results


class OrdinalReport(ClassificationReport):
    def __init__(self, summary: Summary) -> None:
        super().__init__(summary)
        overview_metrics = ["c_index", "weighted_kappa", "step_error", "accuracy"]
        self.metrics = replace(
            self.metrics,
            overview=overview_metrics,
            model_comparison=[*overview_metrics, "roc_auc", "log_loss"],
            cohort=[*overview_metrics, "conformal_coverage"],
            per_level="c_index",
            fallback="step_error",
        )
        order = " < ".join(self.classes)
        self.phrases = replace(
            self.phrases,
            objective=f"rank samples by class ({order})",
            main_metric="a C-index",
            metric_definitions="The C-index is the probability that, of two samples of different "
            "classes, the higher one scores higher. Weighted kappa is agreement beyond chance, and "
            "weights larger errors more. A step is the distance to the next class.",
            baseline="median class",
            effect="Spearman's correlation with the order",
            rate_definitions={},
        )
        if methods.uses_median_rule(summary):
            text = (
                f"{methods.SOFTMAX_TEXT} Predict the first class at which their cumulative sum "
                "exceeds 0.5."
            )
            self.phrases = replace(self.phrases, score_interpretation=text)

    def describe_main_metric(self, results: Results) -> list[str]:
        if "extra_predictions" not in results.tables:
            return []
        return ["The C-index comes from additional stratified folds, as some folds hold one class."]

    def describe_fitting(self, results: Results) -> Iterator[str]:
        yield (
            f"The classes were ordered ({' < '.join(self.classes)}). Each family that can do so "
            "was fitted both to the classes and to their positions as a number, which an "
            "adjacent-category logit turned into probabilities; the two fits were weighted on "
            "inner predictions."
        )

    def describe_evaluation(self, results: Results) -> Iterator[str]:
        yield (
            "The C-index compared the expected positions of samples within each fold. Kappa had "
            "quadratic weights."
        )
        yield from super().describe_evaluation(results)
