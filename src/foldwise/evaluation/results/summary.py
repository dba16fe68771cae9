"""summary.json: the summary of a finished study, read by the report and by `foldwise run`.

docs/results.md describes its keys.
"""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Self, TypedDict

from foldwise.config.model_id import ModelId
from foldwise.config.names import find_omics_model
from foldwise.config.settings import DEFAULT_TOP_FEATURES, FitSettings, Options, Params
from foldwise.core.findings import Finding
from foldwise.core.serializable import Serializable
from foldwise.evaluation.conclusion import Conclusion
from foldwise.evaluation.estimate import MetricRow

RESULTS_VERSION = 1
_NUMERIC_COLUMNS = ("estimate", "lower", "upper")


@dataclass(frozen=True)
class StudyKeys(Serializable, serialized_name="StudyKeys", serialized_fields={"values": "given"}):
    """The keys that a study file sets, except file paths. From `data`, only `where` is kept."""

    values: Options

    @classmethod
    def from_study(cls, study: Options) -> Self:
        values = {key: value for key, value in study.items() if key not in ("data", "cohorts")}
        split = {key: value for key, value in study.get("split", {}).items() if key != "file"}
        where = [data["where"] for data in study.get("data", []) if data.get("where")]
        if where:
            values["where"] = where
        if len(study.get("data", [])) > 1:
            values["pooled"] = True
        return cls(values | {"split": split})

    @property
    def outcome_column(self) -> str:
        return self.values["outcome"]["column"]

    @property
    def group_column(self) -> str | None:
        group = self.values["split"].get("group")
        return self.matched_column if group is None or group.lower() == "none" else group

    @property
    def matched_column(self) -> str | None:
        return self.values["split"].get("matched")

    @property
    def unit_column(self) -> str | None:
        """The column whose levels were held out in turn, if any."""
        if self.values["split"].get("scheme") != "leave_group_out":
            return None
        return self.values["split"].get("by") or self.group_column

    @property
    def stratify(self) -> bool | list[str]:
        return self.values["split"].get("stratify", True)

    @property
    def covariates(self) -> list[str]:
        return self.values.get("covariates", [])

    @property
    def confounders(self) -> list[str]:
        """The configured confounders and the batch column, which tests the batch correction."""
        confounders, batch = self.values.get("confounders", []), self.values.get("batch")
        if not batch or batch.casefold() in map(str.casefold, confounders):
            return confounders
        return [*confounders, batch]

    @property
    def batch_columns(self) -> list[str]:
        """The `batch` column and, if the study pools cohorts, `cohort`."""
        columns = [self.values.get("batch"), "cohort" if self.values.get("pooled") else None]
        return [column for column in dict.fromkeys(columns) if column]

    @property
    def answers(self) -> dict[str, str]:
        """The authors' answers, by a finding's code or a variable's name."""
        return self.values.get("acknowledge", {})

    def get_answer(self, name: str) -> str:
        """Return the answer for the variable `name`, ignoring case; empty if there is none."""
        answers = {key.casefold(): answer for key, answer in self.answers.items()}
        return answers.get(name.casefold(), "")

    @property
    def title(self) -> str | None:
        return self.values.get("report", {}).get("title")

    @property
    def top_features(self) -> int:
        return self.values.get("report", {}).get("top_features", DEFAULT_TOP_FEATURES)

    def is_enabled(self, key: str) -> bool:
        return bool(self.values.get(key))


@dataclass(frozen=True)
class CohortSummary(Serializable, serialized_name="CohortSummary"):
    samples: int
    evaluated: int
    """The number of labelled samples that are not in the training set."""
    coverage: float
    coverage_by_assay: dict[str, float]
    findings: list[Finding]


class AssaySummary(TypedDict):
    kind: str
    samples: int
    features: int
    ranks: list[str]
    """Empty unless the study lists several."""
    alternatives: list[str]
    """The model name of each combination of preprocessing alternatives."""
    recipe: Options
    preprocessing: list[str]
    final_features: dict[str, int]
    """These three keys are as in `Summary`, for the first alternative."""


