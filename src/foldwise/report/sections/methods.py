"""The methods section, generated from the settings that ran, with versions and checksums."""

import re
from collections.abc import Iterator

import pandas as pd

from foldwise.config.tasks import format_metric_name
from foldwise.core.messages import format_count
from foldwise.evaluation.formatting import format_estimate, format_list
from foldwise.report import comparisons
from foldwise.report.elements import Blockquote, Collapsible, Element, ReportOnly, Table
from foldwise.report.formatting import (
    describe_resampling,
    describe_tested_models,
    format_feature_count,
    format_range,
)
from foldwise.report.outcomes import build_outcome_report
from foldwise.report.results import Results, group_by_assay
from foldwise.report.sections import (
    biomarkers,
    comparators,
    explanations,
    feature_sets,
    heterogeneity,
    model_methods,
)

_AUTHOR_NOTE = (
    "Written from the settings that ran. Add how the samples were collected and measured."
)
REFERENCES = {
    "Breslow 1974": "Breslow N (1974). Covariance analysis of censored survival data. Biometrics "
    "30:89–99.",
    "Graf et al. 1999": "Graf E, Schmoor C, Sauerbrei W, Schumacher M (1999). Assessment and "
    "comparison of prognostic classification schemes for survival data. Statistics in Medicine "
    "18:2529–2545.",
    "Guyon et al. 2002": "Guyon I, Weston J, Barnhill S, Vapnik V (2002). Gene selection for "
    "cancer classification using support vector machines. Machine Learning 46:389–422.",
    "Higgins et al. 2009": "Higgins JPT, Thompson SG, Spiegelhalter DJ (2009). A re-evaluation of "
    "random-effects meta-analysis. Journal of the Royal Statistical Society A 172:137–159.",
    "Mölder et al. 2021": "Mölder F, Jablonski KP, Letcher B, et al. (2021). Sustainable data "
    "analysis with Snakemake. F1000Research 10:33.",
    "Nogueira et al. 2018": "Nogueira S, Sechidis K, Brown G (2018). On the stability of feature "
    "selection algorithms. Journal of Machine Learning Research 18(174):1–54.",
    "Ojala and Garriga 2010": "Ojala M, Garriga GC (2010). Permutation tests for studying "
    "classifier performance. Journal of Machine Learning Research 11:1833–1863.",
    "Platt 1999": "Platt JC (1999). Probabilistic outputs for support vector machines and "
    "comparisons to regularized likelihood methods. Advances in Large Margin Classifiers, 61–74.",
    "Robinson and Oshlack 2010": "Robinson MD, Oshlack A (2010). A scaling normalization method "
    "for differential expression analysis of RNA-seq data. Genome Biology 11:R25.",
    "Sundararajan and Najmi 2020": "Sundararajan M, Najmi A (2020). The many Shapley values for "
    "model explanation. Proceedings of Machine Learning Research 119:9269–9278.",
    "Tibshirani 1996": "Tibshirani R (1996). Regression shrinkage and selection via the lasso. "
    "Journal of the Royal Statistical Society B 58:267–288.",
    "Uno et al. 2011": "Uno H, Cai T, Pencina MJ, D'Agostino RB, Wei LJ (2011). On the "
    "C-statistics for evaluating overall adequacy of risk prediction procedures with censored "
    "survival data. Statistics in Medicine 30:1105–1117.",
    "Varma and Simon 2006": "Varma S, Simon R (2006). Bias in error estimation when using "
    "cross-validation for model selection. BMC Bioinformatics 7:91.",
    "Vickers and Elkin 2006": "Vickers AJ, Elkin EB (2006). Decision curve analysis: a novel "
    "method for evaluating prediction models. Medical Decision Making 26:565–574.",
    "Vovk et al. 2005": "Vovk V, Gammerman A, Shafer G (2005). Algorithmic Learning in a Random "
    "World. Springer.",
    "Wu and Smyth 2012": "Wu D, Smyth GK (2012). Camera: a competitive gene set test accounting "
    "for inter-gene correlation. Nucleic Acids Research 40:e133.",
}
_EXCLUSION_CODES = {
    "feature-names",
    "features-left-out",
    "no-lineage",
    "qc-filter",
    "rank-chosen",
    "rows-summed",
    "samples-empty",
    "samples-left-out",
    "samples-without-data",
    "set-aside",
    "spellings-merged",
}
"""Codes of the findings that report excluded or merged data."""
_PAST_TENSE_VERB = re.compile(r"(Left|Set|Kept|Read|Cut|[A-Z][a-z]+ed) ")
_STUDY_KEY_PARAPHRASES = {
    "by `where`": "that did not meet the selection criteria",
    "by `features.drop`": "that we had listed for exclusion",
    "with a label that `outcome.classes` omits": "of other classes",
    "`split.file`": "the table of folds",
    "`": "",
}
"""Replacements, applied in order, for the study keys that those findings mention."""


