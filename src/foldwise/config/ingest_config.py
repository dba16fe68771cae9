"""The settings that reading and validating a study's data depend on."""

from typing import Self

from foldwise.config.data import DataSection, OutcomeSection
from foldwise.config.feature_sets import FeatureSetSource
from foldwise.config.fields import Section
from foldwise.config.schema import SplitSection, StudyConfig
from foldwise.config.settings import Options

UNUSED_SUBKEYS: Options = {
    "split": {"repeats", "pairwise"},
    "data": {"__all__": {"assays": {"__all__": {"preprocess", "filters"}}}},
}
"""Keys within the fields of IngestConfig that only later jobs use, in pydantic's `exclude` form."""


class IngestConfig(Section):
    """The settings that `check` and the ingest job pass to the readers.

    The job's settings and cache key derive from these fields. A reader that needs another setting
    of `StudyConfig` fails until the field is added here.
    """

    data: list[DataSection]
    outcome: OutcomeSection
    split: SplitSection
    covariates: list[str]
    confounders: list[str]
    batch: str | None = None
    allow_duplicates: bool
    feature_sets: FeatureSetSource | None = None
    seed: int

    @classmethod
    def from_study(cls, study: StudyConfig) -> Self:
        """Build the settings from `study` through JSON types, as the job receives them."""
        values = cls.model_construct(**{name: getattr(study, name) for name in cls.model_fields})
        return cls.model_validate(values.to_json_types())

    def to_json_types(self) -> Options:
        return self.model_dump(mode="json", exclude_unset=True, exclude=UNUSED_SUBKEYS)


DataSettings = StudyConfig | IngestConfig
"""The readers' parameter type: it permits only the fields that both classes have."""