@dataclass(frozen=True)
class Summary(Serializable, serialized_name="Summary"):
    task: str
    kind: str
    origin: Options
    """How the files were read, and the study file's `outcome`."""
    classes: dict[str, int]
    """The sample count of each class. With two classes, the second is the positive one."""
    horizons: list[float]
    samples: int
    groups: int
    features: int
    assays: dict[str, AssaySummary]
    """By name, which is `omics` for a single table. Top-level keys describe the first assay."""
    scheme: str
    repeats: int
    folds: int
    units: list[str]
    """The levels that were held out in turn, under `leave_group_out`."""
    models: list[str]
    headline: str  # public name
    results: list[MetricRow]
    """The overall rows of the summary metrics, and of the rates that `decision` affects."""
    shown_metrics: list[str]
    final: dict[str, Params]
    """The family and parameters of each base learner in the final fit."""
    parts: dict[str, dict[str, float]]
    """For each model, the contribution of each base learner."""
    thresholds: dict[str, float]
    """For two classes, each final model's probability threshold for the positive class."""
    final_features: dict[str, int]
    """The feature count after each filter of the final fit."""
    carry_samples: list[str]
    estimators: dict[str, str]
    conclusions: list[Conclusion]
    study_findings: list[Finding]
    cohorts: dict[str, CohortSummary]
    study: StudyKeys
    settings: Options
    """The JSON form of `fit_settings`."""
    recipe: Options
    preprocessing: list[str]
    """One sentence for each preprocessing step of the final fit."""
    steps: list[str]
    pseudocount: float | None
    seed: int
    checksums: list[list[str]]
    versions: dict[str, str]

    @property
    def findings(self) -> list[Finding]:
        """All findings: those of the study, then those of each cohort."""
        findings = list(self.study_findings)
        for name, cohort in self.cohorts.items():
            findings += prefix_cohort_findings(name, cohort.findings)
        return findings

    def get_conclusion(self, conclusion_id: str) -> Conclusion | None:
        return next((item for item in self.conclusions if item.id == conclusion_id), None)

    @cached_property
    def fit_settings(self) -> FitSettings:
        return FitSettings.from_dict(self.settings)

    @property
    def omics_model(self) -> str:
        return find_omics_model(self.models)

    def get_model_id(self, name: str) -> ModelId:
        return ModelId.from_name(name, self.fit_settings, self.assays)


def prefix_cohort_findings(name: str, findings: Iterable[Finding]) -> list[Finding]:
    """Return `findings` with their text prefixed by the cohort `name`."""
    return [replace(finding, text=f"Cohort '{name}': {finding.text}") for finding in findings]


def write_summary(path: Path, summary: Summary) -> None:
    document: dict[str, object] = {"results_version": RESULTS_VERSION, "conclusions": []}
    document |= {item.name: getattr(summary, item.name) for item in fields(summary)}
    document["conclusions"] = [asdict(conclusion) for conclusion in summary.conclusions]
    del document["study_findings"]
    document["study"] = summary.study.values
    document["results"] = [_replace_nan(row) for row in summary.results]
    document["notes"] = _to_notes(summary.study_findings)
    document["cohorts"] = {
        name: {
            "samples": cohort.samples,
            "evaluated": cohort.evaluated,
            "coverage": cohort.coverage,
            "coverage_by_assay": cohort.coverage_by_assay,
            "notes": _to_notes(cohort.findings),
        }
        for name, cohort in summary.cohorts.items()
    }
    document["findings"] = [
        {"code": finding.code, "level": finding.level, "text": str(finding)}
        | ({"answer": finding.answer} if finding.answer else {})
        for finding in summary.findings
    ]
    path.write_text(json.dumps(document, indent=1))


def _replace_nan(row: MetricRow) -> dict[str, object]:
    """Return `row` with None for NaN, which JSON cannot represent."""
    return {key: None if value != value else value for key, value in row.items()}


def _to_notes(findings: list[Finding]) -> list[dict[str, object]]:
    """Return the `notes` of summary.json, which separate `names` from the text."""
    levels = {"note": "info", "warning": "warning"}
    return [
        {"level": levels[finding.level], "text": finding.text, "names": finding.names}
        for finding in findings
    ]


def read_summary(path: Path) -> Summary:
    document = json.loads(path.read_text())
    del document["results_version"]
    document["study"] = StudyKeys(document["study"])
    # Results before version 0.3.0 have no conclusions.
    document["conclusions"] = [Conclusion(**item) for item in document.get("conclusions", [])]
    # `findings` has an entry for each of the study's notes, followed by those of the cohorts.
    entries = iter(document.pop("findings"))
    document["study_findings"] = _from_notes(document.pop("notes"), entries)
    for name, cohort in document["cohorts"].items():
        findings = _from_notes(cohort.pop("notes"), entries)
        document["cohorts"][name] = CohortSummary(**cohort, findings=findings)
    for row in document["results"]:
        row |= {key: math.nan for key in _NUMERIC_COLUMNS if row[key] is None}
    return Summary(**document)


def _from_notes(notes: list[dict], entries: Iterator[dict]) -> list[Finding]:
    return [
        Finding(entry["code"], entry["level"], note["text"], note["names"], entry.get("answer", ""))
        for note, entry in zip(notes, entries, strict=False)
    ]
