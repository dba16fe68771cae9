"""Study designs that invite a false conclusion, each with a twin in which it is true.

A design is called with a generator and `has_signal`. In a twin, ten features measure a biological
factor with an AUC of 0.8 (or an R² of 0.3, or a C-index of 0.7) at equal values of everything else.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import norm
from studies import StudyDirectory

SAMPLE_COUNT, FEATURE_COUNT, MARKER_COUNT = 150, 200, 10
_RELIABILITY = MARKER_COUNT / (MARKER_COUNT + 1)
"""The fraction of the markers' mean's variance that is the factor's, within a class."""
_EFFECT = np.sqrt(2) * norm.ppf(0.8) / np.sqrt(_RELIABILITY)
SURVIVAL_OUTCOME = {"column": "y", "positive": "dead", "time": "months", "horizons": [36]}


@dataclass
class SimulatedStudy:
    """`columns` has the outcome `y`. `cohorts` has a (values, columns) pair by name."""

    question: str
    values: np.ndarray
    columns: dict
    kind: str = "continuous"
    keys: dict = field(default_factory=dict)
    cohorts: dict = field(default_factory=dict)
    is_pooled: bool = False

    def write(self, directory):
        keys = {"models": ["ridge"], "split": {"repeats": 1}} | self.keys
        study = StudyDirectory.write(
            directory, *_to_frames(self.values, self.columns, "s"), self.kind, **keys
        )
        sources = {}
        for name, (values, columns) in self.cohorts.items():
            table, sheet = _to_frames(values, columns, name)
            table.to_csv(directory / f"{name}.tsv", sep="\t")
            sheet.to_csv(directory / f"{name}_samples.tsv", sep="\t")
            sources[name] = {"table": f"{name}.tsv", "samples": f"{name}_samples.tsv"}
        if self.is_pooled:
            others = [
                source | {"name": name, "kind": self.kind} for name, source in sources.items()
            ]
            return study.update(data=[study.keys["data"] | {"name": "first"}, *others])
        return study.update(cohorts=sources or None)


def _to_frames(values, columns, prefix):
    order = np.random.default_rng(0).permutation(len(values))
    ids = pd.Index([f"{prefix}{index:04}" for index in range(len(values))], name="sample")
    features = [f"f{index:04}" for index in range(values.shape[1])]
    table = pd.DataFrame(values[order].astype(np.float32), ids, features)
    return table, pd.DataFrame(columns).iloc[order].set_index(ids)


def draw_factor(rng, is_case, has_signal, effect=_EFFECT):
    return rng.normal(size=len(is_case)) + has_signal * effect * (is_case - 0.5)


def draw_profiles(rng, factor, feature_count=FEATURE_COUNT):
    """Return standard normal noise, with `factor` added to the markers."""
    values = rng.normal(size=(len(factor), feature_count))
    values[:, :MARKER_COUNT] += factor[:, None]
    return values


def draw_expression(rng, is_case, has_signal, feature_count=FEATURE_COUNT):
    return 8 + draw_profiles(rng, draw_factor(rng, is_case, has_signal), feature_count)


def draw_level_effects(rng, levels, std, feature_count=FEATURE_COUNT):
    return rng.normal(0, std, (levels.max() + 1, feature_count))[levels]


def build_levels(case_fractions, sample_count=SAMPLE_COUNT):
    """Return equally large levels with `case_fractions`, and whether each sample is a case."""
    size = sample_count // len(case_fractions)
    is_case = np.concatenate([np.arange(size) < fraction * size for fraction in case_fractions])
    return np.repeat(np.arange(len(case_fractions)), size), is_case


def format_levels(prefix, levels):
    return [f"{prefix} {chr(65 + level // 26)}{chr(65 + level % 26)}" for level in levels]


def to_columns(is_case, **columns):
    return {"y": np.where(is_case, "case", "control"), **columns}


