"""The TRIPOD+AI checklist, filled in where the analysis determines the answer."""

from collections.abc import Iterator

from foldwise.config.data import format_time_name
from foldwise.core.messages import format_count
from foldwise.evaluation.formatting import format_list, format_significant
from foldwise.report import comparisons
from foldwise.report.elements import Element, Table
from foldwise.report.formatting import (
    describe_model,
    format_feature_count,
    format_metric_title,
    format_range,
)
from foldwise.report.outcomes import build_outcome_report
from foldwise.report.results import Results
from foldwise.report.sections import assays, data, heterogeneity, methods, overview

TITLE = "TRIPOD+AI checklist"
_CITATION = "Collins GS, Moons KGM, Dhiman P, et al. (2024). TRIPOD+AI statement. BMJ 385:e078378."
_ITEMS = (
    # (item number, topic, what the authors must add)
    ("1", "Title", "Name the population and the outcome, and say that this is a prediction model."),
    ("2", "Abstract", "Follow the statement's own list for abstracts."),
    ("3a", "Background", "The clinical problem, and the models that exist for it."),
    ("3b", "Intended use", "For whom the model is meant, who would use it, and at what point."),
    ("3c", "Inequalities", "Known differences in health between social or demographic groups."),
    ("4", "Aims", "The study's question."),
    ("5a", "Sources of data", "Where each data set came from, why, and whom it represents."),
    ("5b", "Dates", "When recruitment and any follow-up began and ended."),
    ("6a", "Setting", "The kind of care, and how many centres took part, and where."),
    ("6b", "Eligibility", "Who could take part."),
    ("6c", "Treatments", "Any that participants had, and how the analysis allowed for them."),
    ("7", "Preparing the data", "All that was done to the table beforehand, and if alike for all."),
    ("8a", "Outcome", "Its definition and timing, why it was chosen, and if judged alike for all."),
    ("8b", "Who judged the outcome", "Their training and background, if it takes judgement."),
    ("8c", "Blinding of the outcome", "What its assessors were kept from knowing."),
    ("9a", "Candidate predictors", "Why these were measured, and any choice made beforehand."),
    ("9b", "Measuring predictors", "The assay, its timing, and whether it was done blind."),
    ("9c", "Who judged predictors", "Their training and background, if it takes judgement."),
    ("10", "Study size", "How it was decided, and why it is enough."),
    ("11", "Missing data", "Why values or samples are missing."),
    ("12a", "Use of the data", ""),
    ("12b", "Handling of predictors", ""),
    ("12c", "Building the model", "Why these kinds of model."),
    ("12d", "Differences between centres", "Any clustering that the analysis was not told of."),
    ("12e", "Measures of performance", "Why they suit the intended use."),
    ("12f", "Updating", "Any updating done outside this analysis."),
    ("12g", "Computing predictions", ""),
    ("13", "Class imbalance", "The reason for any weighting."),
    ("14", "Fairness", "What was done so that the model serves all groups."),
    ("15", "The model's output", "Why any threshold suits the intended use."),
    ("16", "Training and test data", "How their settings, eligibility and measurements differ."),
    ("17", "Ethics", "The approving body, and consent or its waiver."),
    ("18a", "Funding", "The funders, and their part in the work."),
    ("18b", "Interests", "Each author's competing interests."),
    ("18c", "Protocol", "Where it can be read, or that there was none."),
    ("18d", "Registration", "The register and number, or that there is none."),
    ("18e", "Access to data", "Whether and how others can get them."),
    ("18f", "Access to code", "Where the study file can be found."),
    ("19", "Patients and the public", "Their part in the study, or that they had none."),
    ("20a", "Flow of participants", "The steps from recruitment to the table."),
    ("20b", "Who took part", "Demographics, treatments and dates, for each source."),
    ("20c", "Test against training data", "How their participants compare."),
    ("21", "Numbers in each analysis", ""),
    ("22", "The full model", "Where others can get it, and on what terms."),
    ("23a", "Performance", "Results in demographic subgroups that matter."),
    ("23b", "Performance by centre", "What may explain any differences."),
    ("24", "Results of updating", "Those of any updating done outside this analysis."),
    ("25", "Interpretation", "What the results mean beside earlier work, fairness included."),
    ("26", "Limitations", "Their bearing on bias, precision and use elsewhere."),
    ("27a", "Poor input in practice", "What a user should do with a flagged sample."),
    ("27b", "Demands on users", "What they must do, and the skill that it takes."),
    ("27c", "Next steps", "The research needed before the model is used."),
)


def build_section(results: Results) -> Iterator[Element]:
    yield (
        "The 27 items that a paper on a prediction model should report, in short. The third column "
        "is filled in from this analysis. Only the authors can supply the fourth, in the paper. "
        f"The full wording is in {_CITATION}"
    )
    answers = (
        _describe_data_items(results)
        | _describe_analysis_items(results)
        | _describe_result_items(results)
    )
    rows = [
        [number, topic, answers.get(number, "—"), author_prompt or "—"]
        for number, topic, author_prompt in _ITEMS
    ]
    header = ["Item", "Topic", "From this analysis", "For the authors to add"]
    yield Table("Item by item", "", header, rows)


