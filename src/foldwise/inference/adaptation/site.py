"""The samples of one site, and what is decided once for all of their folds."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from foldwise.config.names import is_signature_name
from foldwise.core.arrays import Array
from foldwise.core.scale_profile import COMPOSITIONAL_KINDS
from foldwise.data.samples import Assay, Design, Samples
from foldwise.inference.components import FeatureSchema, FittedPipeline
from foldwise.inference.model import Model

MIN_REFERENCE_SAMPLES = 15
"""With fewer samples, the standard error of their mean is as large as a typical site effect."""


@dataclass(frozen=True)
class Site:
    """A reference batch. Its assays and dictionaries are keyed by schema name."""

    samples: Samples
    """Without labels or batches, so that only an explicit argument can supply labels."""
    is_absent: dict[str, Array]
    """Marks the features without any value at the site."""
    scale_mismatches: dict[str, str]
    """For each table that is not on the training scale, a description of the difference."""
    large_tables: list[str]
    """The tables that have at least `MIN_REFERENCE_SAMPLES` samples in the full batch."""
    mappings: dict[str, dict[str, str]] = field(default_factory=dict)
    """By table name, the mapping that gave the site's features the model's names."""

    @classmethod
    def from_samples(
        cls, samples: Samples, scale_mismatches: Mapping[str, str] | None = None
    ) -> Self:
        """Build a site from aligned `samples`, in which an absent feature is an all-NaN column."""
        tables = samples.tables
        return cls(
            Samples(Design.from_ids(samples.design.ids, samples.outcome), samples.assays),
            {name: np.isnan(table.measured_values).all(axis=0) for name, table in tables.items()},
            {name: text for name, text in (scale_mismatches or {}).items() if text},
            [name for name in tables if tables[name].is_measured.sum() >= MIN_REFERENCE_SAMPLES],
        )

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def adaptable_tables(self) -> list[str]:
        """The large tables, except compositional signatures on another scale."""
        return [
            name
            for name in self.large_tables
            if not (
                name in self.scale_mismatches
                and is_signature_name(name)
                and self.samples.assays[name].kind in COMPOSITIONAL_KINDS
            )
        ]

    def take(self, row_indices: Array) -> Self:
        return replace(self, samples=self.samples.take(row_indices))

    def get_scale_mismatch(self, model: Model) -> str:
        """Return the first scale mismatch among the primary model's tables, or ""."""
        for name in model.get_omics_schema_names(model.primary_model):
            if name in self.scale_mismatches:
                return self.scale_mismatches[name]
        return ""

    def impute_table(self, name: str, schema: FeatureSchema, pipeline: FittedPipeline) -> Assay:
        """Return the table `name` with absent features imputed. They only add to the depth."""
        table = self.samples.assays[name]
        values = table.values.astype(np.float32)
        is_present = ~self.is_absent[name][: len(schema.features)]
        schema.impute_absent_features(values, is_present, pipeline)
        return replace(table, values=values)

    def impute_samples(self, adapted_model: Model) -> Samples:
        """Return the samples as input for `adapted_model.predict`."""
        schemas, pipelines = adapted_model.feature_schemas, adapted_model.pipelines
        tables = {
            name: self.impute_table(name, schemas[name], pipelines[name])
            for name in self.samples.tables
        }
        return replace(self.samples, assays=self.samples.assays | tables)
