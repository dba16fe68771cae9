"""Identify the study whose results are in a directory, so that no other study replaces them.

A study is identified by its file, regardless of edits. The file is recorded by its absolute path
and by its path relative to the output directory, so either the project or the results may move. If
the paths are inconclusive, the settings and input file checksums are compared.
"""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from foldwise.config.load import load_study
from foldwise.config.schema import StudyConfig
from foldwise.core.messages import UserError, format_examples
from foldwise.workflow.runner import cache_keys, paths
from foldwise.workflow.runner.output_directory import PublishedResults, strip_directories
from foldwise.workflow.runner.settings import StudyDict


@dataclass(frozen=True)
class StudySource:
    """Where a study's settings come from."""

    file: str | None = None
    """Absolute. None for settings in Snakemake's `config`, and in results before 0.3.0."""
    relative_file: str | None = None
    """Relative to the output directory."""
    overrides_target: bool = False
    """Whether Snakemake's `config` overrides the file's `data` or `outcome`."""

    @classmethod
    def from_file(cls, file: Path, overrides_target: bool = False) -> Self:
        return cls(str(file.parent.resolve() / file.name), None, overrides_target)

    def make_relative(self, output_directory: Path) -> Self:
        return replace(
            self, relative_file=self.file and os.path.relpath(self.file, output_directory.resolve())
        )

    def find_files(self, output_directory: Path) -> list[Path]:
        """Return those of the two recorded paths that exist, the relative one first."""
        if not self.file or not self.relative_file:
            return []
        candidates = [
            Path(os.path.normpath(output_directory.resolve() / self.relative_file)),
            Path(self.file),
        ]
        return [path for path in candidates if path.is_file()]


@dataclass(frozen=True)
class _PublishedStudy:
    source: StudySource
    settings: StudyDict
    checksums: set[str]
    """The SHA-256 of each input file."""


def resolve_source(study: StudyConfig, source: StudySource, output_directory: Path) -> StudySource:
    """Return the source to record, or raise if `output_directory` has another study's results."""
    source = source.make_relative(output_directory)
    previous = _read_published_study(output_directory)
    if previous is None:
        return source
    previous_files = previous.source.find_files(output_directory)
    current_file = Path(source.file) if source.file else None
    is_same_file = bool(current_file and any(map(current_file.samefile, previous_files)))
    if is_same_file and not (source.overrides_target or previous.source.overrides_target):
        return source

    if _has_same_target(study, previous):
        if is_same_file:
            return source
        if _has_same_settings(study, previous.settings):
            # Keep the original as the source, so that editing a copy makes another study.
            if previous_files:
                original = replace(previous.source, file=str(previous_files[0]))
                return original.make_relative(output_directory)
            return source
        if previous.source.file is None:
            previous_files = _find_matching_files(current_file, previous.settings)
            if not previous_files:
                return source
        elif not previous_files and Path(previous.source.file).name == Path(source.file or "").name:
            return source  # moved and edited

    previous_name = str(previous_files[0]) if previous_files else previous.source.file
    raise UserError(
        f"{output_directory}: contains the results of another study that this run would replace.\n"
        f"  Finished:  {_describe_study(previous_name, previous.settings)}\n"
        f"  Requested: {_describe_study(source.file, cache_keys.dump_study(study))}\n"
        "To keep both, choose another directory with --out DIR (Snakemake: --config out=DIR). "
        "To replace the finished results, add --replace (Snakemake: --config replace=True)."
    )


def _read_published_study(output_directory: Path) -> _PublishedStudy | None:
    pending = PublishedResults.read_pending(output_directory)
    published = pending or PublishedResults.read(output_directory)
    if not any((output_directory / name).exists() for name in (*published.files, paths.STAGING)):
        return None
    if record := published.study:
        source = StudySource(**record["source"])
        return _PublishedStudy(source, record["settings"], set(record["checksums"]))
    with suppress(OSError, ValueError, KeyError):
        if published.plan:  # foldwise 0.2.0
            plan = _read_json(
                output_directory / paths.format_job_directory("split", published.plan) / paths.PLAN
            )
            files = json.loads(plan["settings"]["evaluate"])["checksums"]
            return _PublishedStudy(StudySource(), plan["study"], {file[-1] for file in files})
        plan = _read_json(output_directory / paths.PRIVATE / paths.PLAN)  # foldwise 0.1.0
        checksums = _list_checksums(_read_json(output_directory / paths.PRIVATE / "checksums.json"))
        return _PublishedStudy(StudySource(), plan["study"], checksums)
    return _PublishedStudy(StudySource(), {}, set())


def _read_json(path: Path) -> Any:
    return json.loads(path.read_text())


def _list_checksums(content: Any) -> set[str]:
    return {text for text in _list_strings(content) if len(text) == 64 and text.isalnum()}


def _list_strings(content: Any) -> list[str]:
    if isinstance(content, dict):
        content = list(content.values())
    if isinstance(content, list):
        return [text for item in content for text in _list_strings(item)]
    return [content] if isinstance(content, str) else []


def _list_paths(content: Any) -> list[str]:
    return [os.path.realpath(text) for text in _list_strings(content) if text.startswith("/")]


def _has_same_settings(study: StudyConfig, settings: StudyDict) -> bool:
    return bool(strip_directories(cache_keys.dump_study(study)) == strip_directories(settings))


def _has_same_target(study: StudyConfig, previous: _PublishedStudy) -> bool:
    """Return True if both studies have the same outcome, sample selection and data."""
    settings = cache_keys.dump_study(study)
    if settings["outcome"] != previous.settings.get("outcome"):
        return False
    data, previous_data = settings["data"], previous.settings["data"]
    if [part.get("where") for part in data] != [part.get("where") for part in previous_data]:
        return False
    if _list_paths(data) == _list_paths(previous_data):
        return True
    try:
        checksums = cache_keys.compute_checksums(cache_keys.list_data_files(study))
        return set(checksums.values()) <= previous.checksums
    except UserError:  # another rule has yet to create the files
        return bool(strip_directories(data) == strip_directories(previous_data))


def _find_matching_files(study_file: Path | None, settings: StudyDict) -> list[Path]:
    """Return the study files beside `study_file` that have exactly `settings`."""
    matches = []
    for path in sorted(study_file.parent.glob("*.y*ml")) if study_file else []:
        with suppress(UserError):
            if _has_same_settings(load_study(path), settings):
                matches.append(path)
    return matches


def _describe_study(file: str | None, settings: StudyDict) -> str:
    if not settings:
        return "a study whose record is missing"
    data_files = format_examples(dict.fromkeys(_list_paths(settings["data"])), 1)
    return (
        f"{file or 'a study'}, which predicts '{settings['outcome']['column']}' from {data_files}"
    )
