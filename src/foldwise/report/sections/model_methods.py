"""The paragraph of the methods text on the models, their grids and their ensembles."""

from collections import defaultdict
from collections.abc import Iterator

from foldwise.config.families import FAMILIES
from foldwise.config.names import LINEAR
from foldwise.config.settings import Params
from foldwise.config.tasks import format_metric_name
from foldwise.evaluation.formatting import format_list
from foldwise.report.formatting import format_model
from foldwise.report.outcomes import build_outcome_report
from foldwise.report.results import Results
from foldwise.report.tuning_results import collect_candidates, collect_numeric_values


def describe_models(results: Results) -> Iterator[str]:
    summary, settings = results.summary, results.summary.fit_settings
    descriptions = []
    for name, options in settings.models.items():
        title = options.get("estimator") or FAMILIES[options["family"]].title
        details = list(
            _describe_param_ranges(
                collect_candidates(results, name), include_counts=not results.minor_models
            )
        )
        if options.get("rule") == "one_se":
            details.append("one-standard-error rule")
        if options["family"] == "lasso":
            details.append("Tibshirani 1996")
        descriptions.append(f"{title} ({'; '.join(details)})" if details else title)
    yield f"We fitted {format_list(descriptions)}, tuned by {format_metric_name(settings.metric)}."
    yield from _describe_custom_learners(results)
    yield from build_outcome_report(results.summary).describe_fitting(results)
    yield from _describe_ensembles(results)
    if summary.study.covariates:
        yield (
            f"The covariates ({', '.join(summary.study.covariates)}) were modelled by "
            f"{results.phrases.covariate_model}, and a combined model stacked that score with the "
            "omics score, again on inner predictions."
        )
    if settings.panel:
        yield from _describe_signatures(results)
    if len(summary.models) > 1:
        yield f"By design, the primary result is that of {format_model(results.primary_model)}."
    yield from build_outcome_report(results.summary).describe_prediction(results)


def _describe_param_ranges(candidates: list[Params], include_counts: bool) -> Iterator[str]:
    """Yield the range of each parameter in `candidates`.

    Grids differ between tables, so `include_counts` should be False for candidates of several.
    """
    param_names = dict.fromkeys(name for params in candidates for name in params)
    for param_name in (name for name in param_names if name != "estimator"):
        name = "penalty as a fraction of the largest" if param_name == "fraction" else param_name
        if len(numbers := collect_numeric_values(candidates, param_name)) > 2:
            range_text = f"{name} {numbers[0]:g} to {numbers[-1]:g}"
            yield f"{range_text}, {len(numbers)} values" if include_counts else range_text
        else:
            values = dict.fromkeys(
                str(params[param_name]) for params in candidates if param_name in params
            )
            yield f"{name} {' or '.join(values)}"


def _describe_custom_learners(results: Results) -> Iterator[str]:
    """Yield the definitions needed to reproduce non-standard families and parameters."""
    candidates_by_family: dict[str, list[Params]] = defaultdict(list)
    for name, options in results.summary.fit_settings.models.items():
        candidates_by_family[options["family"]] += collect_candidates(results, name)
    if candidates_by_family["svm"]:
        text = "The SVM's kernels divided inner products and squared distances by the number of "
        if any("gamma" in params for params in candidates_by_family["svm"]):
            yield text + "features, so the effective gamma is the stated one over that number."
        else:
            yield text + "features."
    if any(params.get("distance") == "weighted" for params in candidates_by_family["knn"]):
        yield (
            "The weighted distance between neighbours multiplied each feature's squared difference "
            "by the fraction of its variance that the outcome explained in the training set."
        )
    if candidates_by_family["rank_kernel"]:
        yield (
            "The rank kernel is kernel ridge regression with a Gaussian kernel on each feature's "
            "rank among the training samples, multiplied by its absolute correlation with the "
            "outcome to the power focus."
        )


def describe_prior_weights(results: Results) -> str:
    """Return a sentence for each family whose prior ensemble weight is not 1."""
    families = [
        FAMILIES[options["family"]] for options in results.summary.fit_settings.models.values()
    ]
    weights = {family.title: family.prior_weight for family in families if family.prior_weight != 1}
    return " ".join(
        f"In the ensemble, the {title} had a prior weight of {weight:g}, against 1 for other "
        "models."
        for title, weight in weights.items()
    )


def _describe_ensembles(results: Results) -> Iterator[str]:
    summary = results.summary
    has_alternatives = any(assay["alternatives"] for assay in summary.assays.values())
    if len(summary.fit_settings.models) > 1:
        subject = "Within each assay, an ensemble" if results.has_several_assays else "An ensemble"
        yield (
            f"{subject} averaged the tuned models, with weights from their inner predictions alone."
        )
        if prior_text := describe_prior_weights(results):
            yield prior_text
        if has_alternatives:
            yield (
                "Every model was tuned under each alternative preprocessing, and all entered that "
                "ensemble, so the held-out results account for the selection."
            )
    elif has_alternatives:
        yield (
            "The model was tuned under each alternative preprocessing and the best was chosen on "
            "inner predictions, so the held-out results account for the selection."
        )
    if LINEAR in summary.models and summary.get_model_id(LINEAR).builtin:
        yield (
            f"The model `{LINEAR}` combined only the linear models in the same way. A linear model "
            "ignored the features that fewer than five participants had."
        )
    if not results.has_several_assays:
        return
    yield (
        "The assays were then stacked as one score each, again on inner predictions, and an assay "
        "whose inner performance was close to that of noise was down-weighted. An assay's reported "
        "gain is the paired difference between the ensembles with and without it."
    )
    if results.has_incomplete_assays:
        yield (
            "A sample that lacked an assay was scored by a separately calibrated ensemble of those "
            "that it had; no assay was imputed."
        )


def _describe_signatures(results: Results) -> Iterator[str]:
    sizes = format_list(map(str, results.summary.fit_settings.panel))
    yield (
        f"Signatures of {sizes} markers were selected separately in every outer and inner training "
        "set, by forward selection under a ridge penalty, and fitted as ridge models. A marker's "
        "value depended on no other feature, except through the sample's total."
    )
    if results.summary.study.covariates:
        yield "Each signature was also stacked with the covariates' score, on inner predictions."
    has_ranks = any(assay["ranks"] for assay in results.summary.assays.values())
    if results.has_several_assays or has_ranks:
        yield "Each signature came from the one table that performed best on inner predictions."
