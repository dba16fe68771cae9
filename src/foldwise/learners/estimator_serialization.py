"""Serialization of third-party estimators with skops, which is an optional dependency."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from foldwise.core.messages import UserError, format_examples
from foldwise.learners.predictors import ExternalPredictor


def get_library_version(library: str) -> str:
    return str(getattr(import_module(library), "__version__", ""))


def import_skops() -> Any:
    try:
        return import_module("skops.io")
    except ImportError:
        raise UserError(
            "models: an `estimator` is saved with skops, which is not installed. Install it: "
            "pip install skops"
        ) from None


def serialize_estimators(predictors: dict[str, ExternalPredictor]) -> bytes:
    dumps = import_skops().dumps
    with _explain_skops_errors(predictors, "saved"):
        return bytes(dumps({name: predictor.estimator for name, predictor in predictors.items()}))


def deserialize_estimators(predictors: dict[str, ExternalPredictor], data: bytes) -> None:
    """Set the `estimator` of each of `predictors` from the skops bytes in `data`."""
    library = import_skops()
    with _explain_skops_errors(predictors, "loaded after saving"):
        estimators = library.loads(data, trusted=library.get_untrusted_types(data=data))
        for name, predictor in predictors.items():
            predictor.estimator = estimators[name]


@contextmanager
def _explain_skops_errors(predictors: dict[str, ExternalPredictor], action: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # an estimator's attributes can make skops raise anything
        raise UserError(
            f"models: the estimator of {format_examples(predictors)} cannot be {action} by skops: "
            f"{type(error).__name__}: {error}"
        ) from error
