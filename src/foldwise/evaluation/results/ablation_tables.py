"""The tables that compare assays and preprocessing alternatives with the full model."""

import numpy as np
import pandas as pd

from foldwise.config.names import ENSEMBLE, OMICS, format_ablation_name
from foldwise.evaluation.results.columns import build_interval_columns
from foldwise.evaluation.results.study_outputs import StudyOutputs
from foldwise.inference.postprocessing import WeightedEnsemble


def build_assay_table(outputs: StudyOutputs) -> pd.DataFrame:
    """Return each assay's gain, on the samples that have it and at least one other assay."""
    samples, metric, rows = outputs.ingested.samples, outputs.cv_result.main_metric, []
    assays = samples.assay_names
    if len(assays) < 2:
        return pd.DataFrame()
    for assay in assays:
        other_assays = [name for name in assays if name != assay]
        ablated_model = format_ablation_name(assay) if len(other_assays) > 1 else other_assays[0]
        has_other = np.any([samples.assays[name].is_measured for name in other_assays], axis=0)
        subset = outputs.cv_result.select_samples(samples.assays[assay].is_measured & has_other)
        gain, p_value = subset.compare_models(ENSEMBLE, ablated_model, metric)
        rows.append(
            {
                "assay": assay,
                "samples": int(samples.assays[assay].is_measured.sum()),
                "features": len(samples.assays[assay].features),
                "metric": metric,
                **build_interval_columns("alone", outputs.cv_result.estimate_metric(assay, metric)),
                "versus": ablated_model,
                "compared": subset.sample_count,
                **build_interval_columns("gain", gain),
                "p": p_value,
            }
        )
    return pd.DataFrame(rows)


def build_alternative_table(outputs: StudyOutputs) -> pd.DataFrame:
    """Return each alternative's performance, and its mean ensemble weight within its assay."""
    metric, rows = outputs.cv_result.main_metric, []
    for search_space in outputs.alternatives:
        parent_model = outputs.omics_model if search_space.assay == OMICS else search_space.assay
        ensembles = [
            fold.ensembles[parent_model]
            for _, fold in outputs.iter_folds()
            if parent_model in fold.ensembles
        ]
        learner_names = list(search_space.learner_specs)
        weights = [_sum_weights(ensemble, learner_names) for ensemble in ensembles]
        estimate = outputs.cv_result.estimate_metric(search_space.alternative, metric)
        rows.append(
            {
                "model": search_space.alternative,
                "assay": search_space.assay,
                "metric": metric,
                **build_interval_columns("estimate", estimate),
                "weight": np.mean(weights),
            }
        )
    return pd.DataFrame(rows)


def _sum_weights(ensemble: WeightedEnsemble, learner_names: list[str]) -> float:
    return sum(ensemble.weights.get(name, 0) for name in learner_names)
