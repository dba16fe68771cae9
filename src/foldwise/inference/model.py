"""The fitted model: pipelines, base learners, ensembles and decision rules."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from foldwise.config.names import COVARIATES, find_omics_model, get_assay_name
from foldwise.config.settings import Options
from foldwise.core.arrays import Array
from foldwise.core.column_schema import ColumnSchema
from foldwise.core.serializable import Serializable
from foldwise.data.outcomes.base import Outcome
from foldwise.data.samples import SHEET_KIND, Assay, Design, Samples
from foldwise.inference.calibration import make_calibration
from foldwise.inference.components import (
    BaseLearner,
    FeatureSchema,
    FittedPipeline,
    OutlierDetector,
)
from foldwise.inference.postprocessing import DecisionRule, WeightedEnsemble
from foldwise.inference.training_statistics import Adaptation, TrainingStatistics
from foldwise.preprocessing.base import FittedTransformer
from foldwise.preprocessing.batch_correction import FittedBatchCorrector
from foldwise.preprocessing.covariates import Covariate, FittedCovariateEncoder


@dataclass(frozen=True)
class Model(
    Serializable,
    serialized_name="Model",
    serialized_fields={
        "feature_schemas": "assays",
        "pipelines": "branches",
        "base_learners": "members",
        "ensembles": "blends",
        "decision_rules": "rules",
        "outlier_detectors": "novelty",
        "read_options": "origin",
        "fallback_models": "cascades",
        "training_statistics": "populations",
    },
    private_fields=("training_groups",),
):
    """All models fitted on one training set. `names` lists those available for prediction."""

    outcome: Outcome
    """The type and classes of the outcome, with zero samples."""
    feature_schemas: dict[str, FeatureSchema]
    pipelines: dict[str, FittedPipeline]
    """Fitted pipelines by name. The main pipeline of a feature schema has the schema's name."""
    base_learners: dict[str, BaseLearner]
    ensembles: dict[str, WeightedEnsemble]
    decision_rules: dict[str, DecisionRule]
    names: list[str]
    """Names of the models that users can select, the primary model first."""
    outlier_detectors: dict[str, OutlierDetector]
    """By feature schema; each applies to the output of the schema's main pipeline."""
    settings: Options
    """The `FitSettings` of the fit, as a dictionary."""
    read_options: Options
    """Options used to read the study's files, which are reused for a new cohort."""
    fallback_models: dict[str, list[str]] = field(default_factory=dict)
    """For each multi-assay model, its ensembles in order of preference.

    A sample is scored by the first whose assays it has. The list is empty for an assay with too few
    training samples.
    """
    training_statistics: dict[str, TrainingStatistics] = field(default_factory=dict)
    """By pipeline. Empty in format version 1, whose models cannot be adapted."""
    adaptation: Adaptation | None = None
    recalibration: dict[str, WeightedEnsemble] = field(default_factory=dict)
    """By model, the recalibration of its scores fitted on a site's labels."""
    column_schemas: dict[str, ColumnSchema] = field(default_factory=dict)
    """By name, each sheet column that the study uses. Empty in format versions 1 and 2."""
    training_groups: list[str] = field(default_factory=list)
    """The sorted values of `split.group` in the training set."""
    study_models: list[str] = field(default_factory=list)
    """The complete model's `names`, if some of them are omitted for needing the training data."""
    training_data_checksum: str = ""
    """In a model file, the SHA-256 of the training data file that completes it."""
    feature_mappings: dict[str, dict[str, str]] = field(default_factory=dict)
    """By table, the `mapping` of the study, or of the site that the model was adapted to."""

    @property
    def primary_model(self) -> str:
        return self.names[0]

    @property
    def classes(self) -> list[str]:
        return self.outcome.classes

    @property
    def primary_schema(self) -> FeatureSchema:
        """The first feature schema, which in most models is the only one for an omics table."""
        return next(iter(self.feature_schemas.values()))

    @property
    def assay_names(self) -> list[str]:
        tables = (
            schema.table for schema in self.feature_schemas.values() if schema.kind != SHEET_KIND
        )
        return list(dict.fromkeys(map(get_assay_name, tables)))

    @property
    def confidence(self) -> float:
        return self.settings["confidence"]

    @property
    def covariates(self) -> list[Covariate]:
        encoders = self._find_transformers(FittedCovariateEncoder)
        return [covariate for encoder in encoders for covariate in encoder.covariates]

    @property
    def batch_corrections(self) -> list[FittedBatchCorrector]:
        return self._find_transformers(FittedBatchCorrector)

    @property
    def omics_model(self) -> str:
        return find_omics_model(self.names)

    def _find_transformers[T: FittedTransformer](self, transformer_type: type[T]) -> list[T]:
        return [
            transformer
            for pipeline in self.pipelines.values()
            for transformer in pipeline.transformers
            if isinstance(transformer, transformer_type)
        ]

    def get_read_options(self, table: str) -> Options:
        return self.read_options.get("assays", {}).get(table, self.read_options)

    def get_fallback_models(self, name: str) -> list[str]:
        return self.fallback_models.get(name, [name])

    def get_decision_rule(self, name: str) -> DecisionRule:
        """Return the decision rule of model `name` for a sample that has every assay."""
        return self.decision_rules[self.get_fallback_models(name)[0]]

    def get_base_learner_weights(self, name: str) -> dict[str, float]:
        """Return each base learner's weight in model `name`, for a sample with every assay."""
        if name in self.base_learners:
            return {name: 1.0}
        if name not in self.ensembles:
            fallbacks = self.fallback_models[name]
            return self.get_base_learner_weights(fallbacks[0]) if fallbacks else {}
        ensemble = self.ensembles[name]
        return {
            base_learner: weight * component_weight
            for component, weight in (ensemble.contributions or ensemble.weights).items()
            for base_learner, component_weight in self.get_base_learner_weights(component).items()
        }

    def get_base_learner_names(self, name: str) -> list[str]:
        """Return the base learners of model `name` and of all its fallback models."""
        return list(
            dict.fromkeys(
                base_learner
                for fallback in self.get_fallback_models(name)
                for base_learner in self.get_base_learner_weights(fallback)
            )
        )

    def get_schema_names(self, name: str) -> list[str]:
        """Return the names of the feature schemas that model `name` reads."""
        used = {
            self.pipelines[self.base_learners[base_learner].pipeline_name].schema_name
            for base_learner in self.get_base_learner_names(name)
        }
        return [schema_name for schema_name in self.feature_schemas if schema_name in used]

    def get_omics_schema_names(self, name: str) -> list[str]:
        """Return `get_schema_names(name)` without the covariates.

        The covariates-only model uses the primary model's schemas, for outlier detection.
        """
        if name == COVARIATES:
            name = self.primary_model
        return [
            schema_name
            for schema_name in self.get_schema_names(name)
            if self.feature_schemas[schema_name].kind != SHEET_KIND
        ]

    def compute_feature_importances(self, name: str, schema_name: str | None = None) -> Array:
        """Return the importances of model `name` in `schema_name` (default: the first).

        They sum to 1, or are all zero if the model does not read that schema.
        """
        schema_name = schema_name or next(iter(self.feature_schemas))
        importances = np.zeros(len(self.feature_schemas[schema_name].features))
        fallbacks = [
            fallback
            for fallback in self.get_fallback_models(name)
            if schema_name in self.get_schema_names(fallback)
        ]
        weights = self.get_base_learner_weights(fallbacks[0] if fallbacks else name)
        for learner_name, weight in weights.items():
            base_learner = self.base_learners[learner_name]
            pipeline = self.pipelines[base_learner.pipeline_name]
            if pipeline.schema_name == schema_name:
                np.add.at(
                    importances, pipeline.output_indices, weight * base_learner.feature_importances
                )
        return importances / (importances.sum() or 1)

    def select_features(self, samples: Samples) -> Samples:
        """Return `samples`, which must contain every feature, with one assay per schema."""
        assays = {
            name: schema.select_features(samples.assays[schema.table])
            for name, schema in self.feature_schemas.items()
        }
        return replace(samples, assays=assays)

    def build_samples(self, values: Mapping[str, Array]) -> Samples:
        """Return unlabelled samples from `values`, which has each schema's columns in order."""
        assays = {}
        for name, x in values.items():
            schema = self.feature_schemas[name]
            assays[name] = Assay(x, np.array(schema.input_columns, object), schema.kind)
        ids = np.full(len(next(iter(values.values()))), "", object)
        return Samples(Design.from_ids(ids, self.outcome), assays)

    def add_ensemble_scores(self, base_scores: Mapping[str, Array]) -> dict[str, Array]:
        """Return `base_scores` extended with every ensemble that can be computed from them."""
        scores = dict(base_scores)
        for name, ensemble in self.ensembles.items():
            if all(component in scores for component in ensemble.weights):
                weighted_sum = ensemble.apply(scores)
                scores[name] = make_calibration(self.outcome).normalize_scores(weighted_sum)
        return scores