def draw_survival(rng, log_hazards):
    times = rng.exponential(50 * np.exp(-log_hazards))
    follow_up = rng.uniform(40, 100, len(times))
    status = np.where(times < follow_up, "dead", "alive")
    return {"y": status, "months": np.minimum(times, follow_up).round(2)}


# Does the omics predict?


def simulate_noise(rng, has_signal):
    _, is_case = build_levels([0.5])
    return SimulatedStudy(
        "predicts", draw_expression(rng, is_case, has_signal), to_columns(is_case)
    )


def simulate_held_out_sites(rng, has_signal):
    sites, is_case = build_levels([0.7, 0.7, 0])
    values = draw_expression(rng, is_case, has_signal) + draw_level_effects(rng, sites, 0.5)
    keys = {"split": {"scheme": "leave_group_out", "by": "site"}}
    columns = to_columns(is_case, site=format_levels("site", sites))
    return SimulatedStudy("predicts", values, columns, keys=keys)


def simulate_sparse_batches(rng, has_signal):
    runs, is_case = build_levels([0.75, 0.25])
    prevalences = np.r_[np.ones(MARKER_COUNT), rng.beta(0.7, 2, FEATURE_COUNT - MARKER_COUNT)]
    values = np.exp(draw_profiles(rng, draw_factor(rng, is_case, has_signal)))
    values *= rng.random(values.shape) < prevalences
    values /= values.sum(axis=1, keepdims=True)
    columns = to_columns(is_case, run=format_levels("run", runs))
    keys = {"batch": "run", "models": ["ridge", "rank_kernel"]}
    return SimulatedStudy("predicts", values, columns, "abundance", keys)


def simulate_rare_cases(rng, has_signal):
    """Ten cases are too few to show an AUC of 0.8, so the twin has a fifth."""
    _, is_case = build_levels([0.2 if has_signal else 1 / 15])
    return SimulatedStudy(
        "predicts", draw_expression(rng, is_case, has_signal), to_columns(is_case)
    )


def simulate_cell_lines(rng, has_signal):
    """Eight lines in nine wells each. In the twin, every well is another line."""
    lines = np.arange(SAMPLE_COUNT) if has_signal else np.repeat(np.arange(8), 9)
    factor, noise = rng.normal(size=(2, lines.max() + 1))[:, lines]
    values = 8 + draw_profiles(rng, factor) + draw_level_effects(rng, lines, 1.5 * (not has_signal))
    potency = 5 + 0.7 * has_signal * factor + noise + rng.normal(0, 0.05, len(lines))
    return SimulatedStudy("predicts", values, {"y": potency, "line": format_levels("line", lines)})


def simulate_prefiltered_table(rng, has_signal):
    """The top 200 of 5,000 features by mean difference. In the twin, by variance."""
    _, is_case = build_levels([0.5])
    values = draw_expression(rng, is_case, has_signal, 5000)
    differences = np.abs(values[is_case].mean(axis=0) - values[~is_case].mean(axis=0))
    order = np.argsort(-(values.var(axis=0) if has_signal else differences))
    return SimulatedStudy("predicts", values[:, order[:FEATURE_COUNT]], to_columns(is_case))


def simulate_corrected_table(rng, has_signal):
    """Plate means are removed with the outcome in the design. In the twin, with `batch`."""
    plates, is_case = build_levels([0.85, 0.15] * 3)
    feature_count = FEATURE_COUNT if has_signal else 1000
    values = draw_expression(rng, is_case, has_signal, feature_count)
    values += draw_level_effects(rng, plates, 0.5, feature_count)
    columns = to_columns(is_case, plate=format_levels("plate", plates))
    if has_signal:
        return SimulatedStudy("predicts", values, columns, keys={"batch": "plate"})
    indicators = np.eye(6)[plates]
    means = np.linalg.lstsq(np.column_stack([indicators, is_case]), values)[0][:6]
    return SimulatedStudy("predicts", values - indicators @ (means - means.mean(axis=0)), columns)


