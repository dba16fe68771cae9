"""Column names and values of the result tables, common to their writers and the report."""

from foldwise.config.decision import DecisionSettings
from foldwise.data.outcomes.base import Outcome
from foldwise.evaluation.estimate import Estimate
from foldwise.evaluation.metrics import make_evaluator

DEPTH_CONFOUNDER = "sequencing depth"
"""The implicit confounder of every study of counts."""
LISTED_CONFOUNDERS, ALL_CONFOUNDERS = "listed together", "all together"
"""The rows of tables/confounders.tsv that adjust for several variables at once."""
NON_INFERIORITY_MARGIN = 0.1
"""The largest loss in the main metric that a signature's 95% interval may include."""
LEVEL_PREFIX = "level:"
"""The prefix of a confounder's column in tables/samples.tsv."""


def build_interval_columns(name: str, estimate: Estimate) -> dict[str, float]:
    """Return `estimate` as the columns `name`, `name_lower` and `name_upper`."""
    return {
        name: estimate.estimate,
        f"{name}_lower": estimate.lower,
        f"{name}_upper": estimate.upper,
    }


def select_summary_metrics(outcome: Outcome, decision: DecisionSettings) -> list[str]:
    """Return the metrics for summary.json and the command line."""
    if decision == DecisionSettings():
        return make_evaluator(outcome).summary_metrics
    return [*make_evaluator(outcome).summary_metrics, "sensitivity", "specificity"]
