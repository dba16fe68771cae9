"""Options that draw the keys of the study file."""

import numpy as np
import pandas as pd
from combinations.draw import (
    GRADES,
    SINGLE_ASSAY,
    Assay,
    append_samples,
    has_classes,
    is_pooled,
    register_option,
    simulate_cohort,
)

# The outcome, the assays and the cohorts


@register_option()
def choose_outcome(draw, random):
    draw.task = random.choose(
        "binary", "binary", "merged", "multiclass", "ordered", "regression", "survival"
    )
    draw.effect = random.choose(0.0, 0.5, 1.0, 1.0, 3.0)
    merges = {"case": ["tumour"], "control": ["normal", "polyp"]}
    horizons = random.choose_keys({"horizons": [[10], [5, 15]], "task": ["survival"]}, 0.4)
    draw.labels, keys = {
        "binary": (["control", "case"], {"positive": "case"}),
        "merged": (["normal", "polyp", "tumour"], {"classes": merges, "positive": "case"}),
        "multiclass": (GRADES, random.choose({}, {"classes": GRADES, "task": "classification"})),
        "ordered": (GRADES, {"classes": GRADES, "ordered": True}),
        "regression": ([], {"task": "regression"}),
        "survival": (["dead", "alive"], {"time": "months", "positive": "dead", **horizons}),
    }[draw.task]
    draw.keys["outcome"] = {"column": "y", **keys}


@register_option()
def choose_assays(draw, random):
    names = random.choose(*[[SINGLE_ASSAY]] * 4, ["a", "b"], ["a", "b"], ["a", "b", "c"])
    for name in names:
        kind = random.choose("counts", "abundance", "intensity", "continuous")
        feature_count = random.choose(4, 8, 16, 24, 30)
        features = [f"{name}_feat_{chr(97 + i // 5)}{i % 5}" for i in range(feature_count)]
        baseline = random.numpy.normal(5, 0.8, feature_count)
        is_proportion = kind == "continuous" and random.flip(0.3)
        draw.assays[name] = Assay(kind, features, baseline, is_proportion, {"kind": kind})


@register_option()
def choose_training_cohorts(draw, random):
    sizes = random.choose([42], [54], [54], [66], [66], [33, 27], [24, 21, 18])
    for name, size in zip(["alpha", "beta", "gamma"], sizes, strict=False):
        cohort = simulate_cohort(draw, random, name, "training", size, 0.3 * (len(sizes) > 1))
        cohort.keys |= {"name": name} if len(sizes) > 1 else {}
        draw.cohorts.append(cohort)


@register_option(0.45)
def add_further_cohort(draw, random):
    size, shift = random.choose(1, 6, 18, 30, 30), random.choose(0.0, 0.7)
    draw.cohorts.append(simulate_cohort(draw, random, "external", "further", size, shift))


@register_option()
def add_new_cohort(draw, random):
    size, shift = random.choose(2, 16, 18, 24, 24, 36, 36, 36), random.choose(0.0, 0.7)
    draw.cohorts.append(simulate_cohort(draw, random, "clinic", "new", size, shift))


@register_option(0.12)
def select_rows(draw, random):
    for cohort in draw.get_cohorts("training"):
        cohort.sheet["tissue"] = "blood"
        append_samples(draw, random, cohort, "x", random.choose(4, 16), tissue="saliva")
        cohort.keys["where"] = {"tissue": "blood"}
    if not is_pooled(draw) and random.flip():
        draw.keys["cohorts"] = {"saliva": {"where": {"tissue": "saliva"}}}


# Splitting


