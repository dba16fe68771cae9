"""A study under construction: its types, its simulated cohorts and the registry of options."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

SINGLE_ASSAY = "omics"
GRADES = ["low", "mid", "high"]
SITES = ["north", "south", "west"]


class Random:
    """A random stream whose values are plain Python objects, which YAML can represent."""

    def __init__(self, seed, name):
        self.numpy = np.random.default_rng([seed, zlib.crc32(name.encode())])

    def flip(self, probability=0.5):
        return bool(self.numpy.random() < probability)

    def choose(self, *values):
        return values[self.numpy.integers(len(values))]

    def sample(self, values, count):
        values = list(values)
        return [values[index] for index in self.numpy.permutation(len(values))[:count]]

    def choose_keys(self, choices, probability):
        """Return each key of `choices` with `probability`, mapped to one of its values."""
        return {
            key: self.choose(*values) for key, values in choices.items() if self.flip(probability)
        }


@dataclass
class Assay:
    """How one assay is simulated, in every cohort."""

    kind: str
    features: list[str]
    baseline: np.ndarray
    is_proportion: bool = False
    keys: dict = field(default_factory=dict)
    """The study-file keys of the assay, which further cohorts inherit."""


@dataclass
class Table:
    """One assay of one cohort, and the layout of its file."""

    values: pd.DataFrame
    suffix: str = ".tsv"
    keys: dict = field(default_factory=dict)


@dataclass
class Cohort:
    """`role` is `training` (under `data`), `further` (under `cohorts`) or `new` (to predict)."""

    name: str
    role: str
    sheet: pd.DataFrame
    tables: dict[str, Table]
    keys: dict = field(default_factory=dict)

    @property
    def sheet_file(self):
        return f"{self.name}-samples{'.xlsx' if 'worksheet' in self.keys else '.tsv'}"

    def get_table_file(self, assay_name):
        return f"{self.name}-{assay_name}{self.tables[assay_name].suffix}"


@dataclass
class Draw:
    """A study under construction."""

    seed: int
    task: str = ""
    labels: list[str] = field(default_factory=list)
    """The outcome's values in the sheets; empty for a regression."""
    effect: float = 0.0
    assays: dict[str, Assay] = field(default_factory=dict)
    cohorts: list[Cohort] = field(default_factory=list)
    keys: dict = field(default_factory=dict)
    """The study file, without the sections that describe `cohorts`."""
    side_files: dict[str, pd.DataFrame] = field(default_factory=dict)
    """By file name: folds, taxonomies, annotations and mappings."""
    options: list[str] = field(default_factory=list)
    """The names of the options that were drawn."""

    @property
    def classes(self):
        if self.task in ("regression", "survival"):
            return []
        return list(self.keys["outcome"].get("classes", self.labels))

    @property
    def split(self):
        return self.keys.setdefault("split", {})

    @property
    def training_sheet(self):
        return pd.concat(cohort.sheet for cohort in self.get_cohorts("training"))

    def get_cohorts(self, *roles):
        return [cohort for cohort in self.cohorts if cohort.role in roles]

    def get_assays(self, *kinds):
        return {name: assay for name, assay in self.assays.items() if assay.kind in kinds}

    def get_tables(self, *roles):
        return [table for cohort in self.get_cohorts(*roles) for table in cohort.tables.values()]

    def get_method_keys(self, assay_name, section):
        """Return the mutable `preprocess` or `filters` section that applies to one assay."""
        parent = self.keys if len(self.assays) == 1 else self.assays[assay_name].keys
        return parent.setdefault(section, {})


# Simulation


def simulate_cohort(draw, random, name, role, sample_count, shift=0.0):
    """Return a tidy cohort. `shift` is the standard deviation of its per-feature offsets."""
    rng = random.numpy
    ids = pd.Index([f"{name}{index:03}" for index in range(sample_count)], name="sample")
    position = rng.permutation(sample_count)
    if draw.task in ("regression", "survival"):
        signal = rng.normal(size=sample_count)
    else:
        codes = position % len(draw.labels)
        signal = (codes - codes.mean()) / (codes.std() or 1)
    sheet = pd.DataFrame(index=ids)
    if draw.task == "regression":
        sheet["y"] = np.round(50 + 10 * signal + rng.normal(0, 3, sample_count), 2)
    elif draw.task == "survival":
        times, limits = rng.exponential(20 * np.exp(-signal)), rng.exponential(80, sample_count)
        sheet["y"] = np.where(times <= limits, *draw.labels)
        sheet["months"] = np.round(np.minimum(times, limits) + 0.5, 1)
    else:
        sheet["y"] = np.array(draw.labels)[codes]
    sheet["site"] = np.array(SITES)[position * len(SITES) // sample_count]
    sheet["run"] = rng.choice(["r1", "r2"], sample_count)
    sheet["age"] = np.round(55 + 3 * signal + rng.normal(0, 9, sample_count))
    sheet["sex"] = rng.choice(["F", "M"], sample_count)
    sheet["smoking"] = rng.choice(["never", "former", "current"], sample_count)
    tables = {
        assay_name: Table(simulate_values(assay, rng, draw.effect * signal, shift).set_axis(ids))
        for assay_name, assay in draw.assays.items()
    }
    return Cohort(name, role, sheet.astype(object), tables)


def simulate_values(assay, rng, signal, shift):
    """Return samples by features. The first four features carry `signal`."""
    shape = len(signal), len(assay.features)
    latent = rng.normal(size=shape) + rng.normal(0, shift, shape[1])
    latent[:, :4] += signal[:, None] * [1, -1, 0.7, -0.5]
    amounts = np.exp(0.5 * latent + assay.baseline + rng.normal(0, 0.2, (shape[0], 1)))
    if assay.kind == "continuous":
        values = 1 / (1 + np.exp(-latent)) if assay.is_proportion else latent + assay.baseline
    elif assay.kind == "intensity":
        values = np.where(amounts < 30, 0, 100 * amounts)
    else:
        values = rng.poisson(amounts).astype(float)
    if assay.kind == "abundance":
        values[:, 4:] *= rng.random((shape[0], shape[1] - 4)) > 0.3
    return pd.DataFrame(np.round(values, 4), columns=assay.features)


def append_samples(draw, random, cohort, prefix, sample_count, **columns):
    """Add `sample_count` simulated rows to `cohort`, with constant sheet `columns`."""
    extra = simulate_cohort(draw, random, cohort.name + prefix, cohort.role, sample_count)
    cohort.sheet = pd.concat([cohort.sheet, extra.sheet.assign(**columns)])
    for name, table in cohort.tables.items():
        table.values = pd.concat([table.values, extra.tables[name].values[table.values.columns]])
    return extra.sheet.index


OPTIONS: list[tuple[Callable, float, Callable]] = []


def register_option(probability=1.0, condition=lambda draw: True):
    """Register `function(draw, random)`, to apply with `probability` where `condition` holds."""

    def register(function):
        OPTIONS.append((function, probability, condition))
        return function

    return register


def has_classes(draw):
    return bool(draw.classes)


def has_several_assays(draw):
    return len(draw.assays) > 1


def has_further_cohort(draw):
    return bool(draw.get_cohorts("further"))


def is_pooled(draw):
    return len(draw.get_cohorts("training")) > 1
