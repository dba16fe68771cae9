"""Risk groups, and survival or cumulative incidence, from log relative hazards."""

from dataclasses import dataclass, replace

import numpy as np

from foldwise.config.decision import DecisionSettings
from foldwise.core.arrays import Array
from foldwise.data.outcomes.base import Outcome
from foldwise.data.outcomes.curves import fit_matching_hazard
from foldwise.data.outcomes.risk_sets import fit_cox
from foldwise.data.outcomes.survival import RISK_GROUPS, SurvivalOutcome
from foldwise.inference.baseline_hazard import BaselineHazard
from foldwise.inference.decisions.base import DecisionPolicy
from foldwise.inference.postprocessing import DecisionRule, Predictions

_COMPETING_PRIOR_PRECISION, _MIN_RISK_STD = 1.0, 0.1
"""Together they keep the competing slope moderate if there are few events, or flat risks."""


@dataclass(frozen=True)
class SurvivalPolicy(DecisionPolicy):
    """Predicts a risk group and, instead of a prediction set, the survival at each horizon.

    With competing events, that survival is one minus the cumulative incidence.
    """

    outcome: SurvivalOutcome

    def fit_rule(self, scores: Array, costs: Array, decision: DecisionSettings) -> DecisionRule:
        """Estimate a baseline hazard for all samples, and one for each stratum."""
        risks = scores[:, 0]
        slope = _fit_competing_slope(self.outcome, risks)
        stratum_hazards = {
            str(stratum.strata[0]): _fit_baseline(stratum, risks[row_indices], slope)
            for row_indices, stratum in self.outcome.iter_strata()
            if stratum.strata is not None
        }
        baseline = _fit_baseline(replace(self.outcome, strata=None), risks, slope)
        return DecisionRule(costs, [], baseline_hazard=baseline, stratum_hazards=stratum_hazards)

    def refit_rule(
        self, rule: DecisionRule, scores: Array, decision: DecisionSettings, has_enough: Array
    ) -> DecisionRule:
        """Keep the hazards from before the samples enter, so that probabilities start alike."""
        refitted = super().refit_rule(rule, scores, decision, has_enough)
        earlier, later = rule.baseline_hazard, refitted.baseline_hazard
        assert earlier and later
        if refitted is rule or self.outcome.study is None or not earlier.has_event_times:
            return refitted
        return replace(refitted, baseline_hazard=later.prepend(earlier, self.outcome.start_time))

    def adjust_rule_prior(
        self, full_outcome: Outcome, rule: DecisionRule, scores: Array
    ) -> DecisionRule:
        """Set each baseline hazard so that mean predicted survival matches `full_outcome`."""
        assert rule.baseline_hazard
        assert isinstance(full_outcome, SurvivalOutcome)
        stratum_hazards = {
            name: _match_baseline(
                baseline,
                full_outcome.take(full_outcome.is_in_stratum(name)),
                scores[self.outcome.is_in_stratum(name), 0],
            )
            for name, baseline in rule.stratum_hazards.items()
        }
        baseline = _match_baseline(rule.baseline_hazard, full_outcome, scores[:, 0])
        return replace(rule, baseline_hazard=baseline, stratum_hazards=stratum_hazards)

    def summarize_rule(self, rule: DecisionRule, confidence: float) -> DecisionRule:
        """Return `rule` without event times, and without the strata, which new samples lack."""
        assert rule.baseline_hazard
        summary = rule.baseline_hazard.summarize(self.outcome.horizons)
        return replace(rule, baseline_hazard=summary, stratum_hazards={})

    def apply_rule(
        self, rule: DecisionRule, scores: Array, confidence: float
    ) -> tuple[Array, Array]:
        baseline = rule.baseline_hazard
        assert baseline
        risk_groups = (baseline.cutoffs + 1e-9).searchsorted(scores[:, 0])
        return risk_groups, baseline.predict_survival(scores[:, 0], self.outcome.horizons)

    def apply_rule_by_stratum(
        self, rule: DecisionRule, scores: Array, confidence: float, outcome: Outcome
    ) -> tuple[Array, Array]:
        risk_groups, survival = self.apply_rule(rule, scores, confidence)
        if isinstance(outcome, SurvivalOutcome):
            for name, baseline in rule.stratum_hazards.items():
                mask = outcome.is_in_stratum(name)
                risk_groups[mask], survival[mask] = self.apply_rule(
                    replace(rule, baseline_hazard=baseline), scores[mask], confidence
                )
        return risk_groups, survival

    @property
    def full_prediction_set(self) -> Array:
        return np.full(len(self.outcome.horizons), np.nan)

    def build_model_columns(self, predictions: Predictions, model: str) -> dict[str, Array]:
        survival = predictions.prediction_sets[model].T
        probabilities = 1 - survival if self.outcome.predicts_incidence else survival
        return {
            "risk": predictions.scores[model][:, 0],
            **dict(zip(list_horizon_columns(self.outcome), probabilities, strict=True)),
            "risk_group": np.array(RISK_GROUPS, object)[predictions.predicted_labels[model]],
            "outlier": predictions.is_outlier[model],
        }


