"""The manual agrees with the code."""

import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml
from studies import make_settings, read_tsv

from foldwise.config import families
from foldwise.config.schema import StudyConfig
from foldwise.config.settings import KINDS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "config" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read_code_blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def list_schema_keys(schema_text):
    """Return the keys of each definition. A type alias is a definition without keys."""
    definitions = json.loads(schema_text)["$defs"]
    return {name: list(entry.get("properties", ())) for name, entry in definitions.items()}


def test_key_reference_and_schema_match_code():
    render_files = runpy.run_path(str(ROOT / "config" / "make_reference.py"))["render_files"]
    for path, text in render_files().items():
        if path.suffix == ".json":  # the schema's wording depends on the pydantic version
            assert list_schema_keys(path.read_text()) == list_schema_keys(text)
        else:
            assert path.read_text(encoding="utf-8") == text, "Run config/make_reference.py"


def test_documented_defaults_and_model_options_match_code():
    text = (ROOT / "config" / "README.md").read_text(encoding="utf-8").split("## Every key")[0]
    rows = {
        row[0]: row[1:]
        for line in text.splitlines()
        if line.startswith("| `") and (row := [cell.strip(" `") for cell in line.split("|")[1:-1]])
    }
    for key in (key for key in rows if "." in key):
        expected = [
            getattr(make_settings().get_first_alternative(kind), key.split(".")[1])
            for kind in KINDS
        ]
        assert list(map(yaml.safe_load, rows[key])) == expected
    for name, family in families.FAMILIES.items():
        assert (rows[name][0] == "yes") == ("regression" in family.tasks)
        assert all(f"{option}`" in rows[name][1] for option in family.hyperparameters)


def test_documented_study_files_pass_validation_and_schema():
    schema = json.loads((ROOT / "workflow" / "schemas" / "config.schema.json").read_text())
    pages = ("README.md", "config/README.md", "docs/tutorial.md", "docs/new-cohorts.md")
    pages += ("docs/assays.md", "docs/signatures.md", "docs/survival.md", "docs/conclusions.md")
    pages += ("docs/matched-sets.md",)
    examples = [
        code for page in pages for language, code in read_code_blocks(page) if language == "yaml"
    ]
    examples += [path.read_text() for path in (ROOT / "config").glob("*.yaml")]
    assert len(examples) > 7
    for example in examples:
        content = {"data": {"table": "t.tsv"}, "outcome": {"column": "y"}} | yaml.safe_load(example)
        StudyConfig(**content)
        jsonschema.validate(content, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(content | {"split": {"fold": 3}}, schema)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_tutorial_runs_as_written(tmp_path):
    (tmp_path / "resources").symlink_to(ROOT / "resources")
    templates = {
        "sh": "{}",
        "yaml": "cat > study.yaml <<'END'\n{}END",
        "python": "python <<'END'\n{}END",
    }
    script = "\n".join(
        templates[language].format(code) for language, code in read_code_blocks("docs/tutorial.md")
    )
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    process = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert "The audit found no leak" in process.stdout
    assert float(process.stdout.split()[-1]) > 0.9
    assert len(read_tsv(tmp_path / "my-study" / "scored.tsv")) == 139
