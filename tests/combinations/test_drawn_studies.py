"""The property: `run` finishes every study that `check` accepts, and its model can be used.

FOLDWISE_SEEDS selects other draws than the default ones, as in `FOLDWISE_SEEDS=0-199,512`.
"""

import io
import os
import re
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from typing import Literal, get_args, get_origin
from unittest import mock

import numpy as np
import pytest
from combinations.draw import Random, has_several_assays
from combinations.generator import (
    build_study_keys,
    draw_study,
    write_study,
)
from combinations.study_options import MODEL_OPTIONS
from combinations.survival_options import assert_valid_probabilities
from pydantic import BaseModel, ValidationError
from studies import read_tsv, run_foldwise

from foldwise import load_model
from foldwise.cli import main
from foldwise.config.families import FAMILIES
from foldwise.config.schema import StudyConfig
from foldwise.core.messages import UserError

DEFAULT_SEEDS, SLOW_SEEDS = range(4), range(4, 16)
LINEAR_MODEL_PATTERN = re.compile("lasso|ridge|net|lda|squares|centroids|svm|panel|linear")
UNDRAWN_KEYS: dict[str, str] = {}
"""The keys of the study file that the generator never sets, each with the reason."""


def parse_seeds(text):
    """Return the seeds of a list of inclusive ranges, such as `0-199,512`."""
    ranges = (part.split("-") for part in text.split(","))
    return [seed for ends in ranges for seed in range(int(ends[0]), int(ends[-1]) + 1)]


def get_seed_parameters():
    if text := os.environ.get("FOLDWISE_SEEDS"):
        return parse_seeds(text)
    return [*DEFAULT_SEEDS, *(pytest.param(seed, marks=pytest.mark.slow) for seed in SLOW_SEEDS)]


@dataclass(frozen=True)
class CommandResult:
    output: str
    refusal: str
    """The message of the command's UserError; empty if it succeeded."""


def run_in_process(command, *arguments):
    """Run one command. Any failure other than a deliberate UserError fails the test."""
    module, errors, output = import_module(f"foldwise.cli.{command}"), [], io.StringIO()
    command_main = module.main

    def record_error(args):
        try:
            return command_main(args)
        except Exception as error:
            errors.append(error)
            raise

    with (
        mock.patch.object(module, "main", record_error),
        mock.patch.dict(os.environ),
        redirect_stdout(output),
        redirect_stderr(output),
    ):
        status = main([command, *map(str, arguments)])
    assert status == bool(errors), output.getvalue()
    cause = errors[0] if errors else None
    while cause is not None:  # a UserError that wraps another exception hides a defect
        if not isinstance(cause, UserError | ValidationError):
            raise cause
        cause = cause.__context__
    refusal = str(errors[0]) if errors else ""
    assert not re.search(r"\w+Error\b|\bnan\b", refusal), refusal
    return CommandResult(output.getvalue(), refusal)


def get_table_arguments(draw, directory, model_file):
    """Return the arguments that give a model those of the new cohort's tables that it reads."""
    [cohort] = draw.get_cohorts("new")
    model_assays = load_model(model_file, load_estimators=True).assays
    names = [name for name in cohort.tables if name in model_assays] or list(cohort.tables)
    arguments = [
        (f"{name}=" if has_several_assays(draw) else "")
        + str(directory / cohort.get_table_file(name))
        for name in names
    ]
    for assay in (draw.assays[name] for name in names):
        if "taxonomy" in assay.keys:
            arguments += ["--taxonomy", directory / assay.keys["taxonomy"]]
    return [*arguments, "--load-estimators"]


def assert_valid_predictions(path):
    """Assert that every sample has either valid scores or none."""
    predictions = read_tsv(path)
    assert not np.isinf(predictions.filter(regex="^(predicted|risk)$").select_dtypes("number")).any(
        axis=None
    )
    probabilities = predictions.filter(regex="^p_").dropna(how="all")
    np.testing.assert_allclose(probabilities.sum(axis=1).astype(float), 1, atol=1e-3)