def build_section(results: Results) -> Iterator[Element]:
    summary = results.summary
    yield ReportOnly(lambda _: [_AUTHOR_NOTE])
    describers = (
        _describe_design,
        describe_exclusions,
        _describe_preprocessing,
        model_methods.describe_models,
        _describe_evaluation,
        biomarkers.describe_methods,
        explanations.describe_methods,
        feature_sets.describe_methods,
    )
    paragraphs = [text for describe in describers if (text := " ".join(describe(results)))]
    references = [text for name, text in REFERENCES.items() if name in " ".join(paragraphs)]
    yield Blockquote(paragraphs, references)
    optional_analyses = {
        "permutations": "a permutation test",
        "learning_curve": "a learning curve",
    }
    unused = [
        f"{description} (`{key}`)"
        for key, description in optional_analyses.items()
        if not summary.study.is_enabled(key)
    ]
    has_unscored_cohort = any(finding.code == "cohort-not-scored" for finding in summary.findings)
    if not summary.cohorts and not has_unscored_cohort:
        unused.append("a test on external cohorts (`cohorts`)")
    if unused:
        advice = f"Not run, but available in the study file: {format_list(unused)}."
        yield ReportOnly(lambda _: [advice])
    versions = ", ".join(f"{name} {version}" for name, version in summary.versions.items())
    yield f"Software: {versions}. Seed: {summary.seed}."
    yield Collapsible(
        "Checksums of the input files",
        [_build_checksum_table(results), ReportOnly(_describe_input_files)],
    )


def _describe_input_files(results: Results) -> Iterator[str]:
    files = dict.fromkeys(map(tuple, results.summary.checksums))
    entries = [f"File {number} is {name}" for number, (name, _) in enumerate(files, 1)]
    yield "; ".join(entries) + "."


def _build_checksum_table(results: Results) -> Table:
    caption = "The same files, study file and versions give the same results."
    files = results.summary.checksums
    return Table("Input files", caption, ["File", "SHA-256"], files, "summary.json")


def describe_exclusions(results: Results) -> Iterator[str]:
    """Yield sentences on the data excluded or merged on reading, derived from the findings."""
    if text := describe_inclusion_criteria(results):
        yield text
    for finding in results.summary.study_findings:
        if finding.code in _EXCLUSION_CODES:
            text = str(finding)
            for original, paraphrase in _STUDY_KEY_PARAPHRASES.items():
                text = text.replace(original, paraphrase)
            if _PAST_TENSE_VERB.match(text):
                text = f"We {text[0].lower()}{text[1:]}"
            yield text.rstrip(".") + "."


def describe_inclusion_criteria(results: Results) -> str:
    """Return a sentence on the distinct `where` filters; empty if the study has none."""
    texts = [
        f"{column} is {' or '.join(map(str, values))}"
        for sample_filter in results.summary.study.values.get("where", [])
        for column, values in sample_filter.items()
    ]
    if not texts:
        return ""
    return f"Samples were included if {format_list(dict.fromkeys(texts))}."


def _describe_design(results: Results) -> Iterator[str]:
    summary, study, phrases = results.summary, results.summary.study, results.phrases
    jobs = results.get_table("jobs")
    yield (
        f"We predicted {phrases.target} from {format_feature_count(summary)} in {phrases.samples}, "
        f"using foldwise {summary.versions['foldwise']} and Snakemake (Mölder et al. 2021), with "
        f"seed {summary.seed}."
    )
    scheme = describe_resampling(summary)
    if study.stratify and summary.scheme in ("kfold", "holdout"):
        strata = format_list(study.stratify) if isinstance(study.stratify, list) else phrases.strata
        scheme += f", stratified by {strata}"
    yield f"Performance was estimated by {scheme}."
    if summary.scheme == "holdout":
        yield f"The test set held {format_range(jobs['held_out_samples'])} samples."
    inner_cv_text = f"by {format_range(jobs['inner_folds'])}-fold cross-validation nested in"
    if validation_fraction := summary.fit_settings.inner.validation:
        inner_cv_text = f"on a validation set of {validation_fraction:.0%} of"
    yield f"Hyperparameters were tuned {inner_cv_text} each training set (Varma and Simon 2006)."
    if summary.groups < summary.samples:
        grouping = f"that share a {study.group_column}" if study.group_column else "of one group"
        yield (
            f"Samples {grouping} ({summary.groups:,} groups) stayed together in outer and inner "
            "splits."
        )