@register_option()
def choose_split(draw, random):
    scheme = random.choose(*["kfold"] * 5, *["leave_group_out"] * 5, *["holdout"] * 3, "given")
    scheme = "loo" if random.flip(0.04) else scheme
    draw.split.update(scheme=scheme, inner_folds=random.choose(2, 2, 3, None))
    if scheme == "kfold":
        draw.split.update(folds=random.choose(2, 2, 3), repeats=random.choose(1, 1, 1, 1, 2))
    elif scheme == "holdout":
        fractions = random.choose([0.7, 0.3], [0.5, 0.25, 0.25])
        draw.split.update(fractions=fractions, repeats=random.choose(1, 1, 2))
        draw.split.update({"inner_folds": None} if len(fractions) == 3 else {})
    elif scheme == "leave_group_out":
        draw.split.update(by="cohort" if is_pooled(draw) else "site", pairwise=random.flip(0.35))


@register_option(0.25, lambda draw: draw.split["scheme"] != "loo")
def add_groups(draw, random):
    """Groups of about two samples lie within a site, and may hold several classes."""
    is_within_class = has_classes(draw) and random.flip()
    for cohort in draw.cohorts:
        strata = cohort.sheet["site"] + (cohort.sheet["y"] if is_within_class else "")
        pair = (strata.groupby(strata).cumcount() // 2).astype(str)
        cohort.sheet["family"] = cohort.name + strata + pair
    draw.split["group"] = "family"


@register_option(condition=lambda draw: draw.split["scheme"] == "loo")
def limit_loo_folds(draw, random):
    """Each fold is a process, so `loo` holds out one of six groups."""
    for cohort in draw.get_cohorts("training"):
        cohort.sheet["ward"] = [f"w{index % 6}" for index in range(len(cohort.sheet))]
    draw.split["group"] = "ward"


@register_option(0.3, lambda draw: "group" not in draw.split)
def declare_no_groups(draw, random):
    draw.split["group"] = "none"


@register_option(0.25)
def choose_strata(draw, random):
    draw.split["stratify"] = random.choose(False, ["y", "sex"], ["site"])


@register_option(condition=lambda draw: draw.split["scheme"] == "given")
def add_fold_file(draw, random):
    sheet = draw.training_sheet
    units = sheet["family"] if "family" in sheet else sheet.index.to_series()
    numbers = random.choose([1, 2], [0, 0, 1], [0, 1, 2])
    folds = pd.DataFrame(index=sheet.index)
    for repeat in range(random.choose(1, 1, 2)):
        shuffled = random.sample(units.unique(), len(units))
        fold_of_unit = dict(zip(shuffled, np.resize(numbers, len(shuffled)), strict=True))
        folds[f"repeat{repeat + 1}"] = units.map(fold_of_unit)
    draw.side_files["folds.tsv"] = folds
    draw.split["file"] = "folds.tsv"


# Preprocessing


@register_option(0.6)
def choose_preprocessing(draw, random):
    for name, assay in draw.assays.items():
        choices = {"impute": ["median", "mean", "low", "zero"], "scale": [True, False]}
        choices |= {
            "counts": {"normalize": ["tmm", "total", False], "transform": ["log", "clr", "rank"]},
            "abundance": {"transform": ["log", "clr", "rank", "arcsine", "none"]},
            "intensity": {"normalize": ["pqn", "total"], "transform": ["log", "rank", "none"]},
            "continuous": {"transform": ["m_value" if assay.is_proportion else "none", "rank"]},
        }[assay.kind]
        if assay.kind != "continuous":
            choices["pseudocount"] = [1e-4 if assay.kind == "abundance" else 1.0]
        draw.get_method_keys(name, "preprocess").update(random.choose_keys(choices, 0.45))


@register_option(0.4)
def choose_filters(draw, random):
    for name, assay in draw.assays.items():
        choices = {
            "missingness": [False, 0.1, 0.6],
            "near_zero_variance": [True, False],
            "top_variance": [False, 1, 6, 12],
            "correlation": [False, 0.5, 0.95],
        }
        choices |= {
            "counts": {"low_expression": [False, 50], "prevalence": [0.5]},
            "abundance": {"abundance": [False, 0.02], "prevalence": [False, 0.6]},
        }.get(assay.kind, {})
        draw.get_method_keys(name, "filters").update(random.choose_keys(choices, 0.4))


@register_option(0.2)
def list_alternatives(draw, random):
    name = random.choose(*draw.assays)
    transforms = ["none", "rank"] if draw.assays[name].kind == "continuous" else ["log", "clr"]
    section, key, values = random.choose(
        ("preprocess", "transform", transforms),
        ("preprocess", "transform", transforms),
        ("preprocess", "scale", [True, False]),
        ("filters", "top_variance", [4, False]),
    )
    draw.get_method_keys(name, section)[key] = values


@register_option(0.15)
def expand_or_project(draw, random):
    keys = draw.get_method_keys(random.choose(*draw.assays), "preprocess")
    keys.update(random.choose({"pca": [2, 4]}, {"polynomial": 2}, {"pca": 3, "polynomial": 2}))


@register_option(0.2)
def select_features(draw, random):
    sizes = random.choose([1], [3, 6], [5, 100])
    draw.keys["select"] = {"method": random.choose("univariate", "rfe"), "k": sizes}


@register_option(0.5, lambda draw: draw.get_assays("abundance"))
def add_taxonomy(draw, random):
    name, assay = random.choose(*draw.get_assays("abundance").items())
    indices = range(len(assay.features))
    ranks = {
        "Kingdom": "Bacteria",
        "Family": [f"Fam{chr(97 + index // 4)}aceae" for index in indices],
        "Genus": [f"Gen{chr(97 + index // 2)}ella" for index in indices],
    }
    ids = pd.Index(assay.features, name="feature")
    draw.side_files[f"{name}-taxonomy.tsv"] = pd.DataFrame(ranks, ids)
    rank = random.choose("genus", ["genus", "family"])
    assay.keys.update(taxonomy=f"{name}-taxonomy.tsv", rank=rank)


@register_option(0.15)
def list_features(draw, random):
    assay = random.choose(*draw.assays.values())
    if "rank" not in assay.keys:
        key, count = random.choose(("keep", 6), ("drop", 2), ("include", 1))
        assay.keys["features"] = {key: random.sample(assay.features, count)}


@register_option(0.12)
def annotate_features(draw, random):
    name, assay = random.choose(*draw.assays.items())
    symbols = [f"SYM{index // 2}" for index in range(len(assay.features))]
    file_name = f"{name}-annotation{random.choose('.tsv', '.xlsx')}"
    ids = pd.Index(assay.features, name="feature")
    if "rank" not in assay.keys:
        draw.side_files[file_name] = pd.DataFrame({"symbol": symbols}, ids)
        assay.keys["annotation"] = file_name
        assay.keys |= {"annotation_worksheet": "data"} if file_name.endswith("xlsx") else {}


@register_option(0.15, lambda draw: draw.get_assays("counts", "abundance"))
def require_depth(draw, random):
    name, assay = random.choose(*draw.get_assays("counts", "abundance").items())
    assay.keys["min_depth"] = 100
    for cohort in draw.cohorts:
        cohort.tables[name].values.iloc[0] //= 200


# Models, and the analyses around them

MODEL_OPTIONS = {
    "knn": [
        {"k": [1, 5]},
        {"k": 3, "distance": ["manhattan", "maximum"], "votes": "distance"},
        {"k": 3, "distance": ["weighted", "mahalanobis", "euclidean"], "votes": "uniform"},
        {"k": 3, "distance": "braycurtis"},
    ],
    "lda": [{"shrinkage": [0, 0.5]}, {"shrinkage": [0, 0.5]}, {"shrinkage": 0}],
    "svm": [
        {"kernel": "linear", "C": [0.1, 1], "epsilon": 0.2},
        {"kernel": "rbf", "C": 1, "gamma": 0.3},
        {"kernel": "polynomial", "C": 1, "degree": 2},
    ],
    "lasso": [{"path_length": 5}, {"path_length": 5, "rule": "one_se"}, {"lambda": [0.05, 50]}],
    "elastic_net": [
        {"path_length": 4, "l1_ratio": 0.5, "rule": "best"},
        {"lambda": 0.1, "l1_ratio": [0.2, 1], "rule": "one_se"},
    ],
    "ridge": [{"penalty": [0.1, 10]}],
    "rank_kernel": [{"focus": [0, 2], "penalty": 1}],
    "least_squares": [{"penalty": [0, 1]}],
    "qda": [{"shrinkage": [0.1, 0.9]}],
    "shrunken_centroids": [{"threshold": [0.5, 8]}],
    "random_forest": [{"trees": 8, "max_features": 0.5, "min_leaf": [1, 4]}],
    "boosting": [{"trees": [3, 6], "depth": 2, "learning_rate": 0.3}],
    "mlp": [{"units": 3, "penalty": 1}],
}
SURVIVAL_FAMILIES = ["lasso", "elastic_net", "ridge", "rank_kernel"]
REGRESSION_FAMILIES = [*SURVIVAL_FAMILIES, "knn", "svm", "random_forest", "boosting"]


@register_option(0.96)
def choose_models(draw, random):
    families = {"survival": SURVIVAL_FAMILIES, "regression": REGRESSION_FAMILIES}
    chosen = random.sample(families.get(draw.task, MODEL_OPTIONS), random.choose(1, 2, 2))
    chosen += ["lasso"] if random.flip(0.25) else []
    draw.keys["models"] = {family: random.choose(*MODEL_OPTIONS[family]) for family in chosen}
    if random.flip(0.1):
        draw.keys["models"]["second"] = {"family": "ridge", "penalty": 1}


@register_option(0.04, lambda draw: draw.task != "survival")
def add_estimator(draw, random):
    role = "Regressor" if draw.task == "regression" else "Classifier"
    draw.keys.setdefault("models", {})["tree"] = {
        "estimator": f"sklearn.tree.DecisionTree{role}",
        "params": {"min_samples_leaf": 2},
        "grid": {"max_depth": [1, 2]},
    }


@register_option(0.5)
def choose_metric(draw, random):
    metrics = {"regression": ["rmse", "mae", "r2"], "survival": ["partial_likelihood", "c_index"]}
    class_metrics = ["log_loss", "roc_auc", "brier", "accuracy", "balanced_accuracy"]
    draw.keys["metric"] = random.choose(*metrics.get(draw.task, class_metrics))


@register_option(0.4, has_classes)
def choose_decision(draw, random):
    first, second = random.sample(draw.classes, 2)
    decisions = [{"rule": random.choose("auto", "most_probable", "balanced")}]
    decisions += [{"costs": {first: {second: 4}}}]
    if len(draw.classes) == 2:
        decisions += [{"threshold": 0.3}, {"specificity": 0.9}, {"sensitivity": 0.8}]
    draw.keys["decision"] = random.choose(*decisions)


@register_option(0.3, has_classes)
def weigh_classes(draw, random):
    draw.keys["class_weights"] = random.choose("balanced", {random.choose(*draw.classes): 3})


@register_option(0.2, lambda draw: len(draw.classes) == 2)
def set_prevalence(draw, random):
    draw.keys["prevalence"] = random.choose(0.01, 0.4)


@register_option()
def choose_top_level_keys(draw, random):
    choices = {
        "calibrate": [False],
        "confidence": [0.5, 0.99],
        "seed": [0, 7],
        "covariates": [["age"], ["age", "sex"], ["smoking"], ["smoking", "age", "site"]],
        "acknowledge": [{"chance": "a pilot study"}, {"sex": "it follows from the outcome"}],
        "confounders": [["sex"], ["age", "site"], ["smoking"]],
        "batch": ["run", "site"],
        "panel": [[1], [3], [2, 5], [50]],
        "report": [{"title": "A <drawn> study", "top_features": 1}, {"top_features": 100}],
    }
    draw.keys |= random.choose_keys(choices, 0.25)


@register_option(0.13)
def add_permutations(draw, random):
    draw.keys["permutations"] = random.choose(1, 2, 3)


@register_option(0.13)
def add_learning_curve(draw, random):
    draw.keys["learning_curve"] = random.choose(True, [0.1, 0.6], [0.5, 1.0])
