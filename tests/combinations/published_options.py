"""Options for cohorts as they are published: probes, lists in files, and other column names.

They rewrite what the other options drew, so they are registered after `untidy_options`.
"""

import pandas as pd
from combinations.draw import has_further_cohort, register_option


@register_option(0.5)
def move_feature_lists_to_files(draw, random):
    for name, assay in draw.assays.items():
        for key in {"keep", "drop"} & assay.keys.get("features", {}).keys():
            ids = pd.Index(assay.keys["features"][key], name="feature")
            draw.side_files[f"{name}-{key}.txt"] = pd.DataFrame(index=ids)
            assay.keys["features"][key] = {"file": f"{name}-{key}.txt"}


@register_option(0.3, has_further_cohort)
def restrict_to_shared_features(draw, random):
    random.choose(*draw.assays.values()).keys.setdefault("features", {})["shared"] = True


@register_option(0.2, lambda draw: "mapping.tsv" not in draw.side_files)
def split_features_into_probes(draw, random):
    """Give the study two probes per feature. Each other cohort has probes or features."""
    name, assay = random.choose(*draw.assays.items())
    if "rank" in assay.keys:
        return
    targets = {f"{feature}_{suffix}": feature for feature in assay.features for suffix in "ab"}
    draw.side_files["probes.tsv"] = pd.Series(targets, name="gene").rename_axis("probe").to_frame()
    assay.keys["mapping"] = "probes.tsv"
    for cohort in draw.cohorts:
        if name in cohort.tables and (cohort.role == "training" or random.flip()):
            table = cohort.tables[name]
            probes = [table.values.add_suffix(suffix) for suffix in ("_a", "_b")]
            table.values = pd.concat(probes, axis=1)


@register_option(0.4, has_further_cohort)
def rename_cohort_columns(draw, random):
    [cohort] = draw.get_cohorts("further")
    used_by_name = cohort.keys.get("where", {})
    names = [name for name in ("age", "run", "family", "y") if name in draw.training_sheet]
    columns = {
        name: f"their {name}" for name in names if name in cohort.sheet and name not in used_by_name
    }
    cohort.sheet = cohort.sheet.rename(columns=columns)
    cohort.keys["columns"] = columns
