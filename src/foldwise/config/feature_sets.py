"""The `feature_sets` key of the study file."""

from typing import Annotated

from pydantic import Field

from foldwise.config.fields import InputPath

FeatureSetSource = Annotated[
    Annotated[str, Field(pattern=r"^[A-Za-z]+$")] | InputPath, Field(union_mode="left_to_right")
]
"""A single word is a taxonomic rank, and anything else the path of a GMT file."""
