"""Build the plan of a study, including each rule's cache key."""

from dataclasses import replace

from foldwise.config.schema import StudyConfig
from foldwise.data.ingest.dimensions import StudyDimensions
from foldwise.workflow.runner import cache_keys
from foldwise.workflow.runner.cache_keys import compute_digest
from foldwise.workflow.runner.plan import REFIT_RULES, InputRecord, Plan
from foldwise.workflow.runner.settings import (
    CohortSettings,
    EvaluateSettings,
    FitJobSettings,
    JobSettings,
    ScoreSettings,
    SplitSettings,
)


def build_fit_settings(study: StudyConfig) -> FitJobSettings:
    """Return the combined settings of all fitting rules, as the resource estimates need them."""
    return FitJobSettings(
        study.to_fit_settings().to_dict(), study.seed, study.permutations, study.curve_fractions
    )


def build_plan(
    study: StudyConfig,
    split_settings: SplitSettings,
    ingest_key: str,
    input_record: InputRecord,
    dimensions: StudyDimensions,
) -> Plan:
    """Return the plan of `study`. `ingest_key` is the key of the job that wrote `input_record`."""
    cohort_files = cache_keys.list_cohort_files(study)
    unhashed_files = [path for path in cohort_files if str(path) not in input_record.files]
    file_states = input_record.files | cache_keys.get_file_states(unhashed_files)
    checksums = input_record.checksums | cache_keys.compute_checksums(unhashed_files)
    input_files = dict.fromkeys([*cache_keys.list_data_files(study), *cohort_files])

    fit_settings = replace(build_fit_settings(study), permutations=0, training_fractions=[])
    # The cohort job validates a Study, whose assay names must not clash with default models.
    cohorts = {
        name: split_settings.study[name]
        for name in ("cohorts", "models")
        if name in split_settings.study
    }
    settings: dict[str, JobSettings] = {
        "biomarkers": fit_settings,
        "fit": fit_settings,
        "final": fit_settings,
        "score": ScoreSettings(study.split.scheme == "leave_group_out", dimensions.horizons),
        "permute": replace(
            fit_settings,
            permutations=study.permutations,
            stratifies_blocks=dimensions.stratifies_blocks,
        ),
        "curve": replace(fit_settings, training_fractions=study.curve_fractions),
        "transfer": fit_settings,
        "cohort": CohortSettings(cache_keys.dump_ingest_config(study) | cohorts, file_states),
        "evaluate": EvaluateSettings(
            split_settings.study, [[path.name, checksums[str(path)]] for path in input_files]
        ),
    }

    serialized_settings = {rule: job_settings.to_json() for rule, job_settings in settings.items()}
    source_hashes = split_settings.source_hashes
    keys = _compute_keys(study, checksums, input_record, source_hashes, serialized_settings)
    return Plan(
        split_settings.study,
        split_settings.is_example,
        file_states,
        dimensions,
        source_hashes,
        {"ingest": ingest_key, **keys},
        serialized_settings,
        split_settings.source,
    )


def _compute_keys(
    study: StudyConfig,
    checksums: dict[str, str],
    input_record: InputRecord,
    source_hashes: dict[str, str],
    settings: dict[str, str],
) -> dict[str, str]:
    """Return the cache key of each rule after the checkpoint.

    A key covers the rule's source hash, its settings, and the keys of its inputs.
    """
    keys: dict[str, str] = {}

    def add_key(rule: str, *dependencies: str) -> None:
        keys[rule] = compute_digest(source_hashes[rule], *dependencies)

    # These rules read only the ingested samples, so they do not depend on the readers' source.
    add_key("blocks", input_record.samples_key)
    add_key("describe", input_record.samples_key)
    for rule in ("fit", "final", *REFIT_RULES):
        add_key(rule, keys["blocks"], settings[rule], source_hashes["estimators"])
    add_key("score", keys["fit"], settings["score"])

    # These rules read the ingest job's whole output. Their settings contain absolute paths, so the
    # keys cover the study's contents and the code that derives the settings instead.
    inputs_key = compute_digest(input_record.key, source_hashes["ingest"], source_hashes["split"])
    add_key("cohort", inputs_key, keys["final"], cache_keys.compute_cohorts_key(study, checksums))
    add_key("evaluate", *keys.values(), cache_keys.compute_study_key(study, checksums))
    add_key("biomarkers", input_record.samples_key, settings["biomarkers"])
    add_key("report", keys["evaluate"], keys["biomarkers"])
    return keys
