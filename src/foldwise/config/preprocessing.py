"""The `preprocess` and `filters` sections, of the study and of each assay."""

from typing import Annotated, Literal

from pydantic import Field

from foldwise.config.fields import Alternatives, Count, FalseOr, Fraction, ScalarOrList, Section
from foldwise.config.settings import Options

PositiveFloat = Annotated[float, Field(gt=0)]
CountList = Annotated[ScalarOrList[Count], Field(min_length=1)]


class PreprocessSection(Section):
    normalize: Alternatives[FalseOr[Literal["tmm", "total", "pqn"]]] | None = None
    """How each sample's depth or dilution is removed, or `false`."""
    transform: Alternatives[Literal["none", "log", "clr", "rank", "arcsine", "m_value"]] | None = (
        None
    )
    """The transform of the normalised values."""
    pseudocount: Alternatives[Annotated[float, Field(ge=0)]] | None = None
    """Added before a logarithm, on the normalised scale."""
    impute: Alternatives[Literal["median", "mean", "low", "zero"]] | None = None
    """How missing values are imputed."""
    scale: Alternatives[bool] | None = None
    """Divide each feature by its standard deviation. Features are centred either way."""
    pca: CountList | None = None
    """Replace the features by principal components; the number is tuned over this list."""
    polynomial: Alternatives[Annotated[int, Field(ge=2, le=5)]] | None = None
    """Add all products of features up to this degree; 2 is the quadratic expansion."""


class FiltersSection(Section):
    missingness: Alternatives[FalseOr[Fraction]] | None = None
    """Drop a feature that is missing in more than this fraction of samples."""
    near_zero_variance: Alternatives[bool] | None = None
    """Drop nearly constant features by caret's rule. Constant features are always dropped."""
    low_expression: Alternatives[FalseOr[PositiveFloat]] | None = None
    """Keep genes that reach this count, at the median depth, in a few samples."""
    abundance: Alternatives[FalseOr[Fraction]] | None = None
    """Keep features that reach this relative abundance in some sample."""
    prevalence: Alternatives[FalseOr[Fraction]] | None = None
    """Keep features that are detected in at least this fraction of samples."""
    top_variance: Alternatives[FalseOr[Count]] | None = None
    """Keep this many features, those of greatest variance."""
    correlation: Alternatives[FalseOr[Annotated[float, Field(gt=0, le=1)]]] | None = None
    """No two kept features correlate more strongly than this."""


def collect_explicit_keys(preprocess: PreprocessSection, filters: FiltersSection) -> Options:
    """Return the keys that are set in `preprocess` and `filters`."""
    return preprocess.model_dump(exclude_none=True) | filters.model_dump(exclude_none=True)
