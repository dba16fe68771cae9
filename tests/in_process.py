"""A study file's conclusions in one process, for checks that need hundreds of studies.

It calls what the jobs call, without Snakemake. A test compares it with `foldwise run`.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from foldwise.config.ingest_config import IngestConfig
from foldwise.config.load import load_study
from foldwise.core.annotated_data import get_matrix
from foldwise.data.ingest.build_samples import ingest_data
from foldwise.data.ingest.dimensions import EXTRA_REPEAT, parse_repeat_name
from foldwise.data.ingest.repeats import draw_repeats
from foldwise.evaluation.fold_results import FoldResult, RepeatResult
from foldwise.evaluation.importance import ImportanceAccumulator
from foldwise.evaluation.results.assessment import StudyAssessment
from foldwise.evaluation.results.study_outputs import StudyOutputs
from foldwise.evaluation.results.summary import StudyKeys
from foldwise.inference.cohorts.cohort_scoring import score_with_adaptation
from foldwise.inference.cohorts.evaluation_columns import read_cohort_columns
from foldwise.inference.cohorts.reading import CohortReader, build_cohort_samples
from foldwise.inference.prediction import predict_samples
from foldwise.tuning.fit import fit
from foldwise.workflow.jobs.fit import add_origin
from foldwise.workflow.runner.cache_keys import dump_study


def assess_study(study_file):
    """Return the `StudyAssessment` of `study_file`. Raise `UserError` where `run` would stop."""
    study = load_study(study_file)
    keys = StudyKeys.from_study(dump_study(study))
    return StudyAssessment.from_outputs(fit_study(study), keys, pd.DataFrame())


def fit_study(study, fits_final_model=False):
    """Return the `StudyOutputs` of `study`, without refits, importances or associations."""
    dataset, ingested = ingest_data(IngestConfig.from_study(study))
    dimensions, folds_by_repeat = draw_repeats(ingested, study)
    samples, settings = _add_values(ingested.samples, dataset), study.to_fit_settings()
    repeats = {}
    for name in dimensions.scored:
        repeat, folds, fold_results = parse_repeat_name(name), folds_by_repeat[name], []
        regrouped = replace(samples, design=ingested.scheme.regroup(samples.design, repeat))
        for fold in range(1, folds.max() + 1):
            model, record = fit(regrouped.take(folds != fold), settings, (study.seed, repeat, fold))
            model = replace(model, outcome=model.outcome.with_horizons(dimensions.horizons))
            test = samples.take(folds == fold)
            predictions = predict_samples(model, test)
            fold_results.append(FoldResult(fold, test.design.ids, predictions, record, {}, {}))
        repeats[name] = RepeatResult(fold_results, ImportanceAccumulator(0, {}))
    if study.cohorts or fits_final_model:  # otherwise the last fold model names the models
        model, record = fit(samples, settings, (study.seed, 0, 0))
    model = add_origin(model, samples, ingested.origin)
    extra_repeat = repeats.pop(EXTRA_REPEAT, None)
    return StudyOutputs(
        model=model,
        record=record,
        ingested=ingested,
        dataset_path=None,
        associations={},
        repeats={parse_repeat_name(name): result for name, result in repeats.items()},
        extra_repeat=extra_repeat,
        job_inputs={},
        cohorts={name: _score_cohort(study, model, name, ingested) for name in study.cohorts},
        permutations=[],
        learning_curves={},
        transfers={},
    )


def _add_values(samples, dataset):
    blocks = []
    for name, table in samples.tables.items():
        blocks.append(np.zeros((len(samples), len(table.features)), np.float32))
        blocks[-1][table.is_measured] = get_matrix(dataset.tables[name])
    return samples.with_values(np.hstack(blocks))


def _score_cohort(study, model, name, ingested):
    dataset = CohortReader.from_model(model, model.primary_model).read_study_cohort(study, name)
    samples, findings = build_cohort_samples(dataset, model, model.primary_model)
    columns, column_findings = read_cohort_columns(dataset, study, ingested.evaluation_columns)
    scored = score_with_adaptation(model, samples, findings + column_findings, None, {})
    return replace(scored, evaluation_columns=columns)
