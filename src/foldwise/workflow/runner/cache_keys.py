"""Cache keys: hashes that change whenever a job's result would.

Snakemake misses some changes (edited package code, an older timestamp, deleted metadata), so a
job's key is part of its output path. Before the checkpoint no file may be read, so a key covers
`stat` metadata. After it, a key covers file contents.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from foldwise.config.ingest_config import DataSettings, IngestConfig
from foldwise.config.schema import StudyConfig
from foldwise.core.messages import UserError
from foldwise.io.paths import find_table_files, list_source_files, require_file
from foldwise.workflow.runner.settings import FileStates, StudyDict


def compute_digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def dump_study(study: StudyConfig) -> StudyDict:
    return study.model_dump(mode="json", exclude_unset=True)


def dump_ingest_config(study: StudyConfig) -> StudyDict:
    """Return the part of `study` that the ingest job depends on."""
    return IngestConfig.from_study(study).to_json_types()


def list_data_files(study: DataSettings) -> list[Path]:
    files = [path for data in study.data for path in list_source_files(data)]
    if isinstance(study.feature_sets, Path):
        files.append(require_file(study.feature_sets))
    return [*files, require_file(study.split.file)] if study.split.file else files


def list_cohort_files(study: StudyConfig) -> list[Path]:
    return [path for cohort in study.cohorts.values() for path in list_source_files(cohort)]


def get_file_state(path: Path) -> list[int] | None:
    """Return the size, mtime and ctime of `path`, or None if it is missing.

    The ctime changes on every write, even if the mtime is reset.
    """
    try:
        stat = path.stat()
    except OSError:
        return None
    return [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]


def get_file_states(files: Iterable[Path]) -> FileStates:
    return {str(path): get_file_state(path) for path in files}


def validate_file_states(states: FileStates) -> None:
    for name, state in states.items():
        if get_file_state(Path(name)) != state:
            raise UserError(f"{name}: the file changed during the run. Run the same command again.")


def compute_checksums(files: Iterable[Path]) -> dict[str, str]:
    """Return the SHA-256 of each file, by path."""
    checksums = {}
    for path in dict.fromkeys(files):
        with path.open("rb") as file:
            checksums[str(path)] = hashlib.file_digest(file, "sha256").hexdigest()
    return checksums


def compute_data_key(config: IngestConfig, checksums: Mapping[str, str]) -> str:
    """Return a key of the data and reader options that is independent of the study's directory.

    It omits `confounders`: the caller must cover any feature that they remove.
    """
    return _compute_key(
        config.model_dump(exclude={"confounders"}), list_data_files(config), checksums
    )


def compute_cohorts_key(study: StudyConfig, checksums: Mapping[str, str]) -> str:
    return _compute_key(study.model_dump(include={"cohorts"}), list_cohort_files(study), checksums)


def compute_study_key(study: StudyConfig, checksums: Mapping[str, str]) -> str:
    return _compute_key(study.model_dump(exclude_unset=True), [], checksums)


def _compute_key(section: object, files: list[Path], checksums: Mapping[str, str]) -> str:
    """Return a key of `section` and of `files`, including implicit ones such as a matrix's ids."""
    file_checksums = sorted([path.name, checksums[str(path)]] for path in files)
    return compute_digest(_replace_paths(section, checksums), file_checksums)


def _replace_paths(section: object, checksums: Mapping[str, str]) -> object:
    """Return `section` with each path replaced by the names and checksums of its files."""
    if isinstance(section, dict):
        return {key: _replace_paths(value, checksums) for key, value in section.items()}
    if isinstance(section, list):
        return [_replace_paths(value, checksums) for value in section]
    if not isinstance(section, Path):
        return section
    # Path components below a glob's root directory can be sample ids.
    root = next(directory for directory in section.parents if directory.is_dir())
    return [
        [str(path.relative_to(root)), checksums[str(path)]] for path in find_table_files(section)
    ]
