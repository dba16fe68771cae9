"""Construction of transformer sequences from the preprocessing settings."""

from dataclasses import replace

from foldwise.config.settings import DEFAULTS_BY_KIND, PreprocessingSettings
from foldwise.data.samples import Assay
from foldwise.preprocessing import filters, imputation, normalisation, scaling, transforms
from foldwise.preprocessing.base import Transformer
from foldwise.preprocessing.batch_correction import BatchCorrector
from foldwise.preprocessing.covariates import CovariateEncoder
from foldwise.preprocessing.tied_batch_correction import TiedBatchCorrector


def build_transformers(
    assay: Assay, config: PreprocessingSettings, by_category: bool, batch_column: str | None = None
) -> tuple[Transformer, ...]:
    """Return the transformers of an omics assay.

    With `by_category`, an intensity feature that is missing in an entire class is retained.
    """
    return (
        *_build_unscaled_transformers(assay, config, by_category, batch_column),
        scaling.Standardiser(config.scale),
    )


def build_covariate_transformers(assay: Assay) -> tuple[Transformer, ...]:
    return CovariateEncoder(assay.features.tolist()), scaling.Standardiser(with_std=True)


def build_signature_transformers(
    assay: Assay, config: PreprocessingSettings, by_category: bool, batch_column: str | None
) -> tuple[Transformer, ...]:
    """Return transformers whose outputs each depend only on one feature and the sample's depth."""
    featurewise_transforms = {"clr": "log", "rank": DEFAULTS_BY_KIND[assay.kind].transform}
    uses_depth = config.normalize in ("tmm", "total")
    config = replace(
        config,
        normalize="total" if uses_depth else False,
        transform=featurewise_transforms.get(config.transform, config.transform),
        correlation=config.correlation or False,
    )
    transformers = _build_unscaled_transformers(assay, config, by_category, batch_column)
    if uses_depth:  # the depth sums all features, so no filter may precede it
        deferred_types = (filters.MissingnessFilter, filters.LowExpressionFilter)
        types = [type(transformer) for transformer in transformers]
        split_index = types.index(normalisation.TotalSumNormaliser) + 1
        transformers[:split_index] = sorted(
            transformers[:split_index],
            key=lambda transformer: isinstance(transformer, deferred_types),
        )
    return (*transformers, scaling.ModeratedStandardiser())


def build_proportion_transformers(
    assay: Assay, config: PreprocessingSettings, by_category: bool
) -> tuple[Transformer, ...]:
    """Return the filters followed by untransformed proportions, for the Bray-Curtis distance."""
    config = replace(config, normalize="total", transform="none", correlation=False)
    transformers = _build_unscaled_transformers(assay, config, by_category, None)
    if assay.kind == "continuous":
        check = normalisation.NonNegativeCheck(
            "models: the Bray-Curtis distance", "Choose another `distance`."
        )
        transformers.insert(0, check)
    return tuple(transformers)


def _build_unscaled_transformers(
    assay: Assay, config: PreprocessingSettings, by_category: bool, batch_column: str | None
) -> list[Transformer]:
    transformers: list[Transformer] = []
    if assay.kind == "intensity":
        transformers.append(imputation.ZeroToMissing())
    transformers.append(filters.PresenceFilter())
    if config.missingness is not False:
        by_category = by_category and assay.kind == "intensity"
        transformers.append(filters.MissingnessFilter(config.missingness, by_category))
    if config.low_expression:
        transformers.append(filters.LowExpressionFilter(config.low_expression))
    if config.normalize:
        requirement = f"preprocess.normalize: {config.normalize}"
        transformers.append(normalisation.NonNegativeCheck(requirement, "Set it to `false`."))
    if config.normalize == "total":
        transformers.append(normalisation.TotalSumNormaliser(per_million=assay.kind == "counts"))
    if config.abundance is None or config.abundance > 0:
        transformers.append(filters.AbundanceFilter(config.abundance))
    if config.prevalence is not False:
        transformers.append(filters.PrevalenceFilter(config.prevalence))
    if config.near_zero_variance:
        transformers.append(
            filters.NearZeroVarianceFilter(is_missing_informative=config.impute in ("low", "zero"))
        )
    if config.normalize == "tmm":
        transformers.append(normalisation.TMMNormaliser())
    if config.normalize == "pqn":
        transformers.append(normalisation.PQNNormaliser())
    if assay.allowed_features is not None:
        transformers.append(filters.AllowlistFilter(assay.allowed_features))

    transformers.append(imputation.Imputer(config.impute))
    if batch_column:  # `clr` and `rank` would hide the ties
        transformers.append(TiedBatchCorrector(batch_column, config.transform))
    transformers += _build_value_transformers(assay.kind, config)
    if batch_column:
        transformers.append(BatchCorrector(batch_column))
    transformers.append(filters.ConstantFilter())
    if config.top_variance:
        transformers.append(filters.TopVarianceFilter(config.top_variance))
    if config.correlation is not False:
        transformers.append(filters.CorrelationFilter(config.correlation))
    return transformers


def _build_value_transformers(kind: str, config: PreprocessingSettings) -> list[Transformer]:
    if config.transform in ("log", "clr"):
        has_fixed_total = config.normalize in ("tmm", "total")
        return [
            transforms.LogTransformer(config.transform, config.pseudocount, kind, has_fixed_total)
        ]
    if config.transform in ("arcsine", "m_value"):
        return [transforms.ProportionTransformer(config.transform)]
    if config.transform == "rank":
        return [transforms.RankTransformer()]
    return []
