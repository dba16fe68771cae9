"""The dimensions of a study, which determine its jobs and their resources.

A repeat is one partition of the samples into folds, named `repeat1`, `repeat2`, ... or `extra` for
the additional stratified folds. The Snakefile imports this module, so it has no heavy imports.
"""

from dataclasses import dataclass, field

from foldwise.config.settings import DEFAULT_INNER_FOLD_COUNT

EXTRA_REPEAT = "extra"


def format_repeat_name(repeat: int) -> str:
    return f"repeat{repeat}"


def parse_repeat_name(repeat_name: str) -> int:
    """Return the number in `repeat_name`, or 0 for the extra repeat."""
    return 0 if repeat_name == EXTRA_REPEAT else int(repeat_name.removeprefix("repeat"))


@dataclass(frozen=True)
class StudyDimensions:
    samples: int
    widths: dict[str, int]
    """The feature count, by table name."""
    kinds: dict[str, str]
    """By table name."""
    classes: int
    """Zero for an outcome without classes."""
    blocks: dict[str, list[int]]
    """The first and last block number, by repeat name. Block 0 is never a test set."""
    scored: list[str]
    """The repeats whose folds are fitted and scored."""
    refitted: dict[str, str]
    """The repeat that each enabled rule of `permute`, `curve` and `transfer` uses."""
    horizons: list[float] = field(default_factory=list)
    """Survival horizons. Defaults depend on all samples, so fit jobs do not receive them."""
    inner_folds: int = DEFAULT_INNER_FOLD_COUNT
    """The approximate number of inner folds fitted per training set."""
    stratifies_blocks: bool = False
    """Whether the permutation test tunes on strata of the blocks, as it cannot on whole blocks."""
    has_biomarkers: bool = False
    """Whether the study has a `biomarkers` job."""

    @property
    def feature_count(self) -> int:
        return sum(self.widths.values())

    def list_blocks(self, repeat_name: str) -> list[int]:
        first, last = self.blocks[repeat_name]
        return list(range(first, last + 1))

    def list_folds(self, repeat_name: str) -> list[int]:
        return list(range(1, self.blocks[repeat_name][1] + 1))
