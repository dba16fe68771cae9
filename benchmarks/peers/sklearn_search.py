"""foldwise's default protocol, written with scikit-learn.

python sklearn_search.py TABLE SHEET FOLDS KIND COLUMN POSITIVE N_FITS

Each family is a GridSearchCV over a cached Pipeline, and outer folds run on two cores. To keep the
filters identical, the first step is foldwise's preprocessing, which is faster than any that a user
would write. Prints each family's mean AUC and the seconds spent on fits.
"""

import json
import sys
import time
import warnings
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import r_regression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

from foldwise.config.names import OMICS
from foldwise.config.settings import DEFAULTS_BY_KIND
from foldwise.data.outcomes.classification import ClassificationOutcome
from foldwise.data.samples import Assay
from foldwise.inference.components import FittedPipeline
from foldwise.learners.lda import SHRINKAGES
from foldwise.learners.svm import COSTS, GAMMAS
from foldwise.preprocessing.base import FitMetadata, fit_pipeline
from foldwise.preprocessing.pipelines import build_transformers


class Preprocessor(TransformerMixin, BaseEstimator):
    def __init__(self, kind):
        self.kind = kind

    def fit(self, x, y=None):
        assay = Assay(x, np.arange(x.shape[1]), self.kind)
        transformers = build_transformers(assay, DEFAULTS_BY_KIND[self.kind], by_category=True)
        state = fit_pipeline(
            x.copy(), transformers, FitMetadata(ClassificationOutcome(y, ["control", "case"]))
        )
        self.pipeline_ = FittedPipeline(
            OMICS, state.input_indices, state.transformers, state.output_indices
        )
        return self

    def transform(self, x):
        return self.pipeline_.transform(x)


class CorrelationWeighter(TransformerMixin, BaseEstimator):
    def fit(self, x, y):
        self.weights_ = np.abs(r_regression(x, y)).astype(np.float32)
        return self

    def transform(self, x):
        return x * self.weights_


def build_search_spaces(z, y):
    sample_count, feature_count = z.shape
    max_penalty = np.abs((y - y.mean()) @ z).max() / sample_count
    alphas = 0.8 * sample_count * max_penalty * np.geomspace(1, 0.01, 50)
    # With shrinkage, scikit-learn builds features × features matrices: gigabytes on a wide table.
    lda_grid = (
        {"model__solver": ["lsqr"], "model__shrinkage": SHRINKAGES} if feature_count <= 5000 else {}
    )
    svm_grid = [
        {"model__kernel": ["linear"], "model__C": np.array(COSTS) / feature_count},
        {
            "model__kernel": ["rbf"],
            "model__C": COSTS,
            "model__gamma": np.array(GAMMAS) / feature_count,
        },
    ]
    knn_grid = {
        "weigh": ["passthrough", CorrelationWeighter()],
        "model__n_neighbors": range(3, 30, 2),
    }
    return {
        "knn": (KNeighborsClassifier(), knn_grid, "roc_auc"),
        "lda": (LinearDiscriminantAnalysis(), lda_grid, "roc_auc"),
        "svm": (SVC(), svm_grid, "roc_auc"),
        "lasso": (LogisticRegression(solver="liblinear"), {"model__alpha": alphas}, "neg_log_loss"),
    }


def evaluate_fold(x, y, is_test, kind):
    warnings.simplefilter("ignore")
    aucs, inner_cv = {}, StratifiedKFold(5, shuffle=True, random_state=1)
    z = Preprocessor(kind).fit_transform(x[~is_test], y[~is_test])
    with TemporaryDirectory() as cache:
        for name, (model, grid, scoring) in build_search_spaces(z, y[~is_test]).items():
            if name == "lasso":
                model.set_params(l1_ratio=1)
            steps = [("prepare", Preprocessor(kind)), ("weigh", "passthrough"), ("model", model)]
            search = GridSearchCV(Pipeline(steps, memory=cache), grid, scoring=scoring, cv=inner_cv)
            search.fit(x[~is_test], y[~is_test])
            if is_test.any():
                aucs[name] = get_scorer("roc_auc")(search, x[is_test], y[is_test])
    return aucs


if __name__ == "__main__":
    table, sheet, folds, kind, column, positive, fit_count = sys.argv[1:]
    folds = pd.read_csv(folds, sep="\t", index_col=0)
    table = pd.read_csv(table, sep="\t", index_col=0).drop(index="UNMAPPED", errors="ignore")
    x = np.ascontiguousarray(table[folds.index].T, np.float32)
    labels = pd.read_csv(sheet, sep="\t", index_col=0).loc[folds.index, column]
    y = (labels == positive).to_numpy(int)
    test_masks = [(folds[repeat] == k).to_numpy() for repeat in folds for k in range(1, 6)]
    test_masks.append(np.zeros(len(y), bool))  # the final fit
    test_masks = test_masks[: int(fit_count)]
    start_time = time.monotonic()
    fold_aucs = Parallel(2, "multiprocessing")(
        delayed(evaluate_fold)(x, y, test, kind) for test in test_masks
    )
    print(
        json.dumps(
            pd.DataFrame(fold_aucs).mean().to_dict() | {"seconds": time.monotonic() - start_time}
        )
    )
