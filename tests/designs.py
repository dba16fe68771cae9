"""Simulated studies whose samples come from subjects or batches, and their ingest findings."""

import string

import numpy as np
import pandas as pd
from studies import StudyDirectory

from foldwise.config.load import load_study
from foldwise.core.messages import UserError
from foldwise.data.ingest.build_samples import build_samples
from foldwise.io.join.dataset import read_dataset

KINDS = ("continuous", "counts", "abundance", "intensity")


def simulate_clusters(
    rng, level, y, variance_fraction, p=200, kind="continuous", affected=1.0, factors=0
):
    """Return a table and a sheet with no signal, whose samples are clustered by `level`.

    The levels explain `variance_fraction` of the variance of a fraction `affected` of the features.
    `factors` latent variables correlate the features. The sheet has the columns `y` and `level`;
    the sample ids are random.
    """
    n = len(level)
    variance_fractions = np.where(np.arange(p) < affected * p, variance_fraction, 0)
    x = np.sqrt(variance_fractions) * rng.normal(size=(level.max() + 1, p))[level]
    x += np.sqrt(1 - variance_fractions) * rng.normal(size=(n, p))
    x += 0.5 * rng.normal(size=(n, factors)) @ rng.normal(size=(factors, p))
    ids = pd.Index([f"s{number:05}" for number in rng.permutation(n)], name="sample")
    table = pd.DataFrame(
        _convert_to_kind(rng, x, kind), ids, [f"g{j:04}" for j in rng.permutation(p)]
    )
    return table, pd.DataFrame({"y": y, "level": [f"k{number}" for number in level]}, ids)


def _convert_to_kind(rng, x, kind):
    n, p = x.shape
    depth = rng.normal(0, 0.4, (n, 1))
    if kind == "counts":
        return rng.poisson(np.exp(0.7 * x + rng.normal(3, 1.5, p) + depth))
    if kind == "abundance":
        return rng.poisson(np.exp(1.5 * x + rng.normal(0, 2, p) + depth))
    if kind == "intensity":
        logged = 0.5 * x + rng.normal(10, 1.5, p) + depth
        return np.where(logged < 8, np.nan, np.exp(logged)).round(1)
    return x.round(4)


def simulate_subjects(rng, count, samples_per_subject, variance_fraction, numeric=False, **options):
    """Return `count` subjects with one outcome each. `samples_per_subject` is a size or a list."""
    level = np.repeat(np.arange(count), samples_per_subject)
    outcomes = rng.normal(50, 10, count) if numeric else np.resize(["case", "control"], count)
    return simulate_clusters(rng, level, outcomes[level], variance_fraction, **options)


def simulate_batches(rng, count, n, variance_fraction, imbalance=0.0, effect=0.0, **options):
    """Return independent samples in `count` batches, with case fractions of 0.5 ± `imbalance`."""
    level = rng.permutation(n) % count
    is_case = rng.random(n) < 0.5 + imbalance * np.linspace(-1, 1, count)[level]
    table, sheet = simulate_clusters(
        rng, level, np.where(is_case, "case", "control"), variance_fraction, **options
    )
    table = table.astype(float)
    table.loc[is_case, table.columns[:10]] += (effect * table.iloc[:, :10].std()).round()
    return table, sheet


def simulate_cell_lines(rng, count, well_count=9, variance_fraction=0.6, noise=0.1, **options):
    """Return `count` units in `well_count` replicates, with a numeric outcome plus `noise`."""
    level = np.repeat(np.arange(count), well_count)
    unit_outcomes = rng.permutation(count) + rng.uniform(1, 1.5, count)
    y = unit_outcomes[level] + rng.normal(0, noise, len(level))
    return simulate_clusters(rng, level, y, variance_fraction, **options)


def simulate_sets(rng, count, set_outcomes, variance_fraction=0.4, **options):
    """Return independent samples in `count` sets, such as TMT plexes, each with `set_outcomes`."""
    level = np.repeat(np.arange(count), len(set_outcomes))
    return simulate_clusters(rng, level, np.tile(set_outcomes, count), variance_fraction, **options)


def simulate_time_course(rng, hours, labels, replicate_count=5):
    """Return independent samples at each of `hours`; each feature has one transient peak."""
    level = np.repeat(np.arange(len(hours)), replicate_count)
    table, sheet = simulate_clusters(rng, level, np.array(hours, float)[level], 0)
    table += 3 * np.exp(-((level[:, None] - rng.uniform(0, len(hours) - 1, table.shape[1])) ** 2))
    return table, sheet.assign(level=np.array(labels)[level])


def simulate_dominated_communities(rng, n=300, p=60):
    """Return counts of independent samples, most of which consist of one of four taxa."""
    abundance = rng.lognormal(0, 1.5, (n, p)) * (rng.random((n, p)) < 0.7)
    abundance[np.arange(n), rng.integers(4, size=n)] += rng.lognormal(9, 3, n)
    return rng.multinomial(2000, abundance / abundance.sum(axis=1, keepdims=True))


def _draw_log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _draw_table_options(rng, kind):
    p = round(_draw_log_uniform(rng, 30, 1000))
    return {
        "kind": kind,
        "p": p,
        "affected": rng.choice([1, 1, 0.1]),
        "factors": rng.choice([0, 3]),
    }


def draw_subject_study(rng, kind):
    """Return a table and a sheet of 10 to 40 subjects, and the between-subject variance ratio."""
    count, samples_per_subject = rng.integers(10, 41), round(_draw_log_uniform(rng, 2, 100))
    if rng.random() < 0.5:
        samples_per_subject = rng.integers(2, samples_per_subject + 1, count)
    variance_fraction = _draw_log_uniform(rng, 0.02, 0.95)
    options = _draw_table_options(rng, kind)
    table, sheet = simulate_subjects(rng, count, samples_per_subject, variance_fraction, **options)
    return table, sheet, variance_fraction


def draw_batch_study(rng, kind, imbalance):
    """Return 30 to 300 independent samples in 2 to 10 batches, with or without a signal."""
    count, n = rng.integers(2, 11), round(_draw_log_uniform(rng, 30, 300))
    variance_fraction, effect = rng.uniform(0.05, 0.9), rng.choice([0, 1])
    return simulate_batches(
        rng, count, n, variance_fraction, imbalance, effect, **_draw_table_options(rng, kind)
    )


def draw_name(rng):
    return "".join(rng.choice(list(string.ascii_lowercase), 7))


def collect_ingest_findings(study):
    """Return the findings of ingesting `study`, or raise the UserError that would stop a run."""
    config = load_study(study.file)
    return build_samples(read_dataset(config), config).findings


def collect_findings(directory, table, sheet, kind="continuous", **keys):
    return collect_ingest_findings(StudyDirectory.write(directory, table, sheet, kind, **keys))


def classify_ingest_result(study):
    """Return `stopped` (`split.group` is required), `warned` (subjects or clusters) or `passed`."""
    try:
        codes = {finding.code for finding in collect_ingest_findings(study)}
    except UserError as error:
        if not str(error).startswith("split.group"):
            raise
        return "stopped"
    return "warned" if codes & {"subjects-divided", "tight-clusters"} else "passed"
