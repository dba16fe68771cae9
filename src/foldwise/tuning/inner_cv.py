"""The inner cross-validation folds: the only code that fits preprocessing pipelines."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from foldwise.config.settings import FitSettings
from foldwise.core.arrays import Array, compute_stride
from foldwise.data.outcomes.base import Outcome
from foldwise.data.samples import SHEET_KIND, Assay, Samples
from foldwise.data.splitting.inner import MIN_SAMPLES
from foldwise.inference.components import FittedPipeline
from foldwise.learners.fold_data import FoldData
from foldwise.preprocessing.aggregates import find_rare_columns
from foldwise.preprocessing.base import (
    ColumnSelector,
    FitMetadata,
    PipelineState,
    Transformer,
    fit_pipeline,
)
from foldwise.tuning.search_space import PipelineSpec, SearchSpace, build_search_spaces
from foldwise.tuning.tuned_transformers import TransformedFold

_MAX_TRAINING_ROWS_SCORED = 250
_FULL_FIT_ID = -1


@dataclass
class PreparedFold:
    """A training set with pipelines fitted on it alone, and the rows to be scored."""

    train_indices: Array
    test_indices: Array
    scored_train_indices: Array
    """Training rows that are scored after `test_indices`, to measure overfitting."""
    states: dict[str, PipelineState] = field(default_factory=dict)
    pipelines: dict[str, FittedPipeline] = field(default_factory=dict)
    data: dict[str, FoldData] = field(default_factory=dict)
    """`states`, `pipelines` and `data` are keyed by pipeline name."""
    is_rare: Array = field(default_factory=lambda: np.zeros(0, bool))
    """Marks the main pipeline's output columns that have too few carriers to be shared."""

    @cached_property
    def linear_input(self) -> TransformedFold:
        """The main pipeline's output without its rare columns, if it has others."""
        transformed = TransformedFold(next(iter(self.data.values())))
        if self.is_rare.all() or not self.is_rare.any():
            return transformed
        selector = ColumnSelector(np.flatnonzero(~self.is_rare), len(self.is_rare))
        return transformed.apply_transformer(selector)


