"""After the manual's installation commands, `foldwise run` runs the example outside the clone."""

import os
import re
import subprocess

import pytest
from operations.runs import ROOT
from studies import read_tsv
from uv import find_uv_bin

pytestmark = pytest.mark.slow


def read_commands(heading):
    """Return the first shell block under `heading` in the manual."""
    manual = (ROOT / "docs/installation.md").read_text()
    return re.search(rf"# {heading}\n.*?```sh\n(.*?)```", manual, re.DOTALL)[1]


@pytest.mark.parametrize("heading", ["From the source", "As a wheel", "From git"])
def test_an_installed_foldwise_runs_the_example(heading, tmp_path):
    clone, environment_directory = tmp_path / "clone", tmp_path / "an environment"
    subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
    setup = read_commands("Outside the clone").replace(
        "~/foldwise-env", f'"{environment_directory}"'
    )
    script = f"{setup}cd clone\n{read_commands(heading)}cd ..\nrm -rf clone\nfoldwise run"

    # PATH gets uv alone, without the other programs of the environment that runs the tests.
    tool_directory = tmp_path / "tools"
    tool_directory.mkdir()
    (tool_directory / "uv").symlink_to(find_uv_bin())
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    variables["PATH"] = f"{tool_directory}{os.pathsep}{variables['PATH']}"
    process = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=variables, capture_output=True, text=True
    )

    assert process.returncode == 0, process.stdout + process.stderr
    assert "Report: results/report.html" in process.stdout
    metrics = read_tsv(tmp_path / "results/metrics.tsv").query("model == 'lasso'")
    assert metrics.query("metric == 'roc_auc'")["estimate"].iloc[0] > 0.8
    package = next(environment_directory.glob("lib/*/site-packages/foldwise"))
    assert (package / "bundled/workflow/profiles/slurm/config.yaml").exists()
