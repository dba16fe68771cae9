"""Search spaces: one preprocessing configuration of one table, with the learners tuned on it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from foldwise.config.families import FAMILIES, PROPORTIONS_PIPELINE
from foldwise.config.model_id import ModelId
from foldwise.config.names import (
    COVARIATES,
    format_signature_name,
    get_assay_name,
    join_name,
)
from foldwise.config.settings import FitSettings, Options, Params, PreprocessingSettings
from foldwise.data.outcomes.base import Outcome
from foldwise.data.samples import Assay, Samples
from foldwise.preprocessing.base import Transformer
from foldwise.preprocessing.pipelines import (
    build_covariate_transformers,
    build_proportion_transformers,
    build_signature_transformers,
    build_transformers,
)
from foldwise.preprocessing.splines import has_continuous_column
from foldwise.tuning.tuned_transformers import (
    FeatureSelector,
    SplineExpander,
    TunedTransformer,
    build_tuned_transformers,
)

SIGNATURE_PENALTIES = [1.0, 0.3, 0.1, 0.03]


@dataclass(frozen=True)
class PipelineSpec:
    """An unfitted preprocessing pipeline."""

    transformers: tuple[Transformer, ...]
    tuned_transformers: tuple[TunedTransformer, ...] = ()
    """Final transformers, whose output sizes are tuned jointly with each learner's parameters."""


@dataclass(frozen=True)
class LearnerSpec:
    """A learner to tune."""

    model_name: str
    """Its name in the study file."""
    options: Options
    coding: str
    """The key of the outcome's coding that it fits."""
    marker_count: int | None = None
    """The signature size, or None if the learner is not a signature."""

    @property
    def family(self) -> str:
        return self.options["family"]

    def get_extra_pipeline(self, params: Params) -> str:
        """Return the extra pipeline that `params` requires, or "" for the main pipeline."""
        for key, option in FAMILIES[self.family].hyperparameters.items():
            if params.get(key) in option.pipelines:
                return option.pipelines[params[key]]
        return ""

    def get_extra_pipelines(self) -> set[str]:
        """Return the extra pipelines that any value in `options` requires."""
        return {
            pipeline_name
            for key, option in FAMILIES[self.family].hyperparameters.items()
            for value, pipeline_name in option.pipelines.items()
            if value in self.options.get(key, ())
        }


@dataclass(frozen=True)
class SearchSpace:
    """The pipelines and learners of one table under one preprocessing configuration."""

    name: str
    """Also the name of its main pipeline. A table's first search space has the table's name."""
    table_name: str
    pipeline_specs: dict[str, PipelineSpec]
    learner_specs: dict[str, LearnerSpec]
    """Keyed by the name of the resulting base learner."""
    preprocessing: PreprocessingSettings | None = None
    alternative: str = ""
    """Its model's name, such as `transform=clr`, if the study lists preprocessing alternatives."""

    @property
    def assay(self) -> str:
        return get_assay_name(self.table_name)

    @property
    def is_signature(self) -> bool:
        return any(spec.marker_count for spec in self.learner_specs.values())


def build_search_spaces(samples: Samples, settings: FitSettings) -> list[SearchSpace]:
    """Return the search spaces of each table's alternatives and signatures, and of covariates."""
    search_spaces: list[SearchSpace] = []
    for name, table in samples.tables.items():
        search_spaces += _iter_table_spaces(name, table, samples.outcome, settings)
        if settings.panel:
            search_spaces.append(_build_signature_space(name, table, samples.outcome, settings))
    if COVARIATES in samples.assays:
        assay = samples.assays[COVARIATES]
        tuned_transformers = (SplineExpander(),) if has_continuous_column(assay.values) else ()
        pipeline_specs = {
            COVARIATES: PipelineSpec(build_covariate_transformers(assay), tuned_transformers)
        }
        learner_specs = _build_learner_specs(
            ModelId(), {COVARIATES: {"family": "ridge"}}, samples.outcome
        )
        search_spaces.append(SearchSpace(COVARIATES, COVARIATES, pipeline_specs, learner_specs))
    return search_spaces


def _iter_table_spaces(
    name: str, table: Assay, outcome: Outcome, settings: FitSettings
) -> Iterator[SearchSpace]:
    by_category, assay = _has_multiple_categories(outcome), get_assay_name(name)
    alternatives = settings.build_alternatives(table.kind, assay)
    for index, (alternative, config) in enumerate(alternatives.items()):
        space_name = join_name(name, alternative) if index else name
        alternative = ",".join(filter(None, [table.rank and f"rank={table.rank}", alternative]))
        space_id = ModelId(assay, alternative)
        learner_specs = _build_learner_specs(space_id, settings.models, outcome)
        transformers = build_transformers(table, config, by_category, settings.batch)
        pipeline_specs = {
            space_name: PipelineSpec(
                transformers, build_tuned_transformers(settings.select, config)
            )
        }
        if any(
            PROPORTIONS_PIPELINE in spec.get_extra_pipelines() for spec in learner_specs.values()
        ):
            pipeline_specs[join_name(space_name, PROPORTIONS_PIPELINE)] = PipelineSpec(
                build_proportion_transformers(table, config, by_category)
            )
        yield SearchSpace(
            space_name,
            name,
            pipeline_specs,
            learner_specs,
            config,
            space_id.name if alternative else "",
        )


def _build_signature_space(
    name: str, table: Assay, outcome: Outcome, settings: FitSettings
) -> SearchSpace:
    config = settings.get_signature_preprocessing(table.kind, get_assay_name(name))
    space_name = join_name(name, "panel")
    transformers = build_signature_transformers(
        table, config, _has_multiple_categories(outcome), settings.batch
    )
    options = {"family": "ridge", "penalty": SIGNATURE_PENALTIES}
    learner_specs = {
        join_name(name, format_signature_name(size), coding): LearnerSpec(
            format_signature_name(size), options, coding, size
        )
        for size in settings.panel
        for coding in outcome.encodings
    }
    pipeline_specs = {
        space_name: PipelineSpec(transformers, (FeatureSelector("forward", settings.panel),))
    }
    return SearchSpace(space_name, name, pipeline_specs, learner_specs, config)


def _has_multiple_categories(outcome: Outcome) -> bool:
    return outcome.required_category_count > 1


def _build_learner_specs(
    space_id: ModelId, models: dict[str, Options], outcome: Outcome
) -> dict[str, LearnerSpec]:
    learner_specs = {}
    for model, options in models.items():
        tasks = FAMILIES[options["family"]].tasks
        codings = [
            name
            for name, coded_outcome in outcome.encodings.items()
            if coded_outcome.task.name in tasks
        ]
        # an estimator is either a classifier or a regressor
        if options["family"] == "estimator":
            codings = codings[-1:]
        for coding in codings:
            model_id = replace(space_id, learner=model, coding=coding if len(codings) > 1 else "")
            learner_specs[model_id.name] = LearnerSpec(model, options, coding)
    return learner_specs
