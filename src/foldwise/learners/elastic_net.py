"""The elastic net: the lasso solver with an additional L2 penalty."""

from foldwise.config.settings import Options, Params
from foldwise.learners import lasso
from foldwise.learners.base import TrainingSize

L1_RATIOS = (0.9, 0.5, 0.2)

predict_grid = lasso.predict_grid
fit = lasso.fit
compute_path = lasso.compute_path
describe_approximation = lasso.describe_approximation


def build_param_grid(options: Options, size: TrainingSize) -> list[Params]:
    ratios = sorted(options.get("l1_ratio", L1_RATIOS), reverse=True)
    return [
        {"l1_ratio": ratio, **params}
        for params in lasso.build_param_grid(options, size)
        for ratio in ratios
    ]
