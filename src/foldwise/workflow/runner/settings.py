"""The settings that each rule passes to its job as JSON in `params.settings`.

`study` is always the content of a study file with absolute paths, which the job validates again.
"""

import json
from dataclasses import asdict, dataclass, field

from foldwise.config.settings import FitSettings, Options

type StudyDict = Options
type FileStates = dict[str, list[int] | None]
"""The result of `cache_keys.get_file_state`, by absolute path."""


@dataclass(frozen=True)
class JobSettings:
    def to_json(self) -> str:
        return json.dumps(asdict(self))


@dataclass(frozen=True)
class IngestSettings(JobSettings):
    study: StudyDict
    """The fields of an `IngestConfig`."""
    settings_hash: str
    """The prefix of the job's cache key."""


@dataclass(frozen=True)
class SplitSettings(JobSettings):
    study: StudyDict
    settings_hash: str
    source_hashes: dict[str, str]
    """A hash of the code of each rule, and of the study's third-party estimators."""
    is_example: bool
    source: Options
    """The fields of an `identity.StudySource`."""


@dataclass(frozen=True)
class FitJobSettings(JobSettings):
    """The settings of `biomarkers`, `fit`, `final`, `permute`, `curve` and `transfer`."""

    fit_options: Options
    """The fields of a `FitSettings`."""
    seed: int
    permutations: int = 0
    training_fractions: list[float] = field(default_factory=list)
    stratifies_blocks: bool = False

    @property
    def settings(self) -> FitSettings:
        return FitSettings.from_dict(self.fit_options)

    def to_json(self) -> str:
        """Return JSON with sorted keys, so that reordering the study file changes no cache key."""
        return json.dumps(asdict(self), sort_keys=True)


@dataclass(frozen=True)
class ScoreSettings(JobSettings):
    holds_out_sites: bool
    """If True, each held-out site is also scored by a model adapted to it."""
    horizons: list[float]


@dataclass(frozen=True)
class CohortSettings(JobSettings):
    study: StudyDict
    files: FileStates
    """The state of the input files when the cache key was computed."""


@dataclass(frozen=True)
class EvaluateSettings(JobSettings):
    study: StudyDict
    checksums: list[list[str]]
    """Each input file's name and SHA-256."""
