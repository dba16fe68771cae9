"""Load the study from Snakemake's `config`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from foldwise.config.load import read_yaml, validate_section
from foldwise.config.schema import StudyConfig
from foldwise.core.messages import UserError
from foldwise.workflow.runner.identity import StudySource
from foldwise.workflow.runner.paths import get_example_study

SNAPSHOT_KEY = "frozen_study"
"""Set by `foldwise run`: the path of a snapshot of the study, unaffected by later edits."""
LOCAL_KEY = "jobs_are_local"
"""Set by `foldwise run` if no job is submitted to a cluster."""
_WORKFLOW_KEYS = ("out", "study", "replace")
_TARGET_KEYS = ("data", "outcome")


def can_replace_results(config: Mapping[str, Any]) -> bool:
    """Return True if `replace` is set, or `foldwise run` has already checked the directory."""
    value = str(config.get("replace", False)).lower()
    if value not in ("true", "1", "yes", "false", "0", "no"):
        raise UserError(f"replace='{config['replace']}' is invalid; expected True or False.")
    return SNAPSHOT_KEY in config or value in ("true", "1", "yes")


def load_study_from_config(
    config: Mapping[str, Any], config_files: Sequence[Path]
) -> tuple[StudyConfig, bool, StudySource]:
    """Return the study, whether it defaulted to the bundled example, and its source.

    The study file is parsed again, because Snakemake converts `yes` and `007` to a Boolean and a
    number.
    """
    if SNAPSHOT_KEY in config:
        snapshot = json.loads(Path(config[SNAPSHOT_KEY]).read_text())
        study = validate_section(StudyConfig, snapshot["study"], "study")
        return study, snapshot["is_example"], StudySource(**snapshot["source"])
    study_config = _drop_workflow_keys(config)
    if "study" in config or not ("data" in study_config or config_files):
        path = Path(config.get("study", get_example_study()))
        source = StudySource.from_file(path, any(key in study_config for key in _TARGET_KEYS))
        study = _validate_study(_apply_overrides(read_yaml(path), {}, study_config), path)
        return study, "study" not in config, source
    for path in map(Path, reversed(config_files)):
        parsed = yaml.safe_load(path.read_bytes()) or {}
        if "data" in parsed and set(parsed) <= set(config):  # skip a parent workflow's file
            content = _apply_overrides(read_yaml(path), parsed, study_config)
            overrides_target = any(study_config.get(key) != parsed.get(key) for key in _TARGET_KEYS)
            source = StudySource.from_file(path, overrides_target)
            return _validate_study(_drop_workflow_keys(content), path), False, source
    return validate_section(StudyConfig, study_config, "config"), False, StudySource()


def _drop_workflow_keys(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key not in _WORKFLOW_KEYS}


def _validate_study(content: Any, path: Path) -> StudyConfig:
    return validate_section(StudyConfig, content, str(path), path.absolute().parent)


def _apply_overrides(original: Any, parsed: Any, config: Any) -> Any:
    """Return `original` updated with the values of `config` that differ from `parsed`.

    `original` and `parsed` are the study file as loaded by foldwise and by Snakemake.
    """
    if not all(isinstance(section, dict) for section in (original, parsed, config)):
        return config
    changed_keys = (key for key in config if key not in parsed or parsed[key] != config[key])
    return original | {
        key: _apply_overrides(original.get(key), parsed.get(key), config[key])
        for key in changed_keys
    }