def _describe_data_items(results: Results) -> dict[str, str]:
    summary, study = results.summary, results.summary.study
    predictors = format_feature_count(summary)
    if study.covariates:
        predictors += f", and the covariates {format_list(study.covariates)}"
    sample_text = f"{results.phrases.samples} were analysed."
    jobs = results.get_table("jobs")
    size_text = (
        f"Each fit trained and tuned on {format_range(jobs['training_samples'])} samples and was "
        f"tested on {format_range(jobs['held_out_samples'])}. The final fit used "
        f"{results.phrases.samples}."
    )
    for name, cohort in summary.cohorts.items():
        size_text += f" Cohort ‘{name}’ has {format_count(cohort.evaluated, 'sample')} to test it."
    outcome_text = f"The column ‘{study.outcome_column}’."
    if summary.horizons:
        horizons = format_list(f"{horizon:g}" for horizon in summary.horizons)
        time_name = format_time_name(study.values["outcome"]["time"])
        outcome_text += f" Its times are in ‘{time_name}’, with horizons {horizons}."
    answers = {"6b": text} if (text := methods.describe_inclusion_criteria(results)) else {}
    return answers | {
        "7": "Methods gives each step. All were fitted on training samples alone.",
        "8a": outcome_text,
        "9a": f"{predictors}. Filtering and selection were repeated in each training set.",
        "10": sample_text,
        "11": f"{data.describe_missing_values(results)} Methods gives the preprocessing and the "
        "exclusions.",
        "20a": " ".join([*methods.describe_exclusions(results), sample_text]),
        "20b": "Data shows the outcome's distribution and the fraction of missing values.",
        "21": size_text,
    }


def _describe_analysis_items(results: Results) -> dict[str, str]:
    summary, outcome = results.summary, build_outcome_report(results.summary)
    objective = "A model was developed and tested internally"
    test_data_text = "Training and test sets were parts of one study."
    if tested_cohorts := [name for name, cohort in summary.cohorts.items() if cohort.evaluated]:
        objective += f", and then in {format_count(len(tested_cohorts), 'external cohort')}"
        test_data_text = f"The model was also tested in {format_list(tested_cohorts)}."
    imbalance = "Does not apply: the outcome has no classes."
    if summary.classes:
        weighting = "weighted" if summary.fit_settings.class_weights else "not weighted"
        imbalance = f"Classes were {weighting}, and not resampled. Methods gives any calibration."
    models = format_list(
        f"{name} ({describe_model(results, name)})" for name in results.major_models
    )
    measures = format_list(map(format_metric_title, outcome.metrics.model_comparison))
    measures += ", with 95% intervals and paired comparisons of the models."
    if "operating_points" in results.tables:
        measures += " Also calibration, operating points set in training, and net benefit."
    if summary.horizons:
        measures += " Also calibration at each horizon, risk groups and hazard ratios."
    output = [f"For each sample, {outcome.phrases.output}.", *outcome.describe_prediction(results)]
    if threshold := summary.thresholds.get(results.primary_model):
        output.append(
            f"The final model's threshold is {format_significant(threshold, keep_zeros=True)}."
        )
    full_model = "model.foldwise and model.training_data hold it. See The model."
    if "panels" in results.tables:
        full_model += " Signatures has the constants for manual scoring."
    preprocessing = " ".join(summary.preprocessing)
    if results.has_several_assays or "alternatives" in results.tables:
        preprocessing = "Methods gives the steps for each table, and any alternatives."
    return {
        "4": f"{objective}.",
        "12a": f"{overview.describe_design(summary)}. Tuning was nested in each training set.",
        "12b": preprocessing,
        "12c": f"The models were: {models}. Tuning and Methods give their hyperparameters.",
        "12e": measures,
        "12g": "By the model saved from each training set; for cohorts, by the final model.",
        "13": imbalance,
        "15": " ".join(output),
        "16": test_data_text,
        "18f": f"foldwise {summary.versions['foldwise']}, with seed {summary.seed}.",
        "22": full_model,
        "27a": "Predicting with the model reports absent features and flags outlying samples.",
    }


def _describe_result_items(results: Results) -> dict[str, str]:
    summary, study = results.summary, results.summary.study
    sentences = [
        *(conclusion.text for conclusion in summary.conclusions),
        overview.describe_main_result(results),
        *assays.describe_conclusions(results),
        *(comparisons.describe_cohort_result(results, name) for name in summary.cohorts),
    ]
    answers = {"23a": " ".join(sentences)}
    if columns := list(dict.fromkeys(filter(None, [study.unit_column, *study.confounders]))):
        answers["12d"] = f"Performance was examined by {format_list(columns)}."
        sections = ["Held-out units"] if study.unit_column else []
        if study.confounders:
            sections.append("Confounders")
        answers["23b"] = f"See {format_list(sections)}."
    else:
        answers["12d"] = answers["23b"] = "Performance was not reported by centre or batch."
    if "random_effects" in results.tables:
        answers["12d"] = " ".join(
            [answers["12d"] if columns else "", *heterogeneity.describe_methods(results)]
        ).strip()
        answers["23b"] = heterogeneity.describe_next_site(results)
    if "subgroups" in results.tables:
        answers["14"] = f"Subgroups gives performance by {format_list(study.subgroups)}."
    if results.get_table("sites").empty:
        answers["12f"] = answers["24"] = "The model was not updated."
    else:
        answers["12f"] = "A copy of the model was aligned to other sites' values, without labels."
        answers["24"] = "Other sites compares the frozen and the adapted model."
        answers["20c"] = "Other sites gives each site's shift from the training data."
    warning_codes = dict.fromkeys(
        finding.code for finding in summary.findings if finding.level == "warning"
    )
    answers["26"] = overview.NO_WARNINGS_TEXT
    if warning_codes:
        answers["26"] = (
            f"The checks warned of: {', '.join(warning_codes)}. The first page explains each."
        )
    return answers
