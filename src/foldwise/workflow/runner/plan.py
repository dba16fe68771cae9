"""The checkpoint's output: a study's jobs, with their cache keys and settings."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from foldwise.data.ingest.dimensions import StudyDimensions
from foldwise.workflow.runner import paths
from foldwise.workflow.runner.settings import FileStates, FitJobSettings, StudyDict

PLANNED_RULES = (
    "ingest",
    "describe",
    "biomarkers",
    "fit",
    "score",
    "final",
    "cohort",
    "permute",
    "curve",
    "transfer",
    "evaluate",
    "report",
)
"""The rules whose jobs a plan lists."""
REFIT_RULES = ("permute", "curve", "transfer")
_SERIALIZED_PLAN_FIELDS = {"file_states": "files", "dimensions": "shape", "source_hashes": "code"}
"""The keys in plan.json that differ from the field names. Release 0.2.0 wrote the same keys."""


@dataclass(frozen=True)
class InputRecord:
    """The state and checksums of the files that the ingest job read."""

    files: FileStates
    checksums: dict[str, str]
    key: str
    """The cache key of their contents and reader options."""
    samples_key: str = ""
    """A hash of the samples and the split scheme that the job produced. Empty before 0.3.0."""

    @classmethod
    def read(cls, directory: Path) -> Self:
        return cls(**json.loads((directory / paths.INPUT_RECORD).read_text()))

    def write(self, directory: Path) -> None:
        (directory / paths.INPUT_RECORD).write_text(json.dumps(asdict(self)))


def list_job_names(rule: str, dimensions: StudyDimensions, cohorts: list[str]) -> list[str]:
    """Return the names of the jobs of `rule`."""
    if rule == "cohort":
        return [paths.format_job_name(rule, name) for name in cohorts]
    if rule == "biomarkers":
        return [rule] if dimensions.has_biomarkers else []
    if rule == "score":
        return [paths.format_job_name(rule, repeat_name) for repeat_name in dimensions.scored]
    if rule == "blocks":
        return [paths.format_job_name(rule, repeat_name) for repeat_name in dimensions.blocks]
    if rule == "fit":
        repeat_names = dimensions.scored
    elif rule in REFIT_RULES:
        repeat_names = [dimensions.refitted[rule]] if rule in dimensions.refitted else []
    else:
        return [rule]
    return [
        paths.format_job_name(rule, repeat_name, fold)
        for repeat_name in repeat_names
        for fold in dimensions.list_folds(repeat_name)
    ]


@dataclass(frozen=True)
class Plan:
    study: StudyDict
    is_example: bool
    file_states: FileStates
    dimensions: StudyDimensions
    source_hashes: dict[str, str]
    keys: dict[str, str]
    """The cache keys by rule, and of the checkpoint's `blocks`."""
    settings: dict[str, str]
    """By rule, as JSON."""
    source: dict[str, Any] = field(default_factory=dict)
    """The fields of an `identity.StudySource`."""

    @classmethod
    def read(cls, directory: Path) -> Self:
        fields = json.loads((directory / paths.PLAN).read_text())
        for name, serialized_name in _SERIALIZED_PLAN_FIELDS.items():
            fields[name] = fields.pop(serialized_name)
        return cls(**fields | {"dimensions": StudyDimensions(**fields["dimensions"])})

    def write(self, directory: Path) -> None:
        fields = {
            _SERIALIZED_PLAN_FIELDS.get(name, name): value for name, value in asdict(self).items()
        }
        (directory / paths.PLAN).write_text(json.dumps(fields, indent=1))

    def get_fit_settings(self, rule: str) -> FitJobSettings:
        """Return the settings of `rule` if it is a refit rule, and otherwise those of `fit`."""
        return FitJobSettings(**json.loads(self.settings[rule if rule in REFIT_RULES else "fit"]))

    def get_directory(self, rule: str, *wildcards: object) -> str:
        return paths.format_job_directory(paths.format_job_name(rule, *wildcards), self.keys[rule])

    def list_directories(self, *rules: str) -> list[str]:
        cohorts = list(self.study.get("cohorts", {}))
        return [
            paths.format_job_directory(job, self.keys[rule])
            for rule in rules
            for job in list_job_names(rule, self.dimensions, cohorts)
        ]

    def get_block_path(self, repeat_name: str, number: int) -> str:
        return f"{self.get_directory('blocks', repeat_name)}/{paths.format_block_name(number)}"

    def list_training_paths(self, repeat_name: str, test_block: int | None) -> list[str]:
        files = paths.list_training_files(self.dimensions.list_blocks(repeat_name), test_block)
        return [f"{self.get_directory('blocks', repeat_name)}/{name}" for name in files]

    def list_final_training_paths(self) -> list[str]:
        return self.list_training_paths(self.dimensions.scored[0], test_block=None)

    def list_test_paths(self, repeat_name: str) -> list[str]:
        folds = self.dimensions.list_folds(repeat_name)
        return [self.get_block_path(repeat_name, fold) for fold in folds]

    def list_fit_directories(self, repeat_name: str) -> list[str]:
        folds = self.dimensions.list_folds(repeat_name)
        return [self.get_directory("fit", repeat_name, fold) for fold in folds]