def list_horizon_columns(outcome: Outcome) -> list[str]:
    """Return the name of the predicted probability at each horizon, such as `incidence_60`."""
    is_incidence = isinstance(outcome, SurvivalOutcome) and outcome.predicts_incidence
    prefix = "incidence" if is_incidence else "survival"
    return [f"{prefix}_{horizon:g}" for horizon in outcome.horizons]


def _fit_competing_slope(outcome: SurvivalOutcome, risks: Array) -> float:
    """Return the coefficient of `risks` in a Cox model of the competing event."""
    if not outcome.competing_events.any():
        return 0.0
    std = max(float(risks.std()), _MIN_RISK_STD)
    z_scores = (risks - risks.mean()) / std
    [[slope]] = fit_cox(
        z_scores[None, None], outcome.swap_causes().risk_sets, ridge=_COMPETING_PRIOR_PRECISION
    )
    return float(slope) / std


def _fit_baseline(outcome: SurvivalOutcome, risks: Array, competing_slope: float) -> BaselineHazard:
    """Return Breslow's hazard of each cause, and the tertiles of `risks`, for one stratum."""
    outcome = outcome.censor_early_events()
    times = np.unique(outcome.times[outcome.events | outcome.competing_events])

    def accumulate_hazard(is_event: Array, log_hazards: Array) -> Array:
        totals = outcome.risk_sets.sum_at_risk(np.exp(log_hazards))
        steps = times.searchsorted(outcome.times[is_event])
        return np.cumsum(np.bincount(steps, 1 / totals[is_event], len(times)), dtype=np.float64)

    cutoffs = np.quantile(risks, np.arange(1, len(RISK_GROUPS)) / len(RISK_GROUPS))
    baseline = BaselineHazard(times, accumulate_hazard(outcome.events, risks), cutoffs)
    if not outcome.predicts_incidence:
        return baseline
    competing_hazard = accumulate_hazard(outcome.competing_events, competing_slope * risks)
    return replace(baseline, competing_hazard=competing_hazard, competing_slope=competing_slope)


def _match_baseline(
    baseline: BaselineHazard, outcome: SurvivalOutcome, risks: Array
) -> BaselineHazard:
    """Return `baseline` with the hazards at which `risks` reproduce the curve of `outcome`."""
    curve = outcome.fit_curve()
    is_step = curve.events + curve.competing_events > 0
    hazard = fit_matching_hazard(curve.hazards[is_step], risks)
    baseline = replace(baseline, times=curve.times[is_step], hazard=hazard)
    if baseline.competing_hazard is None:
        return baseline
    competing_hazard = fit_matching_hazard(
        curve.competing_hazards[is_step], baseline.competing_slope * risks
    )
    return replace(baseline, competing_hazard=competing_hazard)
