"""A requested run, and the cached jobs in its output directory that are still valid.

Nothing here reads a table or modifies a file.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import count
from pathlib import Path

from foldwise.config.schema import StudyConfig
from foldwise.core.messages import UserError
from foldwise.workflow.runner import cache_keys, output_directory, paths, source_hash, store
from foldwise.workflow.runner.identity import StudySource, resolve_source
from foldwise.workflow.runner.plan import InputRecord, Plan
from foldwise.workflow.runner.settings import FileStates, IngestSettings, SplitSettings


def hash_study_code(study: StudyConfig) -> dict[str, str]:
    models = (study.models or {}).values()
    return source_hash.compute_source_hashes(
        model["estimator"] for model in models if "estimator" in model
    )


@dataclass(frozen=True)
class RunContext:
    """A study with its output directory."""

    study: StudyConfig
    output_directory: Path
    is_example: bool
    """True if no study was specified."""
    source: StudySource
    may_replace: bool = False
    """Whether the results of another study may be replaced."""

    @cached_property
    def recorded_source(self) -> StudySource:
        """The study source to record with the results.

        Raises `UserError` if the run would replace another study's results without `may_replace`.
        """
        if self.may_replace:
            return self.source.make_relative(self.output_directory)
        return resolve_source(self.study, self.source, self.output_directory)

    @cached_property
    def data_files(self) -> list[Path]:
        try:
            return cache_keys.list_data_files(self.study)
        except UserError:  # an upstream rule may create them
            return _collect_paths(self.study.model_dump(include={"data", "split", "feature_sets"}))

    @cached_property
    def cohort_files(self) -> list[Path]:
        try:
            return cache_keys.list_cohort_files(self.study)
        except UserError:
            return _collect_paths(self.study.model_dump(include={"cohorts"}))

    @cached_property
    def _source_hashes(self) -> dict[str, str]:
        return hash_study_code(self.study)

    @cached_property
    def ingest_settings(self) -> IngestSettings:
        study = cache_keys.dump_ingest_config(self.study)
        settings_hash = cache_keys.compute_digest(study, self._source_hashes["ingest"])
        return IngestSettings(study, settings_hash)

    @cached_property
    def split_settings(self) -> SplitSettings:
        study = cache_keys.dump_study(self.study)
        # The source is in the key so that publishing records a renamed file. No fit depends on it.
        source = asdict(self.recorded_source)
        settings_hash = cache_keys.compute_digest(study, self._source_hashes, source)
        return SplitSettings(study, settings_hash, self._source_hashes, self.is_example, source)

    @cached_property
    def ingest_key(self) -> str:
        return self._resolve_key(
            "ingest", self.ingest_settings.settings_hash, self._is_valid_ingest
        )

    @cached_property
    def split_key(self) -> str:
        """The cache key of `split`, and of `publish`."""
        return self._resolve_key("split", self.split_settings.settings_hash, self._is_valid_plan)

    @property
    def declared_results(self) -> list[str]:
        """The result files known in advance, which excludes optional tables and figures."""
        cohorts = (paths.COHORT.format(name=name) for name in self.study.cohorts)
        return [*paths.REQUIRED_RESULTS, *cohorts]

    def is_published(self) -> bool:
        """Return True if the output directory has the complete results of this run."""
        return self._is_plan_published(self.get_job_directory("split", self.split_key))

    def get_job_directory(self, job: str, key: str) -> Path:
        return self.output_directory / paths.format_job_directory(job, key)

    def validate_output(self) -> None:
        output_directory.validate_output_directory(self.output_directory)
        output_directory.validate_inputs_not_results(
            self.output_directory, [*self.data_files, *self.cohort_files]
        )
        settings = self.split_settings  # raises for another study's finished results
        if self.is_example and not self.may_replace:
            output_directory.validate_no_other_study(self.output_directory, settings.study)

    def _resolve_key(self, rule: str, settings_hash: str, is_valid: Callable[[Path], bool]) -> str:
        """Return the key of a valid cached job, or else an unused key, which makes the job run."""
        cached_directories = sorted(
            (self.output_directory / paths.JOBS / rule).glob(f"{settings_hash}-*/")
        )
        for job_directory in cached_directories:
            if (
                job_directory.is_dir()
                and store.is_complete(job_directory)
                and is_valid(job_directory)
            ):
                return job_directory.name
        used_keys = {job_directory.name for job_directory in cached_directories}
        return next(
            key for number in count(1) if (key := f"{settings_hash}-{number}") not in used_keys
        )

    def _is_valid_ingest(self, job_directory: Path) -> bool:
        return _are_unchanged(InputRecord.read(job_directory).files, self.data_files)

    def _is_valid_plan(self, job_directory: Path) -> bool:
        plan = Plan.read(job_directory)
        was_published = self.get_job_directory("publish", job_directory.name).exists()
        return (
            plan.keys["ingest"] == self.ingest_key
            and all(
                store.is_complete(self.output_directory / path)
                for path in plan.list_directories("ingest", "blocks")
            )
            and _are_unchanged(plan.file_states, [*self.data_files, *self.cohort_files])
            and (not was_published or self._is_plan_published(job_directory))
        )

    def _is_plan_published(self, job_directory: Path) -> bool:
        published = output_directory.PublishedResults.read(self.output_directory)
        return (
            published.plan == job_directory.name
            and self.get_job_directory("publish", job_directory.name).exists()
            and store.is_complete(job_directory)
            and published.key == Plan.read(job_directory).keys["report"]
            and published.is_complete(self.output_directory)
            and output_directory.PublishedResults.read_pending(self.output_directory) is None
        )


def _collect_paths(section: object) -> list[Path]:
    if isinstance(section, dict):
        section = list(section.values())
    if isinstance(section, list):
        return [path for item in section for path in _collect_paths(item)]
    return [section] if isinstance(section, Path) else []


def _are_unchanged(recorded: FileStates, files: list[Path]) -> bool:
    """Return True if the states of `files` equal `recorded`.

    A missing file is left to Snakemake, because it may be a `temp()` output.
    """
    current = cache_keys.get_file_states(files)
    return current.keys() == recorded.keys() and all(
        current[name] in (recorded[name], None) for name in current
    )
