"""Studies with a given sheet, which are read, fitted and scored in this process."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from follow_up import simulate_survival
from studies import read_tsv

from foldwise.cli import main
from foldwise.config.ingest_config import IngestConfig
from foldwise.config.load import load_study
from foldwise.core.annotated_data import get_matrix
from foldwise.data.ingest.build_samples import ingest_data
from foldwise.inference.persistence import save_model
from foldwise.tuning.fit import fit
from foldwise.workflow.jobs.fit import add_origin
from foldwise.workflow.preflight import check_cohorts

SAMPLE_COUNT = 60
TABLE, _FOLLOW_UP = simulate_survival(2 * SAMPLE_COUNT, 6, seed=3)
_RNG = np.random.default_rng(0)
SHEET = pd.DataFrame(
    {
        "diagnosis": np.where(_FOLLOW_UP["risk"] > 0, "case", "control"),
        "status": (_FOLLOW_UP["y"] == "dead").astype(int),
        "days": (_FOLLOW_UP["months"] * 60).round().astype(int) + 1,
        "age": (60 + 5 * _FOLLOW_UP["risk"] + _RNG.normal(0, 9, len(TABLE))).round().astype(int),
        "bmi": _RNG.normal(26, 4, len(TABLE)).round(1),
        "sex": _RNG.integers(0, 2, len(TABLE)),
        "plate": np.arange(len(TABLE)) % 2 + 1,
    }
)
TRAINING, NEW = SHEET[:SAMPLE_COUNT], SHEET[SAMPLE_COUNT:]
DIAGNOSIS = {"column": "diagnosis", "positive": "case"}
SURVIVAL = {"column": "status", "positive": 1, "time": "days"}


def get_codes(findings, level="warning"):
    return [finding.code for finding in findings if finding.level == level]


@dataclass
class SheetStudy:
    directory: Path

    @property
    def file(self):
        return self.directory / "study.yaml"

    @property
    def model_file(self):
        return self.directory / "model.foldwise"

    def write_source(self, name, sheet, **keys):
        """Write `sheet` and its samples' table, and return the keys that read them."""
        table, samples = self.directory / f"{name}.tsv", self.directory / f"{name}-sheet.tsv"
        decimal = "," if keys.get("decimal") == "comma" else "."
        TABLE.loc[sheet.index].to_csv(table, sep="\t", decimal=decimal)
        sheet.to_csv(samples, sep="\t")
        return {"table": str(table), "samples": str(samples), "kind": "continuous"} | keys

    def write(self, sheet, outcome=DIAGNOSIS, data=None, **keys):
        """Write the study. A dictionary of sheets is pooled."""
        sheets = sheet if isinstance(sheet, dict) else {"study": sheet}
        sources = [self.write_source(name, frame, **(data or {})) for name, frame in sheets.items()]
        defaults = {"models": {"ridge": {"penalty": 1}}, "split": {"folds": 2, "repeats": 1}}
        content = {"data": sources, "outcome": outcome} | defaults | keys
        self.file.write_text(yaml.safe_dump(content))
        return load_study(self.file)

    def ingest(self, *arguments, **keys):
        return ingest_data(IngestConfig.from_study(self.write(*arguments, **keys)))[1]

    def check_cohort(self, sheet, outcome=DIAGNOSIS, cohort_keys=None, **keys):
        """Return the summary of `sheet` as an external cohort of `TRAINING`."""
        cohorts = {"new": self.write_source("new", sheet, **(cohort_keys or {}))}
        study = self.write(TRAINING, outcome, cohorts=cohorts, **keys)
        dataset, ingested = ingest_data(IngestConfig.from_study(study))
        return check_cohorts(dataset.adata, ingested, study)["new"]

    def fit(self, *arguments, **keys):
        """Save and return the final model."""
        study = self.write(*arguments, **keys)
        dataset, ingested = ingest_data(IngestConfig.from_study(study))
        samples = ingested.samples.with_values(get_matrix(dataset.adata))
        model = fit(samples, study.to_fit_settings(), (1, 0, 0))[0]
        model = add_origin(model, samples, ingested.origin)
        save_model(model, self.model_file)
        return model

    def run_command(self, command, sheet, *options):
        """Run `predict` or `adapt` on `sheet`, and return the exit code."""
        source = self.write_source("new", sheet)
        output = self.directory / ("scored.tsv" if command == "predict" else "site.foldwise")
        output.unlink(missing_ok=True)
        files = [self.model_file, source["table"], "--samples", source["samples"], "--out", output]
        return main([command, *map(str, [*files, *options])])

    def predict(self, sheet, *options):
        assert self.run_command("predict", sheet, *options) == 0
        return read_tsv(self.directory / "scored.tsv")
