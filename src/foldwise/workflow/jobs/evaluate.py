"""Build the result tables and summary.json from the outputs of all other jobs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from foldwise.core.archive import read_archive
from foldwise.core.findings import Finding
from foldwise.data.ingest.dimensions import EXTRA_REPEAT, parse_repeat_name
from foldwise.evaluation.results.study_outputs import JobInputs, StudyOutputs
from foldwise.evaluation.results.tables import write_results
from foldwise.inference.model import Model
from foldwise.inference.persistence import read_model
from foldwise.workflow.runner import paths
from foldwise.workflow.runner.job import Job
from foldwise.workflow.runner.settings import EvaluateSettings
from foldwise.workflow.runner.store import Manifest


def run(job: Job) -> None:
    settings = job.parse_settings(EvaluateSettings)
    ingest_directory = job.get_input("ingest")
    final_directory = job.get_input("final")
    scored = _read_outputs(job, "score", wildcard="round")
    extra = scored.pop(EXTRA_REPEAT, None)
    cohorts = _read_outputs(job, "cohort", wildcard="name")
    unscored = {name: output for name, output in cohorts.items() if isinstance(output, Finding)}
    outputs = StudyOutputs(
        model=read_model(job.verify_model(final_directory, paths.MODEL)),
        record=read_archive(final_directory / paths.JOB_ARCHIVE),
        ingested=read_archive(ingest_directory / paths.JOB_ARCHIVE),
        dataset_path=ingest_directory / paths.RESULTS / paths.DATASET,
        associations=read_archive(job.get_input("describe") / paths.JOB_ARCHIVE),
        repeats={
            parse_repeat_name(repeat_name): scored_repeat
            for repeat_name, scored_repeat in scored.items()
        },
        extra_repeat=extra,
        job_inputs=_read_fit_inputs(job.inputs["fit"]),
        cohorts={name: output for name, output in cohorts.items() if name not in unscored},
        permutations=list(_read_outputs(job, "permute", wildcard="fold").values()),
        learning_curves={
            int(fold): curve for fold, curve in _read_outputs(job, "curve", wildcard="fold").items()
        },
        transfers={
            int(fold): transfer
            for fold, transfer in _read_outputs(job, "transfer", wildcard="fold").items()
        },
        prevalence=settings.study.get("prevalence"),
        unscored_cohorts=unscored,
        read_fold_model=_make_fold_model_reader(job),
    )
    write_results(
        outputs,
        settings.study,
        settings.checksums,
        lambda name: job.prepare_result_path(paths.format_table_path(name)),
        job.prepare_result_path(paths.SUMMARY),
        job.archive_path,
    )


def _read_outputs(job: Job, rule: str, wildcard: str) -> dict[str, Any]:
    """Return the outputs of the jobs of `rule`, keyed by the value of `wildcard`."""
    return {
        Manifest.read(directory).wildcards[wildcard]: read_archive(directory / paths.JOB_ARCHIVE)
        for directory in job.inputs[rule]
    }


def _make_fold_model_reader(job: Job) -> Callable[[int, int], Model]:
    """Return a function that loads the model of a repeat and a fold."""
    files = {}
    for directory in job.inputs["fit"]:
        wildcards = Manifest.read(directory).wildcards
        key = parse_repeat_name(wildcards["round"]), int(wildcards["fold"])
        files[key] = directory, paths.FOLD_MODEL.format(**wildcards)

    def read_fold_model(repeat: int, fold: int) -> Model:
        return read_model(job.verify_model(*files[repeat, fold]), load_estimators=True)

    return read_fold_model


def _read_fit_inputs(fit_directories: list[Path]) -> dict[tuple[int, int], JobInputs]:
    """Return the blocks that each fit job received, keyed by repeat and fold."""
    fit_inputs = {}
    for manifest in map(Manifest.read, fit_directories):
        repeat_name, fold = manifest.wildcards["round"], int(manifest.wildcards["fold"])
        if repeat_name != EXTRA_REPEAT:
            blocks = [Path(path).stem for path in manifest.inputs]
            test_block = Path(paths.format_block_name(fold)).stem
            fit_inputs[parse_repeat_name(repeat_name), fold] = JobInputs(
                blocks, manifest.samples, test_block, manifest.block_numbers
            )
    return fit_inputs
