"""The identity of a model, and its conversion to and from the name used in files."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

from foldwise.config.names import (
    COVARIATES,
    OMICS,
    format_ablation_name,
    format_covariate_name,
    format_signature_name,
    join_name,
)
from foldwise.config.settings import FitSettings


@dataclass(frozen=True)
class ModelId:
    """The parts of a model's name, such as `gut/transform=clr/lasso`.

    A part that does not apply is empty. Models and result tables are keyed by `name`.
    """

    assay: str = OMICS
    """The named assay that the model is restricted to; otherwise `omics`."""
    alternative: str = ""
    """The preprocessing alternative, such as `rank=genus,transform=clr`."""
    learner: str = ""
    """A key of `models` in the study file, or `covariates` for the covariates' ridge model."""
    coding: str = ""
    """The outcome's coding, if the learner is fitted to several."""
    signature_size: int | None = None
    omitted_assay: str = ""
    """The assay that a leave-one-assay-out ensemble lacks."""
    builtin: str = ""
    """`ensemble`, `linear`, `combined`, `baseline` or `adapted`."""
    has_covariates: bool = False
    """Whether `linear` or a signature is stacked with the covariates, as in `panel5+covariates`."""

    @property
    def name(self) -> str:
        if self.has_covariates:
            return format_covariate_name(replace(self, has_covariates=False).name)
        if self.builtin:
            return self.builtin
        if self.omitted_assay:
            return format_ablation_name(self.omitted_assay)
        if self.signature_size:
            return format_signature_name(self.signature_size)
        assay = "" if self.assay == OMICS else self.assay
        return join_name(assay, self.alternative, self.learner, self.coding)

    @property
    def is_signature(self) -> bool:
        return self.signature_size is not None

    @property
    def is_component(self) -> bool:
        """Whether it is an alternative, a learner within a named assay, or an ablation."""
        is_within_assay = self.assay != OMICS and bool(self.learner)
        return bool(self.alternative or self.omitted_assay) or is_within_assay

    @classmethod
    def from_name(cls, name: str, settings: FitSettings, assays: Collection[str]) -> Self:
        """Return the identity of model `name` in the study with `settings` and `assays`.

        The name alone is ambiguous: `panel3` is a signature only if `settings.panel` contains 3,
        and `a/b` is either an assay and a learner, or a learner and a coding.
        """
        omics_name = name.removesuffix(format_covariate_name(""))
        if omics_name != name:
            return replace(cls.from_name(omics_name, settings, assays), has_covariates=True)
        for size in settings.panel:
            if name == format_signature_name(size):
                return cls(signature_size=size)
        named_assays = [assay for assay in assays if assay != OMICS]
        for assay in named_assays:
            if name == format_ablation_name(assay):
                return cls(omitted_assay=assay)

        parts = name.split("/")
        assay = parts.pop(0) if parts[0] in named_assays else OMICS
        alternative = parts.pop(0) if parts and "=" in parts[0] else ""
        if not parts:
            return cls(assay, alternative)
        if parts[0] in settings.models or parts[0] == COVARIATES:
            return cls(assay, alternative, learner=parts[0], coding=join_name(*parts[1:]))
        return cls(builtin=name)


def get_parent_model(name: str) -> str:
    """Return the assay's model that `name`, such as `gut/lasso`, is part of; otherwise `name`.

    `name` must be one of `Model.names`. Those have no coding, so the study is not needed.
    """
    return name.partition("/")[0]
