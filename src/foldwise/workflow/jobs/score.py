"""Predict each test block of one repeat with the model of its fold."""

from dataclasses import replace

from foldwise.core.archive import read_archive, write_archive
from foldwise.data.ingest.blocks import read_blocks
from foldwise.data.ingest.dimensions import EXTRA_REPEAT
from foldwise.evaluation.fold_results import FoldResult, RepeatResult
from foldwise.evaluation.importance import ImportanceAccumulator, compute_fold_importance
from foldwise.inference.adaptation.adapted_predictions import predict_held_out_site
from foldwise.inference.adaptation.site import Site
from foldwise.inference.persistence import read_model
from foldwise.inference.postprocessing import DecisionRule
from foldwise.inference.prediction import predict_samples
from foldwise.workflow.runner import paths
from foldwise.workflow.runner.job import Job
from foldwise.workflow.runner.settings import ScoreSettings


def run(job: Job) -> None:
    scored_folds, importances = [], ImportanceAccumulator(0, {})
    settings = job.parse_settings(ScoreSettings)
    should_adapt = settings.holds_out_sites and job.wildcards["round"] != EXTRA_REPEAT
    folds = zip(job.inputs["fits"], job.inputs["held_out"], strict=True)
    for fold, (fit_directory, block) in enumerate(folds, 1):
        name = paths.FOLD_MODEL.format(round=job.wildcards["round"], fold=fold)
        model = read_model(job.verify_model(fit_directory, name), load_estimators=True)
        model = replace(model, outcome=model.outcome.with_horizons(settings.horizons))
        test, _, _ = read_blocks([block])
        predictions, shift = predict_samples(model, test), None
        if should_adapt:
            site = Site.from_samples(model.select_features(test))
            if adapted := predict_held_out_site(model, site):
                adapted_predictions, shift = adapted
                predictions |= adapted_predictions
        record = replace(read_archive(fit_directory / paths.JOB_ARCHIVE), correlated_features={})
        decision_rules = {
            name: _strip_conformal_scores(model.get_decision_rule(name))
            for name in model.names
            if model.get_fallback_models(name)
        }
        scored_folds.append(
            FoldResult(
                fold, test.design.ids, predictions, record, model.ensembles, decision_rules, shift
            )
        )
        importances += compute_fold_importance(model, test)
    write_archive(job.archive_path, RepeatResult(scored_folds, importances))


def _strip_conformal_scores(decision_rule: DecisionRule) -> DecisionRule:
    return replace(
        decision_rule,
        nonconformity=[errors[:0] for errors in decision_rule.nonconformity],
        pooled_nonconformity=None,
    )
