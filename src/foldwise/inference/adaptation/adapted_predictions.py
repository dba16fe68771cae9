"""Which models an adaptation changes, and their predictions under their adapted names."""

from collections.abc import Sequence

from foldwise.config.adapted_names import build_adapted_names
from foldwise.inference.adaptation.adapt import adapt_without_labels, can_adapt
from foldwise.inference.adaptation.site import Site
from foldwise.inference.model import Model
from foldwise.inference.postprocessing import Predictions
from foldwise.inference.prediction import predict_aligned


def list_adaptable_models(model: Model, site: Site) -> list[str]:
    """Return the models that read a table that `site` can adapt; none unless the primary does."""
    if not can_adapt(model, site):
        return []
    adaptable_tables = set(site.adaptable_tables)
    return [
        name
        for name in build_adapted_names(model.names)
        if not adaptable_tables.isdisjoint(model.get_omics_schema_names(name))
    ]


def rename_as_adapted(predictions: Predictions, models: Sequence[str]) -> Predictions:
    """Return `predictions` under their adapted names. `models` is the study's `Model.names`."""
    adapted_names = build_adapted_names(models)
    renamed = Predictions({}, {}, {}, {}, assay_outliers=predictions.assay_outliers)
    for name in predictions.scores:
        renamed |= predictions.select_model(name, adapted_names[name])
    return renamed


def predict_held_out_site(model: Model, site: Site) -> tuple[Predictions, float] | None:
    """Return every model's predictions after adaptation to `site`, and the site's shift.

    Return None if `site` is too small to adapt to.
    """
    names = list_adaptable_models(model, site)
    if not names:
        return None
    adapted = adapt_without_labels(model, site)
    assert adapted.adaptation
    predictions = predict_aligned(adapted, site.impute_samples(adapted), names)
    return rename_as_adapted(predictions, model.names), adapted.adaptation.shift
