"""Test the conversion between model names and `ModelId`."""

from dataclasses import replace

import pytest
from studies import make_settings

from foldwise.config.model_id import ModelId

ASSAYS = ["gut", "blood", "skin"]


@pytest.mark.parametrize(
    ("name", "assays", "expected", "is_component"),
    [
        ("lasso", ["omics"], ModelId(learner="lasso"), False),
        ("lasso/numbers", ["omics"], ModelId(learner="lasso", coding="numbers"), False),
        ("transform=clr", ["omics"], ModelId(alternative="transform=clr"), True),
        ("ensemble", ["omics"], ModelId(builtin="ensemble"), False),
        ("covariates", ASSAYS, ModelId(learner="covariates"), False),
        ("gut", ASSAYS, ModelId("gut"), False),
        ("gut/lasso", ASSAYS, ModelId("gut", learner="lasso"), True),
        ("gut/transform=clr/lasso", ASSAYS, ModelId("gut", "transform=clr", "lasso"), True),
        ("without_gut", ASSAYS, ModelId(omitted_assay="gut"), True),
        ("panel5", ASSAYS, ModelId(signature_size=5), False),
        ("panel5+covariates", ASSAYS, ModelId(signature_size=5, has_covariates=True), False),
        ("linear", ASSAYS, ModelId(builtin="linear"), False),
        ("linear", ["linear", "gut"], ModelId("linear"), False),
        ("linear+covariates", ASSAYS, ModelId(builtin="linear", has_covariates=True), False),
        ("panel3", ["omics"], ModelId(learner="panel3"), False),
    ],
)
def test_a_name_converts_to_its_parts_and_back(name, assays, expected, is_component):
    settings = replace(
        make_settings(models={"lasso": None, "panel3": {"family": "lda"}}), panel=[5]
    )
    model_id = ModelId.from_name(name, settings, assays)
    assert model_id == expected
    assert model_id.name == name
    assert model_id.is_component == is_component
