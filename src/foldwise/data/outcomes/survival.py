"""The outcome of survival analysis: censored times, with any entry, competing events or strata."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from foldwise.config.tasks import SURVIVAL, TASKS, Task
from foldwise.core.arrays import Array, compute_average_ranks, encode_labels
from foldwise.core.messages import format_count
from foldwise.core.serializable import Serializable
from foldwise.core.survival_labels import FollowUp, format_survival_labels, parse_survival_labels
from foldwise.data.outcomes.base import Outcome
from foldwise.data.outcomes.curves import SurvivalCurve
from foldwise.data.outcomes.horizons import choose_default_horizons
from foldwise.data.outcomes.pairs import ComparablePairs
from foldwise.data.outcomes.risk_sets import RiskSets, has_event
from foldwise.data.outcomes.scalar import ScalarOutcome

RISK_GROUPS = ("low", "intermediate", "high")
_MIN_ENTRANTS = 5
_SAMPLE_FIELDS = ("values", "entries", "is_competing", "strata")


@dataclass(frozen=True)
class SurvivalOutcome(
    ScalarOutcome, Serializable, serialized_name="Survival", private_fields=("study",)
):
    """Times to an event. `base.Outcome` documents the methods, and `FollowUp` the arrays."""

    values: Array
    """Signed times, as defined in `risk_sets`. That of a competing event is negative."""
    horizons: list[float] = field(default_factory=list)
    entries: Array | None = None
    is_competing: Array | None = None
    strata: Array | None = None
    """Each stratum has a baseline hazard, and only samples of one stratum are compared."""
    study: SurvivalOutcome | None = None
    """With delayed entry, the training samples, from whose `start_time` probabilities count."""
    task: ClassVar[Task] = TASKS[SURVIVAL]

    # Construction and access

    @classmethod
    def from_labels(
        cls,
        labels: Array,
        positive: str | None = None,
        classes: Sequence[str] = (),
        horizons: Sequence[float] = (),
    ) -> Self:
        return cls(np.zeros(0), sorted(set(horizons))).encode_labels(labels)

    @property
    def times(self) -> Array:
        return np.abs(self.values)

    @property
    def events(self) -> Array:
        return has_event(self.values)

    @property
    def competing_events(self) -> Array:
        """Mask of the samples with a competing event, also if the study has none."""
        return np.zeros(len(self), bool) if self.is_competing is None else self.is_competing

    @property
    def entry_times(self) -> Array:
        """`entries`, also if the study has none."""
        return np.full(len(self), -np.inf) if self.entries is None else self.entries

    @property
    def has_delayed_entry(self) -> bool:
        return bool((self.entry_times > 0).any())

    @property
    def predicts_incidence(self) -> bool:
        """Whether the study has competing events, so that results are cumulative incidences."""
        return self.is_competing is not None

    @property
    def labels(self) -> Array:
        return format_survival_labels(
            FollowUp(self.values, self.entries, self.is_competing, self.strata)
        )

    @property
    def truth_columns(self) -> dict[str, Array]:
        def format_flags(mask: Array) -> Array:
            return np.where(self.is_labelled, mask.astype(int).astype(str), "").astype(object)

        columns = {
            "truth": replace(self, strata=None).labels,
            "time": self.times,
            "event": format_flags(self.events),
        }
        if self.is_competing is not None:
            columns["competing"] = format_flags(self.is_competing)
        if self.entries is not None:
            columns["entry"] = np.where(np.isfinite(self.entries), self.entries, np.nan)
        return columns

    def take(self, row_indices: Array) -> Self:
        arrays = {name: array[row_indices] for name, array in self._get_sample_arrays().items()}
        return replace(self, **arrays)  # type: ignore[arg-type]

    def concatenate(self, others: Sequence[Self]) -> Self:
        arrays = {
            name: np.concatenate([array, *(getattr(other, name) for other in others)])
            for name, array in self._get_sample_arrays().items()
        }
        return replace(self, **arrays)  # type: ignore[arg-type]

    def _get_sample_arrays(self) -> dict[str, Array]:
        arrays = {name: getattr(self, name) for name in _SAMPLE_FIELDS}
        return {name: array for name, array in arrays.items() if array is not None}

    def encode_labels(self, labels: Array) -> Self:
        values, entries, is_competing, strata = parse_survival_labels(labels)
        if entries is None and self.entries is not None:
            entries = np.full(len(values), -np.inf)
        if is_competing is None and self.is_competing is not None:
            is_competing = np.zeros(len(values), bool)
        return replace(
            self, values=values, entries=entries, is_competing=is_competing, strata=strata
        )

    def parse_labels(self, text: Array) -> Self:
        return self.encode_labels(text)

    def restrict_to_observed(self) -> Self:
        """Also make these samples the `study`."""
        outcome = self.with_horizons(self.horizons or choose_default_horizons(self.values))
        if not self.has_delayed_entry:
            return outcome
        return replace(outcome, study=replace(self, study=None))

    def with_horizons(self, horizons: Sequence[float]) -> Self:
        return replace(self, horizons=list(horizons))

    def scramble_rows(self, row_indices: Array, rng: np.random.Generator) -> Self:
        values, was_event = self.values.copy(), self.events[row_indices]
        times = rng.uniform(0, 3 * self.times.max(), len(was_event))
        values[row_indices] = np.where(was_event, -times, times)
        entries, is_competing = None, None
        if self.entries is not None:
            entries = self.entries.copy()
            entries[row_indices] = rng.uniform(0, times)
        if self.is_competing is not None:
            is_competing = self.is_competing.copy()
            is_competing[row_indices] = was_event
        return replace(self, values=values, entries=entries, is_competing=is_competing)

    def describe(self) -> str:
        event_count, competing_count = int(self.events.sum()), int(self.competing_events.sum())
        counts = [format_count(event_count, "event")]
        if self.predicts_incidence:
            counts.append(f"{competing_count:,} competing")
        counts.append(f"{len(self) - event_count - competing_count:,} censored")
        text = f"{', '.join(counts)}; times from {self.times.min():.4g} to {self.times.max():.4g}"
        if self.entries is not None:
            text += f", entry from {self.entries.min():.4g} to {self.entries.max():.4g}"
        return text

    @property
    def label_counts(self) -> Array:
        return np.array([np.count_nonzero(self.events)])

    # Splitting

    @property
    def categories(self) -> Array:
        return np.where(self.events, 0, 1)

    def format_category(self, category: int) -> str:
        return "the event"

    def format_shortage(self, category: int, count_text: str) -> str:
        return f"there are events in only {count_text}"

    def compute_strata(self, bin_count: int) -> Array:
        """Return strata of early and late events, followed by early and late other exits."""
        strata = self.categories * bin_count
        for mask in (self.events, ~self.events):
            if mask.any():
                ranks = compute_average_ranks(self.times[mask])
                strata[mask] += ((ranks - 1) * bin_count // mask.sum()).astype(int)
        return np.unique(strata, return_inverse=True)[1]

    def is_metric_defined(self, counts: Array) -> Array:
        return (counts[..., 0] >= 1) & (counts.sum(axis=-1) >= 2)

    # Risk sets, pairs and curves

    @cached_property
    def stratum_codes(self) -> Array:
        return np.zeros(len(self), int) if self.strata is None else encode_labels(self.strata)

    def is_in_stratum(self, name: str) -> Array:
        """Return a mask of the samples of the pooled cohort `name`."""
        return np.zeros(len(self), bool) if self.strata is None else np.equal(self.strata, name)

    def iter_strata(self) -> Iterator[tuple[Array, Self]]:
        """Yield the row indices and the outcome of each stratum, or of all samples."""
        for code in np.unique(self.stratum_codes):
            row_indices = np.flatnonzero(self.stratum_codes == code)
            yield row_indices, self.take(row_indices)

    @cached_property
    def risk_sets(self) -> RiskSets:
        """The cause-specific risk sets, which a sample leaves at a competing event."""
        return RiskSets(self.values, self.stratum_codes, self.entries)

    def swap_causes(self) -> Self:
        """Return the outcome whose event is the competing one."""
        values = np.copysign(self.values, np.where(self.competing_events, 1, -1))
        return replace(self, values=values, is_competing=self.events)

    def rank_follow_up(self, is_cause_specific: bool = False) -> tuple[Array, Array | None]:
        """Return the order keys and start keys of `ComparablePairs.from_keys`.

        An event precedes a censoring at the same time. It also precedes every competing event,
        after which it cannot occur (Wolbers et al. 2009), unless `is_cause_specific`. With delayed
        entry it does not, because an earlier competing event implies an earlier entry.
        """
        exit_codes, entry_codes = encode_labels(np.append(self.times, self.entry_times)).reshape(
            2, -1
        )
        last_key = 4 * len(self)
        order_keys = 2 * exit_codes + ~self.events
        if not (is_cause_specific or self.has_delayed_entry):
            order_keys[self.competing_events] = last_key
        if self.entries is None and self.strata is None:
            return order_keys, None
        offsets = self.stratum_codes * (last_key + 1)
        return offsets + order_keys, offsets + 2 * entry_codes + 1

    def build_pairs(self, is_cause_specific: bool = False) -> ComparablePairs:
        """Return the pairs of Harrell's C."""
        return ComparablePairs.from_keys(
            *self.rank_follow_up(is_cause_specific), self.events.astype(float), np.ones(len(self))
        )

    @cached_property
    def start_time(self) -> float:
        """The time from which curves and baseline hazards count events.

        That is the entry of the `_MIN_ENTRANTS`th sample, here and in the `study`. Among fewer,
        one event can take a curve to zero for good (Lai and Ying 1991).
        """
        if not self.has_delayed_entry:
            return -np.inf
        entrant_count = min(_MIN_ENTRANTS, (len(self) + 1) // 2)
        study = self._select_study()
        start_time = float(np.sort(self.entry_times)[entrant_count - 1])
        return start_time if study is None else max(start_time, study.start_time)

    def _select_study(self) -> SurvivalOutcome | None:
        """Return `study`, or its part in the stratum that all these samples are of."""
        if self.study is None or self.strata is None or len(set(self.strata)) != 1:
            return self.study
        is_in_stratum = self.study.is_in_stratum(self.strata[0])
        return self.study.take(is_in_stratum) if is_in_stratum.any() else self.study

    def condition_survival(self, survival: Array, horizon: float) -> Array:
        """Return each sample's predicted `survival`, given no event until its stratum's start.

        Samples that all entered later than the first of the `study` were not observed while some
        of the predicted hazard accrued. The study's curve gives that fraction.
        """
        exponents = np.ones(len(self))
        for row_indices, stratum in self.iter_strata() if self.study is not None else ():
            study = stratum._select_study()
            assert study is not None
            exponents[row_indices] = study.fit_curve().compute_later_fraction(
                stratum.start_time, horizon
            )
        return survival**exponents

    def censor_early_events(self) -> Self:
        """Return a copy that is censored at any event up to `start_time`."""
        if not self.has_delayed_entry:
            return self
        is_early = self.times <= self.start_time
        values = np.where(is_early, -self.times, self.values)
        is_competing = None if self.is_competing is None else self.is_competing & ~is_early
        return replace(self, values=values, is_competing=is_competing)

    def fit_curve(self) -> SurvivalCurve:
        """Return one curve for all samples, whatever their strata."""
        outcome = self.censor_early_events()
        return SurvivalCurve.from_follow_up(
            self.times, outcome.events, outcome.competing_events, self.entry_times
        )

    # Numeric encodings

    @property
    def encodings(self) -> dict[str, Outcome]:
        return {"": self}

    @cached_property
    def encoded_targets(self) -> Array:
        """Martingale residuals of the null model, which are the log-rank scores."""
        return self.risk_sets.evaluate_cox(np.zeros(len(self))).residuals[:, None]

    @property
    def target_matrix(self) -> Array:
        """Scaled so that least squares is the first Newton step towards log relative hazards."""
        return self.encoded_targets / (self.events.mean() or 1)

    @property
    def contrasts(self) -> Array:
        return self.encoded_targets / (np.linalg.norm(self.encoded_targets) or 1)