def _describe_preprocessing(results: Results) -> Iterator[str]:
    """Yield sentences on the final fit's preprocessing, and on filters that vary by fold."""
    yield "All preprocessing was fitted on training samples alone, in outer and inner splits alike."
    summary, filters = results.summary, group_by_assay(results.get_table("filters"))
    for name, assay in summary.assays.items():
        if results.has_several_assays:
            size_text = (
                f"{format_count(assay['features'], 'feature')}, "
                f"{format_count(assay['samples'], 'sample')}"
            )
            yield f"The assay {name} ({size_text}) was prepared as follows."
        yield from assay["preprocessing"]
        if name in filters:
            yield from _describe_filters(results, filters[name], assay["final_features"])
        if assay["alternatives"]:
            first, *remaining = (
                summary.get_model_id(model).alternative for model in assay["alternatives"]
            )
            yield f"That describes {first}; we also tried {'; '.join(remaining)}."


def _describe_filters(
    results: Results, filters: pd.DataFrame, final_counts: dict[str, int]
) -> Iterator[str]:
    fold_count = len(results.get_table("jobs"))
    remaining_counts = filters.drop_duplicates(["repeat", "fold"], keep="last")["left"]
    yield f"The filters left {format_range(remaining_counts)} features per fold."
    run_counts = filters["filter"].value_counts(sort=False).drop("read")
    for name in dict.fromkeys([*final_counts, *run_counts.index]):
        if name not in final_counts or run_counts.get(name, 0) < fold_count:
            yield (
                f"The {name.replace('_', ' ')} filter, which depends on the training set, ran in "
                f"{run_counts.get(name, 0):,} of {format_count(fold_count, 'fold')} and "
                f"{'in' if name in final_counts else 'not in'} the final fit."
            )


def _describe_evaluation(results: Results) -> Iterator[str]:
    summary, metric = results.summary, results.task.main_metric
    models = describe_tested_models(summary)
    yield from build_outcome_report(results.summary).describe_evaluation(results)
    yield from comparisons.describe_excluded_folds(results)
    if len(results.get_table("jobs")) > 1:
        yield (
            "95% confidence intervals and paired comparisons took their variance from the "
            "influence of each independent sample or group on the metric, inflated to account for "
            "the overlap of training sets."
        )
        yield "The stability of feature selection across folds follows Nogueira et al. 2018."
    else:
        yield "Confidence intervals reflect the number of independent samples or groups tested."
    if "permutations" in results.tables:
        tests = results.get_table("permutations").set_index("model")
        p_values = [
            f"p = {tests['p'][model]:.2g} for {model_phrase}"
            for model, model_phrase in models.items()
        ]
        yield (
            "The complete procedure was repeated on "
            f"{format_count(tests['permutations'].iloc[0], 'permutation')} of the outcome, within "
            f"the folds of one split (Ojala and Garriga 2010; {format_list(p_values)})."
        )
    if "confounders" in results.tables:
        variables = results.get_table("confounders")["variables"]
        names = dict.fromkeys(name for text in variables for name in text.split("; "))
        yield (
            f"We tested {format_list(names)} for confounding. The {format_metric_name(metric)} was "
            "adjusted for each one that was prespecified or associated with the outcome, and for "
            "them jointly, by regression of the held-out scores and by overlap weights."
        )
    yield from comparators.describe_methods(results)
    yield from heterogeneity.describe_methods(results)
    for model, model_phrase in models.items():
        estimate_text = format_estimate(results.get_estimate(metric, model))
        yield f"The held-out {format_metric_name(metric)} of {model_phrase} was {estimate_text}."
    unadapted_cohorts = [
        name for name in summary.cohorts if results.get_cohort_model(name) in summary.models
    ]
    if unadapted_cohorts:
        yield (
            "A final model, fitted in the same way on all samples, was applied unchanged to "
            f"{format_count(len(unadapted_cohorts), 'external cohort')} "
            f"({', '.join(unadapted_cohorts)})."
        )
    if adapted_cohorts := [name for name in summary.cohorts if name not in unadapted_cohorts]:
        yield (
            f"For {format_count(len(adapted_cohorts), 'cohort')} on another scale "
            f"({', '.join(adapted_cohorts)}), the model fitted on all samples was first aligned to "
            "the cohort's values, without labels."
        )
