"""Paths relative to the output directory.

A job's directory is `.foldwise/jobs/JOB/KEY/`, where JOB is the rule name and its wildcards, such
as `fit-repeat1-3`. Only `publish` writes outside `.foldwise/` and `logs/`.
"""

import re
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parents[2]

PRIVATE = ".foldwise"
JOBS = f"{PRIVATE}/jobs"
SCRATCH = f"{PRIVATE}/scratch"
EDITED_BACKUPS = f"{PRIVATE}/edited"
PUBLISHED = f"{PRIVATE}/published.json"
STAGING = "results-being-published"
STAGING_RECORD = ".published.json"
LOGS = "logs"
SNAKEMAKE_LOG = f"{LOGS}/snakemake.log"

# Inside a job directory.
MANIFEST = "manifest.json"
JOB_ARCHIVE = "product.zip"
"""The archive that downstream jobs read."""
PLAN = "plan.json"
INPUT_RECORD = "reading.json"
RESULTS = "results"
"""The job's result files, under their published names."""

# The results.
DATASET = "dataset.h5ad"
MODEL = "model.foldwise"
TRAINING_DATA = "model.training_data"
FOLD_MODEL = "folds/{round}/fold{fold}/model.foldwise"
COHORT = "cohorts/{name}/predictions.tsv"
ASSOCIATIONS = "associations.tsv"
REPORT = "report.html"
SUPPLEMENT = "supplement.html"
SUMMARY = "summary.json"
MAIN_TABLES = ("metrics", "predictions", "folds", "tuning", "features", "comparisons")
TOP_TABLES = (*MAIN_TABLES, "confusion", "signature", "permutations")
REQUIRED_RESULTS = (
    REPORT,
    SUPPLEMENT,
    SUMMARY,
    DATASET,
    MODEL,
    ASSOCIATIONS,
    *(f"{name}.tsv" for name in MAIN_TABLES),
)

# Regular expressions that match every possible result path.
READABLE_RESULT = (
    rf"(report|supplement)\.html|summary\.json|({'|'.join(TOP_TABLES)}|associations)\.tsv"
    r"|tables/\w+\.tsv|figures/[^/]+\.(svg|tsv)|cohorts/[^/]+/predictions\.tsv"
)
BINARY_RESULT = r"dataset\.h5ad|(folds/\w+/fold\d+/)?model\.(foldwise|training_data|skops)"

_JOB_LOG = re.compile(
    r"(ingest|split|describe|biomarkers|final|evaluate|report|publish|cohort-.+"
    r"|(split|fit|score|permute|curve|transfer)-(repeat\d+|extra)(-\d+)?)\.log"
)
MAX_UNBUNDLED_BLOCKS = 16


def get_bundle_directory() -> Path:
    """Return the directory with workflow/, config/ and resources/, in a wheel or a checkout."""
    wheel_directory = PACKAGE_DIRECTORY / "bundled"
    return wheel_directory if wheel_directory.is_dir() else PACKAGE_DIRECTORY.parents[1]


def get_job_script() -> Path:
    return get_bundle_directory() / "scripts" / "job.py"


def get_example_study() -> Path:
    return get_bundle_directory() / "config" / "config.yaml"


def format_job_name(rule: str, *wildcards: object) -> str:
    return "-".join([rule, *map(str, wildcards)])


def format_job_name_from_wildcards(rule: str, wildcards: dict[str, str]) -> str:
    return format_job_name(
        rule, *(wildcards[name] for name in ("name", "round", "fold") if name in wildcards)
    )


def format_job_directory(job: str, key: str) -> str:
    return f"{JOBS}/{job}/{key}"


def format_log_path(job: str) -> str:
    return f"{LOGS}/{job}.log"


def is_job_log(name: str) -> bool:
    return bool(_JOB_LOG.fullmatch(name))


def format_table_path(name: str) -> str:
    return f"{name}.tsv" if name in TOP_TABLES else f"tables/{name}.tsv"


def format_block_name(number: int) -> str:
    return f"block{number}.zip"


def group_into_bundles(blocks: list[int]) -> dict[str, list[int]]:
    """Return the block numbers of each bundle, by file name.

    A bundle contains about √n of the n `blocks`, so a job has about 2√n input files.
    """
    if len(blocks) <= MAX_UNBUNDLED_BLOCKS:
        return {}
    bundle_size = int(len(blocks) ** 0.5) + 1
    bundles = (blocks[start : start + bundle_size] for start in range(0, len(blocks), bundle_size))
    return {f"blocks{bundle[0]}-{bundle[-1]}.zip": bundle for bundle in bundles}


def list_training_files(blocks: list[int], test_block: int | None) -> list[str]:
    """Return the bundle and block files that contain all `blocks` except `test_block`."""
    bundles = {
        path: bundle
        for path, bundle in group_into_bundles(blocks).items()
        if test_block not in bundle
    }
    covered = {test_block, *(number for bundle in bundles.values() for number in bundle)}
    return [*bundles, *(format_block_name(number) for number in blocks if number not in covered)]
