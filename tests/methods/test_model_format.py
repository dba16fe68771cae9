"""The serialized names of the model format, which a Python rename must not change."""

import subprocess
import sys
from dataclasses import fields

import pytest

from foldwise.core.archive import FORMAT_VERSION
from foldwise.core.serializable import Serializable
from foldwise.inference import persistence

FIELDS_BY_TYPE = {
    "Model": (
        "outcome assays branches members blends rules names novelty settings origin cascades "
        "populations adaptation recalibration column_schemas training_groups study_models "
        "training_data_checksum feature_mappings"
    ),
    "Adaptation": (
        "samples labelled mix mix_from shift other_scale renewed source checksum taught_by"
    ),
    "AlignedBatches": "column batches factors offsets shareable_batches",
    "AlignedTiedBatches": (
        "column batches factors offsets shareable_batches detection_limits fixed_values "
        "is_logarithmic levels bounds"
    ),
    "Arcsine": "",
    "Baseline": "times hazard cutoffs has_event_times competing_hazard competing_slope",
    "Categorical": "name levels shares",
    "CentreSamples": "",
    "Classes": "values classes listed",
    "ColumnDistribution": "count mean std lower upper log_mean log_std",
    "ColumnSchema": (
        "name roles type unit missing_values levels distribution allows_codes is_shared"
    ),
    "Encode": "covariates",
    "External": "library version method",
    "Impute": "fill",
    "InputSummary": "outlier_threshold scale_profile",
    "Keep": "columns width",
    "Kernel": "samples weights intercepts kernel",
    "Layers": "layers",
    "Linear": "coefficients intercepts",
    "Link": "scale slope offsets",
    "Log": "pseudocount floor",
    "MValues": "margin",
    "Markers": "total",
    "MatchedClasses": "values classes listed set_ids subjects",
    "Member": (
        "family setting branch steps predictor link importance input_summary uses_rare_features"
    ),
    "MidRanks": "quantiles",
    "Mix": "weights offsets shares",
    "Neighbours": "samples targets weights k distance votes",
    "Novelty": "axes discounts limit column_indices",
    "Numbers": "values",
    "Numeric": "name fill knots quantiles",
    "Ordered": "values classes listed",
    "Polynomial": "factors width",
    "Population": "samples aims_mean aims_covariance spread effects responses impute",
    "Pqn": "reference",
    "Preparation": "assay inputs steps outputs",
    "Project": "axes",
    "Proportions": "total",
    "Quadratic": "means axes variances rest log_priors",
    "Ranks": "",
    "Reference": "kind features typical prevalence profile table labels has_depth is_subset",
    "Response": "mean slopes noise",
    "Rule": "costs errors pooled baseline stratum_hazards",
    "Scale": "centre spread",
    "SplineBasis": "column_indices knots knot_values",
    "Survival": "values horizons entries is_competing strata study",
    "Tmm": "reference",
    "Trees": "roots feature threshold children values intercepts",
    "ZeroIsMissing": "",
}
"""Format version 3, with the fields in file order. Any change needs a version and a migration."""


@pytest.mark.parametrize(("type_name", "expected"), FIELDS_BY_TYPE.items())
def test_serialized_field_names_are_unchanged(type_name, expected):
    serializable_type = Serializable.types[type_name]
    names = [field.name for field in fields(serializable_type) if field.init]
    actual = [serializable_type.serialized_fields.get(name, name) for name in names]
    assert (FORMAT_VERSION, actual) == (3, expected.split())


def test_importing_persistence_registers_every_type_in_a_fresh_process():
    script = (
        f"import {persistence.__name__}\n"
        f"from {Serializable.__module__} import Serializable\n"
        "print(*Serializable.types)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert FIELDS_BY_TYPE.keys() - set(output.split()) == set()


def test_two_classes_cannot_have_the_same_serialized_name():
    with pytest.raises(TypeError, match="'Model'"):

        class Duplicate(Serializable, serialized_name="Model"):
            pass
