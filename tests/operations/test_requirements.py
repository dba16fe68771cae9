"""The conda environment and the pinned versions agree with pyproject.toml."""

import tomllib

import yaml
from operations.runs import ROOT
from packaging.requirements import Requirement

DEPENDENCIES = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]


def test_the_conda_environment_lists_the_dependencies():
    environment = yaml.safe_load((ROOT / "envs/foldwise.yaml").read_text())
    assert {"pip": DEPENDENCIES} in environment["dependencies"]


def test_the_constraints_pin_an_allowed_version_of_each_dependency():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = dict(line.split()[0].split("==") for line in lines if not line.startswith("#"))
    for requirement in map(Requirement, DEPENDENCIES):
        assert pins[requirement.name] in requirement.specifier, requirement