@dataclass
class InnerCV:
    """The inner cross-validation of one search space. Samples that lack its table are excluded."""

    samples: Samples
    settings: FitSettings
    search_space: SearchSpace
    fold_ids: Array
    """Each sample's 1-based inner fold, or 0 if it is never held out."""
    explain: bool = False
    """Whether to also score training rows and compute regularisation paths."""
    fold_cache: dict[int, PreparedFold] | None = None
    """If set, caches folds across label permutations, unless a transformer uses labels."""
    thread_count: int = 1
    """Number of inner folds fitted concurrently."""

    @property
    def table(self) -> Assay:
        return self.samples.assays[self.search_space.table_name]

    @property
    def detects_outliers(self) -> bool:
        """Whether this is an omics table's first search space, which fits the outlier detector."""
        return (
            self.search_space.name == self.search_space.table_name and self.table.kind != SHEET_KIND
        )

    @cached_property
    def active_fold_ids(self) -> list[int]:
        """The inner folds in which at least one sample has the table."""
        return np.unique(self.fold_ids[self.table.is_measured & (self.fold_ids > 0)]).tolist()

    @cached_property
    def _has_missing_values(self) -> bool:
        return _has_missing_values(self.table)

    def get_train_indices(self, fold_id: int) -> Array:
        return np.flatnonzero(self.table.is_measured & (self.fold_ids != fold_id))

    def can_fit(self, outcome: Outcome) -> bool:
        """Return True if every inner fold has enough samples of each class with the table."""
        if self.table.is_measured.all():
            return True
        test_indices = np.flatnonzero(self.table.is_measured & (self.fold_ids > 0))
        index_sets = [test_indices, *map(self.get_train_indices, self.active_fold_ids)]
        return all(
            has_min_class_count(outcome, row_indices, outcome.task.min_train_count)
            for row_indices in index_sets
        )

    def prepare_full_fit(self, outcome: Outcome) -> PreparedFold:
        """Return the pipelines fitted on all samples that have the table."""
        return self.prepare_fold(_FULL_FIT_ID, outcome)

    def prepare_fold(self, fold_id: int, outcome: Outcome) -> PreparedFold:
        """Fit the pipelines on the training rows of `fold_id`, and transform its test rows."""
        if self.fold_cache is not None and fold_id in self.fold_cache:
            return self.fold_cache[fold_id]
        train_indices = self.get_train_indices(fold_id)
        test_indices = np.flatnonzero(self.table.is_measured & (self.fold_ids == fold_id))
        scored_train_indices = train_indices[:0]
        if self.explain and fold_id != _FULL_FIT_ID:
            stride = compute_stride(len(train_indices), _MAX_TRAINING_ROWS_SCORED)
            scored_train_indices = train_indices[::stride]
        fold = PreparedFold(train_indices, test_indices, scored_train_indices)
        metadata = FitMetadata(
            outcome.take(train_indices),
            self._slice_sheet(train_indices),
            self.samples.design.groups[train_indices],
        )
        scored_indices, values = np.append(test_indices, scored_train_indices), self.table.values
        for name, pipeline_spec in self.search_space.pipeline_specs.items():
            # Inner models see only these samples, so they skip imputation if nothing is missing.
            # The full fit keeps it for new samples.
            transformers = pipeline_spec.transformers
            if fold_id != _FULL_FIT_ID:
                transformers = self._get_active_transformers(pipeline_spec)
            state = fit_pipeline(
                values[train_indices], transformers, metadata, self._has_missing_values
            )
            pipeline = FittedPipeline(
                self.search_space.table_name,
                state.input_indices,
                state.transformers,
                state.output_indices,
            )
            fold.states[name], fold.pipelines[name] = state, pipeline
            x_test = pipeline.transform(values[scored_indices], self._slice_sheet(scored_indices))
            fold.data[name] = FoldData(state.x, x_test, state.is_standardised)
        fold.is_rare = self._find_rare_columns(fold)
        if self.fold_cache is not None and not self._uses_labels():
            self.fold_cache[fold_id] = fold
        return fold

    def _find_rare_columns(self, fold: PreparedFold) -> Array:
        state = fold.states[self.search_space.name]
        group_codes = self.samples.design.group_codes[fold.train_indices]
        if self.table.kind == SHEET_KIND:
            return find_rare_columns(state.x, group_codes)
        # The values as read, because a transform such as `clr` hides their ties.
        return find_rare_columns(
            self.table.values, group_codes, fold.train_indices, state.output_indices
        )

    def _slice_sheet(self, row_indices: Array) -> dict[str, Array]:
        return {name: text[row_indices] for name, text in self.samples.sheet.items()}

    def _get_active_transformers(self, pipeline_spec: PipelineSpec) -> tuple[Transformer, ...]:
        if self._has_missing_values:
            return pipeline_spec.transformers
        return tuple(
            transformer
            for transformer in pipeline_spec.transformers
            if not transformer.requires_missing_values
        )

    def _uses_labels(self) -> bool:
        pipeline_specs = self.search_space.pipeline_specs.values()
        return any(
            transformer.uses_labels
            for pipeline_spec in pipeline_specs
            for transformer in self._get_active_transformers(pipeline_spec)
        )


def build_inner_cvs(
    samples: Samples,
    settings: FitSettings,
    fold_ids: Array,
    explain: bool = False,
    cache_folds: bool = False,
    thread_count: int = 1,
) -> list[InnerCV]:
    """Return one `InnerCV` per search space. Common `fold_ids` allow ensembles across them."""
    return [
        InnerCV(
            samples,
            settings,
            search_space,
            fold_ids,
            explain,
            {} if cache_folds else None,
            thread_count,
        )
        for search_space in build_search_spaces(samples, settings)
    ]


def has_min_class_count(outcome: Outcome, row_indices: Array, min_count: int) -> bool:
    """Return True if each required class has `min_count` samples in `row_indices`."""
    category_count = outcome.required_category_count
    counts = np.bincount(outcome.categories[row_indices], minlength=category_count)[:category_count]
    return len(row_indices) >= MIN_SAMPLES and int(counts.min()) >= min_count


def _has_missing_values(assay: Assay) -> bool:
    if assay.kind == SHEET_KIND:
        return bool((assay.values == "").any())
    minimum = assay.values.min(axis=1)[assay.is_measured].min()
    return bool(np.isnan(minimum) or (assay.kind == "intensity" and minimum <= 0))
