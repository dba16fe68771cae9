"""The output directory: which files foldwise manages, and when a run must refuse to write there."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from foldwise.core.messages import UserError, format_examples
from foldwise.workflow.runner import paths
from foldwise.workflow.runner.plan import Plan
from foldwise.workflow.runner.settings import StudyDict
from foldwise.workflow.runner.store import Checksum, has_expected_sizes

_IGNORED_NAMES = (".DS_Store", ".snakemake")


@dataclass(frozen=True)
class PublishedResults:
    """The record of the results currently in an output directory."""

    files: dict[str, Checksum]
    plan: str = ""
    """The cache key of the `split` job that planned them."""
    key: str = ""
    """The cache key of the report, which depends on all other keys."""
    edited: list[str] = field(default_factory=list)
    """The backup paths of user-edited results that these replaced."""
    study: dict[str, Any] = field(default_factory=dict)
    """The `source`, `settings` and `checksums` that `identity` reads. Empty before 0.3.0."""

    @classmethod
    def read(cls, output_directory: Path) -> Self:
        if (output_directory / paths.PUBLISHED).is_file():
            return cls(**json.loads((output_directory / paths.PUBLISHED).read_text()))
        return cls(_read_legacy_results(output_directory))

    @classmethod
    def read_pending(cls, output_directory: Path) -> Self | None:
        """Return the record of staged results whose publishing was interrupted, or None."""
        path = output_directory / paths.STAGING / paths.STAGING_RECORD
        return cls(**json.loads(path.read_text())) if path.is_file() else None

    def is_complete(self, output_directory: Path) -> bool:
        return has_expected_sizes(output_directory, self.files)

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1))


def _read_legacy_results(output_directory: Path) -> dict[str, Checksum]:
    """Return the results of foldwise 0.1.0, which each job recorded in its manifest."""
    outputs = {}
    for manifest in (output_directory / paths.JOBS).glob(f"*/{paths.MANIFEST}"):
        outputs.update(json.loads(manifest.read_text())["outputs"])
    return {
        name: checksum for name, checksum in outputs.items() if not name.startswith(paths.PRIVATE)
    }


def read_published_plan(output_directory: Path) -> Plan:
    """Return the plan of the results in `output_directory`."""
    if not (output_directory / paths.PRIVATE).is_dir():
        raise UserError(
            f"{output_directory}: is not a results directory (it has no {paths.PRIVATE}/); "
            "expected the --out of a finished run."
        )
    if PublishedResults.read_pending(output_directory):
        raise UserError(
            f"{output_directory}: the run was interrupted while publishing its results, or is "
            "still publishing. Finish the run with the same command, which refits nothing, then "
            "audit it."
        )
    split_directory = output_directory / paths.format_job_directory(
        "split", PublishedResults.read(output_directory).plan
    )
    if not (split_directory / paths.PLAN).is_file():
        raise UserError(
            f"{output_directory}: contains no run finished by this version of foldwise. Run the "
            "study, then audit it."
        )
    return Plan.read(split_directory)


def is_result_file(path: Path) -> bool:
    """Return True if `path` is managed by a run in any parent directory."""
    path = path.resolve()
    for output_directory in path.parents:
        if not (output_directory / paths.PRIVATE).is_dir():
            continue
        if _is_managed(output_directory, PublishedResults.read(output_directory), path):
            return True
    return False


def _is_managed(output_directory: Path, published: PublishedResults, path: Path) -> bool:
    name = path.relative_to(output_directory).as_posix()
    return name in published.files or name.startswith((f"{paths.PRIVATE}/", f"{paths.STAGING}/"))


def validate_output_directory(output_directory: Path) -> None:
    """Raise unless `output_directory` is new, empty or an existing foldwise output directory."""
    if (output_directory / paths.PRIVATE).is_dir() or not output_directory.exists():
        return
    if not output_directory.is_dir():
        raise UserError(f"--out '{output_directory}' is a file; expected a directory.")
    unmanaged_names = sorted(
        path.name for path in output_directory.iterdir() if path.name not in _IGNORED_NAMES
    )
    if unmanaged_names:
        raise UserError(
            f"{output_directory}: contains files that foldwise did not write "
            f"({format_examples(unmanaged_names, 3)}); expected a new or empty directory, or one "
            "with foldwise results. Choose another --out."
        )


def validate_inputs_not_results(output_directory: Path, inputs: Iterable[Path]) -> None:
    """Raise if the run would overwrite one of `inputs`."""
    output_directory = output_directory.resolve()
    published = PublishedResults.read(output_directory)
    for path in inputs:
        resolved = path.resolve()
        if resolved.is_relative_to(output_directory) and _is_managed(
            output_directory, published, resolved
        ):
            raise UserError(
                f"{path}: is an input of the study, and also a result that this run would replace. "
                "Copy it out of the results directory, and use the copy in the study file."
            )


def validate_no_other_study(output_directory: Path, example: StudyDict) -> None:
    """Raise if the `example` study would replace another study's unfinished jobs.

    This usually means that the study argument was omitted by mistake.
    """
    plans = [
        *(output_directory / paths.JOBS).glob(f"split/*/{paths.PLAN}"),
        output_directory / paths.PRIVATE / paths.PLAN,
    ]
    for plan in (json.loads(path.read_text()) for path in plans if path.is_file()):
        if plan.get("is_example"):
            continue
        if strip_directories(plan["study"]) != strip_directories(example):
            raise UserError(
                f"{output_directory}: contains unfinished jobs of another study, with "
                f"outcome.column='{plan['study']['outcome']['column']}'. Pass that study file, or "
                "choose another --out to run the example."
            )


def strip_directories(content: Any) -> Any:
    """Return the JSON value `content` with each absolute path replaced by its base name."""
    if isinstance(content, dict):
        return {key: strip_directories(value) for key, value in content.items()}
    if isinstance(content, list):
        return list(map(strip_directories, content))
    return Path(content).name if isinstance(content, str) and content.startswith("/") else content
