"""Reserved and derived names of assays and models."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from foldwise.core.findings import Finding
from foldwise.core.messages import UserError

MAX_ASSAYS = 8

OMICS, COVARIATES = "omics", "covariates"
"""The one assay of a study that names none, and the sheet's columns that it predicts from."""
ENSEMBLE, COMBINED, BASELINE = "ensemble", "combined", "baseline"
RESERVED = (ENSEMBLE, COVARIATES, COMBINED, BASELINE)
ADAPTED_OMICS = "adapted_omics"
"""The omics model, adapted to a cohort, in a study with covariates."""
ADAPTED = "adapted"
"""The primary model, adapted to a cohort. A study's model with this name takes precedence."""
TECHNICAL = "technical"
"""The negative control. A study's model or assay with this name takes precedence."""
LINEAR = "linear"
"""The ensemble of the linear learners. A study's model or assay with this name takes precedence."""
DEPTH_FEATURE = "depth"
"""The sample total, which a signature of counts or abundances needs besides its markers."""


def join_name(*parts: str) -> str:
    """Join the non-empty `parts` to a hierarchical name, such as `species/lasso`."""
    return "/".join(filter(None, parts))


def get_assay_name(name: str) -> str:
    """Return the assay of a name such as `species/genus` or `species/lasso`."""
    return name.partition("/")[0]


def format_signature_name(size: int) -> str:
    return f"panel{size}"


def is_signature_name(name: str) -> bool:
    """Return True if `name` has the form that signatures reserve among assays and feature schemas.

    A learner may have such a name, so use `ModelId.is_signature` for the name of a model.
    """
    return re.fullmatch(r"panel0*[1-9]\d*", name) is not None


def format_ablation_name(assay: str) -> str:
    """Return the name of the model of all assays but `assay`, in a study with three or more."""
    return f"without_{assay}"


def format_covariate_name(model: str) -> str:
    """Return the name of the stack of `model`, such as a signature, and the covariates."""
    return f"{model}+{COVARIATES}"


def uses_covariates(model: str) -> bool:
    return model in (COMBINED, COVARIATES) or model.endswith(format_covariate_name(""))


def find_omics_model(models: list[str]) -> str:
    """Return the first of `models` (primary model first) that uses no covariates."""
    return next(name for name in models if not uses_covariates(name))


def validate_assay_names(assays: list[str], models: list[str]) -> None:
    """Reject `assays` that are invalid as model names or before `=` on the command line."""
    if len(assays) > MAX_ASSAYS:
        raise UserError(f"data.assays: {len(assays)} assays exceed the limit of {MAX_ASSAYS}")
    reserved_names = {*RESERVED, ADAPTED, OMICS, *models, *map(format_ablation_name, assays)}
    for name in assays:
        if (
            name in reserved_names
            or is_signature_name(name)
            or not re.fullmatch(r"\w[\w .-]*", name)
        ):
            raise UserError(
                f"data.assays: '{name}' cannot name an assay. Use letters, digits, '_' and '-', "
                f"and neither '{OMICS}' nor the name of a model"
            )


@contextmanager
def prefix_errors(table: str) -> Iterator[None]:
    """Prefix any `UserError` with `table`, in a study with named assays."""
    try:
        yield
    except UserError as error:
        error.args = (_add_table_prefix(table, str(error)),)
        raise


def merge_assay_findings(findings: Mapping[str, Sequence[Finding]]) -> list[Finding]:
    """Merge `findings` by table into one list. A finding not common to all tables gets a prefix."""
    merged: list[Finding] = []
    for table, table_findings in findings.items():
        for finding in table_findings:
            if not all(finding in other_findings for other_findings in findings.values()):
                merged.append(replace(finding, text=_add_table_prefix(table, finding.text)))
            elif finding not in merged:
                merged.append(finding)
    return merged


def _add_table_prefix(table: str, text: str) -> str:
    if table == OMICS:
        return text
    return f"{table.removeprefix(OMICS + '/')}: {text}"