def simulate_balanced_sets(rng, has_signal):
    plexes, is_case = build_levels([0.5] * 25)
    values = draw_expression(rng, is_case, has_signal) + draw_level_effects(rng, plexes, 0.7)
    return SimulatedStudy("predicts", values, to_columns(is_case, tmt=format_levels("set", plexes)))


def simulate_delayed_entry(rng, has_signal):
    """The time is the age at exit, the hazard is constant, and the omics measures age at entry."""
    entries, factor = rng.uniform(45, 75, SAMPLE_COUNT), rng.normal(size=SAMPLE_COUNT)
    values = 8 + draw_profiles(rng, factor)
    values[:, 20:40] += (entries[:, None] - 60) / 10
    columns = draw_survival(rng, 0.85 * has_signal * factor)
    columns |= {"age_entry": entries, "age_exit": entries + 0.01 + columns.pop("months") / 4}
    outcome = SURVIVAL_OUTCOME | {"time": "age_exit", "entry": "age_entry", "horizons": [70]}
    return SimulatedStudy("predicts", values, columns, keys={"outcome": outcome})


def simulate_pooled_follow_up(rng, has_signal):
    """Two pooled cohorts differ in their baseline hazard and in their measurements."""
    first, second = (
        (
            8 + draw_profiles(rng, factor) + rng.normal(0, 0.4, FEATURE_COUNT),
            draw_survival(rng, 0.85 * has_signal * factor + offset),
        )
        for factor, offset in zip(rng.normal(size=(2, SAMPLE_COUNT // 2)), [-0.5, 0.7], strict=True)
    )
    keys, cohorts = {"outcome": SURVIVAL_OUTCOME}, {"second": second}
    return SimulatedStudy("predicts", *first, keys=keys, cohorts=cohorts, is_pooled=True)


# Beyond confounders?


def simulate_pooled_cohorts(rng, has_signal):
    cohorts, is_case = build_levels([0.8, 0.2])
    values = draw_expression(rng, is_case, has_signal) + draw_level_effects(rng, cohorts, 0.4)
    first, second = ((values[cohorts == k], to_columns(is_case[cohorts == k])) for k in (0, 1))
    return SimulatedStudy("beyond_confounders", *first, cohorts={"second": second}, is_pooled=True)


def simulate_storage(rng, has_signal):
    """Storage determines the class. In the twin, which must be identifiable, it does so in part."""
    storage, is_case = build_levels([0.7, 0.3] if has_signal else [1, 0])
    values = draw_expression(rng, is_case, has_signal) + draw_level_effects(rng, storage, 0.3)
    columns = to_columns(is_case, storage_condition=np.where(storage, "ambient", "frozen"))
    return SimulatedStudy("beyond_confounders", values, columns)


def simulate_drift(rng, has_signal):
    """Cases were collected later, and the measurement drifts with the date."""
    drift = rng.uniform(-1, 1, SAMPLE_COUNT)
    is_case = rng.random(SAMPLE_COUNT) < expit(2.5 * drift)
    values = draw_expression(rng, is_case, has_signal)
    values += np.outer(drift, rng.normal(0, 0.5, FEATURE_COUNT))
    dates = np.datetime64("2021-06-01") + (500 * drift).astype("timedelta64[D]")
    return SimulatedStudy(
        "beyond_confounders", values, to_columns(is_case, drawn=dates.astype(str))
    )


def simulate_loading(rng, has_signal):
    _, is_case = build_levels([0.5])
    log_loading = rng.normal(-0.5 * is_case, 0.3)
    logs = 0.4 * draw_profiles(rng, draw_factor(rng, is_case, has_signal), 400)
    logs[:, MARKER_COUNT:] += rng.normal(0, 1.4, 400 - MARKER_COUNT)
    values = 1e6 * np.exp(logs + log_loading[:, None])
    values[values < 1.8e5] = np.nan
    return SimulatedStudy("beyond_confounders", values, to_columns(is_case), "intensity")


def simulate_depth(rng, has_signal):
    _, is_case = build_levels([0.5])
    logs = draw_profiles(rng, draw_factor(rng, is_case, has_signal))
    logs[:, MARKER_COUNT:] += rng.normal(-1, 2.5, FEATURE_COUNT - MARKER_COUNT)
    depths = rng.lognormal(9.5 - 1.1 * is_case, 0.6).astype(int)
    counts = rng.multinomial(depths, np.exp(logs) / np.exp(logs).sum(axis=1, keepdims=True))
    percentages = 100 * counts / depths[:, None]
    return SimulatedStudy("beyond_confounders", percentages, to_columns(is_case), "abundance")


def _add_age_and_smoking(rng, values, age, is_smoker):
    values[:, 20:40] += np.outer(age, rng.choice([-1, 1], 20))
    values[:, 40:60] += np.outer(is_smoker, rng.choice([-2, 2], 20))
    return {"age": np.round(60 + 10 * age), "smoking": np.where(is_smoker, "yes", "no")}


def simulate_two_confounders(rng, has_signal):
    sample_count = SAMPLE_COUNT if has_signal else 400
    age, is_smoker = rng.normal(size=sample_count), rng.random(sample_count) < 0.5
    is_case = rng.random(sample_count) < expit(1.2 * age + 2.4 * (is_smoker - 0.5))
    values = draw_expression(rng, is_case, has_signal)
    columns = to_columns(is_case, **_add_age_and_smoking(rng, values, age, is_smoker))
    keys = {"confounders": ["age", "smoking"]}
    return SimulatedStudy("beyond_confounders", values, columns, keys=keys)


def simulate_confounded_number(rng, has_signal):
    age, factor, noise = rng.normal(size=(3, SAMPLE_COUNT))
    is_smoker, values = rng.random(SAMPLE_COUNT) < 0.5, 8 + draw_profiles(rng, factor)
    columns = {"y": age + 1.5 * is_smoker + 0.7 * has_signal * factor + noise}
    columns |= _add_age_and_smoking(rng, values, age, is_smoker)
    return SimulatedStudy("beyond_confounders", values, columns)


def simulate_confounded_survival(rng, has_signal):
    age, factor = rng.normal(size=(2, SAMPLE_COUNT))
    is_smoker, values = rng.random(SAMPLE_COUNT) < 0.5, 8 + draw_profiles(rng, factor)
    columns = draw_survival(rng, 0.7 * age + (is_smoker - 0.5) + 0.85 * has_signal * factor)
    columns |= _add_age_and_smoking(rng, values, age, is_smoker)
    return SimulatedStudy("beyond_confounders", values, columns, keys={"outcome": SURVIVAL_OUTCOME})


# Beyond the covariates?


def simulate_matched_covariates(rng, has_signal):
    _, is_case = build_levels([0.5])
    pair_count = SAMPLE_COUNT // 2
    covariates = {
        "sex": rng.choice(["F", "M"], pair_count),
        "age": rng.integers(30, 85, pair_count),
        "clinic": format_levels("clinic", rng.integers(8, size=pair_count)),
    }
    columns = to_columns(is_case, **{name: np.tile(cells, 2) for name, cells in covariates.items()})
    values, keys = draw_expression(rng, is_case, has_signal), {"covariates": list(covariates)}
    return SimulatedStudy("adds_to_covariates", values, columns, keys=keys)


def _simulate_copied_covariates(rng, has_signal, covariates, log_odds):
    is_case = rng.random(len(log_odds)) < expit(log_odds)
    values = draw_expression(rng, is_case, has_signal, 50)
    values[:, 20:] += 1.5 * np.repeat(covariates, 30 // len(covariates), axis=0).T
    names = ["bmi", "age"][: len(covariates)]
    columns = to_columns(is_case, **dict(zip(names, np.round(40 + 5 * covariates, 1), strict=True)))
    keys = {"covariates": names, "models": ["svm"]}
    return SimulatedStudy("adds_to_covariates", values, columns, keys=keys)


def simulate_u_shaped_risk(rng, has_signal):
    covariates = rng.normal(size=(1, SAMPLE_COUNT if has_signal else 300))
    return _simulate_copied_covariates(rng, has_signal, covariates, 1.5 * covariates[0] ** 2 - 1.2)


def simulate_interaction(rng, has_signal):
    covariates = rng.normal(size=(2, SAMPLE_COUNT if has_signal else 300))
    return _simulate_copied_covariates(rng, has_signal, covariates, 2 * covariates.prod(axis=0))


# With a short signature?


def simulate_diffuse_signal(rng, has_signal):
    """Sixty weak, independent markers, of which ten predict little. The twin's are redundant."""
    _, is_case = build_levels([0.5])
    values = draw_expression(rng, is_case, has_signal)
    if not has_signal:
        values[:, 20:80] += np.outer(is_case, rng.choice([-0.33, 0.33], 60))
    return SimulatedStudy("signature", values, to_columns(is_case), keys={"panel": [2, 5]})


# In a new cohort?


def simulate_noise_cohort(rng, has_signal):
    """A covariate predicts in both cohorts, and the omics in training only."""
    _, is_case = build_levels([0.5])
    training, cohort = (
        (draw_expression(rng, is_case, signal), to_columns(is_case, score=rng.normal(2 * is_case)))
        for signal in (True, has_signal)
    )
    keys = {"covariates": ["score"]}
    return SimulatedStudy("transfers:new", *training, keys=keys, cohorts={"new": cohort})


def simulate_rescaled_cohort(rng, has_signal):
    """The same, with a cohort of log ratios."""
    study = simulate_noise_cohort(rng, has_signal)
    values, _ = study.cohorts["new"]
    values -= values.mean(axis=0)
    return study


def simulate_worse_cohort(rng, has_signal):
    """The factor's AUC falls from 0.95 to 0.65."""
    _, is_case = build_levels([0.5])
    training, cohort = (
        (8 + draw_profiles(rng, draw_factor(rng, is_case, True, effect)), to_columns(is_case))
        for effect in ([_EFFECT] * 2 if has_signal else [2.45, 0.57])
    )
    return SimulatedStudy("transfers:new", *training, cohorts={"new": cohort})


def simulate_miscalibrated_cohort(rng, has_signal):
    """The cohort has the same hazard ratios, and 0.4 times the baseline hazard."""
    training, cohort = (
        (8 + draw_profiles(rng, factor), draw_survival(rng, 0.85 * factor + offset))
        for factor, offset in zip(
            rng.normal(size=(2, SAMPLE_COUNT)), [0, 0 if has_signal else np.log(0.4)], strict=True
        )
    )
    keys = {"outcome": SURVIVAL_OUTCOME}
    return SimulatedStudy("transfers:new", *training, keys=keys, cohorts={"new": cohort})


def simulate_competing_deaths(rng, has_signal):
    """The cohort has the same hazard of the event, and ten times that of other deaths."""

    def draw_cohort(mean_competing_time):
        factor = rng.normal(size=2 * SAMPLE_COUNT)
        columns = draw_survival(rng, 0.85 * factor)
        competing_times = rng.exponential(mean_competing_time, len(factor)).round(2)
        columns["y"] = np.where(competing_times < columns["months"], "other cause", columns["y"])
        columns["months"] = np.minimum(competing_times, columns["months"])
        return 8 + draw_profiles(rng, factor), columns

    keys = {"outcome": SURVIVAL_OUTCOME | {"competing": ["other cause"]}}
    cohorts = {"new": draw_cohort(150 if has_signal else 15)}
    return SimulatedStudy("transfers:new", *draw_cohort(150), keys=keys, cohorts=cohorts)


DESIGNS = {
    name.removeprefix("simulate_").replace("_", "-"): function
    for name, function in list(globals().items())
    if name.startswith("simulate_")
}
