"""`foldwise run`: run a study with Snakemake, show progress, and print the results."""

from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

from foldwise.cli.printing import print_summary
from foldwise.config.load import load_study
from foldwise.core.messages import UserError
from foldwise.evaluation.results.summary import read_summary
from foldwise.workflow.runner import cache_keys, locks, paths
from foldwise.workflow.runner.identity import StudySource
from foldwise.workflow.runner.launch import run_snakemake
from foldwise.workflow.runner.output_directory import PublishedResults
from foldwise.workflow.runner.run_context import RunContext

_PROFILE_EXTRAS = {"slurm": "slurm", "cluster-generic": "cluster"}
"""The package extra that installs each bundled profile's executor plugin."""
_UP_TO_DATE = "Nothing to do: the results are up to date."


def main(args: Namespace) -> None:
    options, output_directory = _build_snakemake_options(args), args.out.absolute()
    study_file = args.study or paths.get_example_study()
    study = load_study(study_file)
    # Fail on a missing input file: under `foldwise run`, no other rule can create it.
    cache_keys.list_data_files(study)
    cache_keys.list_cohort_files(study)
    locks.wait_for_orphans(output_directory)
    context = RunContext(
        study, output_directory, args.study is None, StudySource.from_file(study_file), args.replace
    )
    context.validate_output()

    if context.is_published() and not args.snakemake:
        print(_UP_TO_DATE)
    else:
        before = PublishedResults.read(output_directory)
        was_complete = before.is_complete(output_directory)
        status = run_snakemake(context, options)
        if not status.has_executed:
            return
        if not context.is_published():
            print("Snakemake stopped before the last job, so no result has changed.")
            return
        after = PublishedResults.read(output_directory)
        if was_complete and before.key == after.key and not status.has_run_jobs:
            print(_UP_TO_DATE)
        if after != before:
            for backup_path in after.edited:
                print(f"An edited result was backed up to {args.out / backup_path}")
    print_summary(read_summary(output_directory / paths.SUMMARY))
    print(f"\nReport: {args.out / paths.REPORT}")
    print(f"Supplement, which names no sample: {args.out / paths.SUPPLEMENT}")


def _build_snakemake_options(args: Namespace) -> list[str]:
    options = ["--cores", str(args.cores)] if args.cores else []
    if args.profile:
        options += ["--profile", _resolve_profile(args.profile)]
    return [*options, *args.snakemake]


def _resolve_profile(name: str) -> str:
    if name not in _PROFILE_EXTRAS or any(Path(name).glob("*.yaml")):
        return name
    if not find_spec(f"snakemake_executor_plugin_{name.replace('-', '_')}"):
        raise UserError(
            f"--profile {name} needs Snakemake's plugin. In the foldwise checkout, run: "
            f"pip install '.[{_PROFILE_EXTRAS[name]}]'"
        )
    return str(paths.get_bundle_directory() / "workflow" / "profiles" / name)