def exercise_study(seed, directory):
    """Assert the property for one draw. Return each command's refusal, empty where it worked."""
    draw, random = draw_study(seed), Random(seed, "commands")
    study_file, output_directory = write_study(draw, directory), directory / "results"
    refusals = {"check": run_in_process("check", study_file).refusal}
    if refusals["check"]:
        return refusals

    run_foldwise("run", study_file, "--out", output_directory, "--cores", 1)
    assert (output_directory / "report.html").is_file()
    assert_valid_predictions(output_directory / "predictions.tsv")

    model_file = output_directory / "model.foldwise"
    sheet = ["--samples", directory / draw.get_cohorts("new")[0].sheet_file]

    def predict(step, file, *arguments):
        path, tables = directory / f"{step}.tsv", get_table_arguments(draw, directory, file)
        result = run_in_process("predict", file, *tables, *sheet, *arguments, "--out", path)
        refusals[step] = result.refusal
        if not result.refusal:
            assert_valid_predictions(path)
            assert_valid_probabilities(draw, path)

    names = load_model(model_file, load_estimators=True).models
    predict("predict", model_file)
    predict("predict-other", model_file, "--model", random.choose(*names))

    site_file = directory / "site.foldwise"
    tables = get_table_arguments(draw, directory, model_file)
    needs_sheet = "split_into_replicates" in draw.options or "covariates" in draw.keys
    labels = sheet if needs_sheet or random.flip() else []
    result = run_in_process("adapt", model_file, *tables, *labels, "--out", site_file)
    refusals["adapt"] = result.refusal
    if not result.refusal:
        predict("predict-adapted", site_file)

    linear_names = list(filter(LINEAR_MODEL_PATTERN.search, names))
    name, exported_file = random.choose(*linear_names or names), directory / "exported.foldwise"
    result = run_in_process("export", model_file, "--model", name, "--out", exported_file)
    refusals["export"] = result.refusal
    if not result.refusal:
        predict("predict-exported", exported_file)

    # A leak gives status 1 without a UserError, which `run_in_process` rejects.
    refusals["audit"] = run_in_process("audit", output_directory, "--folds", 1).refusal
    assert not refusals["audit"], "a finished run with unchanged inputs can be audited"
    return refusals


@pytest.mark.parametrize("seed", get_seed_parameters())
def test_accepted_study_finishes(seed, tmp_path):
    refusals = exercise_study(seed, tmp_path)
    for step, refusal in refusals.items():
        print(f"seed {seed}, {step}: {f'refused: {refusal}' if refusal else 'worked'}")


@pytest.mark.slow
def test_check_accepts_most_draws(tmp_path):
    study_files = [write_study(draw_study(seed), tmp_path / str(seed)) for seed in range(60)]
    refusals = [run_in_process("check", file).refusal for file in study_files]
    assert refusals.count("") > 0.8 * len(refusals), list(filter(None, refusals))


def iterate_types(annotation):
    yield annotation
    for argument in get_args(annotation):
        yield from iterate_types(argument)


def get_schema_entries(section):
    """Return `Section.key` for each key under `section`, and `Section.key=value` for each choice.

    A key is named after the class that declares it, so one that sections inherit counts once.
    """
    entries = set()
    for key, field in section.model_fields.items():
        entry = get_entry_name(section, key)
        entries.add(entry)
        for part in iterate_types(field.annotation):
            if isinstance(part, type) and issubclass(part, BaseModel):
                entries |= get_schema_entries(part)
            elif get_origin(part) is Literal:
                entries |= {f"{entry}={item}" for item in get_args(part) if isinstance(item, str)}
    return entries


def get_entry_name(section, key):
    owners = [base for base in section.__mro__ if key in getattr(base, "model_fields", ())]
    return f"{owners[-1].__name__}.{key}"


def get_drawn_entries(value, entry=""):
    """Return the entries, named as by `get_schema_entries`, that a validated study sets."""
    if isinstance(value, BaseModel):
        children = [
            (getattr(value, key), get_entry_name(type(value), key))
            for key in value.model_fields_set
        ]
    elif isinstance(value, dict | list):
        children = [
            (item, entry) for item in (value.values() if isinstance(value, dict) else value)
        ]
    else:
        return {entry, f"{entry}={value}"}
    return {entry}.union(*(get_drawn_entries(*child) for child in children))


def test_generator_covers_study_schema():
    undrawn_entries = get_schema_entries(StudyConfig) - set(UNDRAWN_KEYS)
    for seed in range(1000):
        study = StudyConfig.model_validate(build_study_keys(draw_study(seed)))
        undrawn_entries -= get_drawn_entries(study)
        if not undrawn_entries:
            break
    assert not undrawn_entries, "add an option to generator.py, or a reason to UNDRAWN_KEYS"


def test_generator_covers_model_families():
    assert set(FAMILIES) == {*MODEL_OPTIONS, "estimator"}
    for family, variants in MODEL_OPTIONS.items():
        assert set().union(*variants) == set(FAMILIES[family].hyperparameters), family
