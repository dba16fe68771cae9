"""The outputs of a study's jobs, and the `ResampleResult`s built from them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from foldwise.config.model_id import ModelId
from foldwise.config.settings import FitSettings
from foldwise.core.arrays import Array
from foldwise.core.findings import Finding
from foldwise.data.ingest.blocks import IngestResult
from foldwise.data.outcomes.base import Outcome
from foldwise.data.samples import Design
from foldwise.data.splitting.outer import EXTRA_REPEAT
from foldwise.evaluation.fold_results import FoldResult, RepeatResult
from foldwise.evaluation.refits import LearningCurveRow, TransferRow
from foldwise.evaluation.resampling import ResampleResult
from foldwise.inference.cohorts.scored_cohort import ScoredCohort
from foldwise.inference.model import Model
from foldwise.tuning.record import FitRecord
from foldwise.tuning.search_space import SearchSpace, build_search_spaces


@dataclass(frozen=True)
class JobInputs:
    """The inputs of one fold's job, as recorded by that job."""

    blocks: list[str]
    sample_count: int
    withheld: str
    block_numbers: list[int]
    """The blocks of the samples that the job read."""


@dataclass
class StudyOutputs:
    """Everything that the jobs of one study produced."""

    model: Model
    record: FitRecord
    """The record of the final fit."""
    ingested: IngestResult
    dataset_path: Path
    associations: dict[str, dict[str, Array]]
    """By table."""
    repeats: dict[int, RepeatResult]
    """The study's repeats, by number."""
    extra_repeat: RepeatResult | None
    """The additional folds that give the AUC if too few of the study's folds define it."""
    job_inputs: dict[tuple[int, int], JobInputs]
    """By repeat and fold."""
    cohorts: dict[str, ScoredCohort]
    permutations: list[dict[str, Array]]
    """Each fold's statistics, by model."""
    learning_curves: dict[int, list[LearningCurveRow]]
    transfers: dict[int, list[TransferRow]]
    prevalence: float | None = None
    unscored_cohorts: dict[str, Finding] = field(default_factory=dict)
    """By cohort name, why the final model could not score it. These are not in `cohorts`."""
    read_fold_model: Callable[[int, int], Model] | None = None
    """Loads the model of a repeat and a fold."""

    @property
    def design(self) -> Design:
        return self.ingested.samples.design

    @cached_property
    def outcome(self) -> Outcome:
        return self.design.outcome.restrict_to_observed()

    @cached_property
    def settings(self) -> FitSettings:
        return FitSettings.from_dict(self.model.settings)

    @property
    def omics_model(self) -> str:
        """The primary model, unless the study has covariates."""
        return self.model.omics_model

    @cached_property
    def alternatives(self) -> list[SearchSpace]:
        """The search spaces of the preprocessing alternatives that the study lists."""
        return [
            search_space
            for search_space in build_search_spaces(self.ingested.samples, self.settings)
            if search_space.alternative
        ]

    def get_model_id(self, name: str) -> ModelId:
        return ModelId.from_name(name, self.settings, self.ingested.samples.assay_names)

    def iter_folds(self) -> Iterator[tuple[int, FoldResult]]:
        """Yield the repeat number and the result of each fold."""
        for repeat, repeat_result in self.repeats.items():
            for fold in repeat_result.folds:
                yield repeat, fold

    def get_row_indices(self, ids: Array) -> Array:
        return self.design.ids.searchsorted(ids)

    @cached_property
    def cv_result(self) -> ResampleResult:
        """The result of cross-validation."""
        repeats = [repeat.folds for repeat in self.repeats.values()]
        result = ResampleResult.from_folds(self.design, repeats, self.model.names)
        if self.extra_repeat:
            extra_repeats = [self.extra_repeat.folds]
            design = self.ingested.scheme.regroup(self.design, EXTRA_REPEAT)
            extra_result = ResampleResult.from_folds(design, extra_repeats, self.model.names)
            result = replace(result, extra_result=extra_result)
        return replace(result, prevalence=self.prevalence).with_baseline(self.outcome)

    @cached_property
    def cohort_results(self) -> dict[str, ResampleResult]:
        """The result of each cohort that has at least one test sample."""
        results = {
            name: ResampleResult.from_cohort(name, cohort, self.prevalence)
            for name, cohort in self.cohorts.items()
        }
        return {name: result for name, result in results.items() if result}

    @property
    def resample_results(self) -> list[ResampleResult]:
        return [self.cv_result, *self.cohort_results.values()]
