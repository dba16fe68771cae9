"""Options and checks for competing events and delayed entry. The options apply last."""

import numpy as np
from combinations.draw import register_option
from studies import read_tsv


def is_survival(draw):
    return draw.task == "survival"


def has_one_time_column(draw):
    return is_survival(draw) and isinstance(draw.keys["outcome"]["time"], str)


def draw_fractions(random, times):
    """Return a uniform number for each of `times`. Replicates have one time, and so one number."""
    codes = np.unique(times, return_inverse=True)[1]
    return random.numpy.random(len(times))[codes]


def get_outcome_keys(draw, cohort):
    return draw.keys["outcome"] | cohort.keys.get("outcome", {})


@register_option(0.6, has_one_time_column)
def add_competing_events(draw, random):
    """Turn a quarter of the outcomes into deaths of another cause."""
    draw.keys["outcome"]["competing"] = ["other cause"]
    for cohort in draw.cohorts:
        keys, label = get_outcome_keys(draw, cohort), "other cause"
        if cohort.role == "further" and (keys["positive"] != "dead" or random.flip()):
            label = "DOC" if keys["positive"] == "dead" else 3
            cohort.keys.setdefault("outcome", {})["competing"] = [label]
        if keys["column"] in cohort.sheet:
            statuses = cohort.sheet[keys["column"]].astype(object)
            fractions = draw_fractions(random, cohort.sheet[keys["time"]].to_numpy(float))
            cohort.sheet[keys["column"]] = statuses.mask(
                statuses.notna() & (fractions < 0.25), label
            )


@register_option(0.5, has_one_time_column)
def add_delayed_entry(draw, random):
    draw.keys["outcome"]["entry"] = "sampled"
    for cohort in draw.cohorts:
        name = "sampled"
        if cohort.role == "further":
            name = random.choose("sampled", "joined", False)
            cohort.keys.setdefault("outcome", {})["entry"] = name
        times = cohort.sheet[get_outcome_keys(draw, cohort)["time"]].to_numpy(float)
        if name:
            cohort.sheet[name] = times * np.maximum(draw_fractions(random, times) - 0.3, 0)


def assert_valid_probabilities(draw, path):
    """Assert that the table at `path` has incidences if, and only if, events compete."""
    if not is_survival(draw):
        return
    predictions, has_competing = read_tsv(path), "competing" in draw.keys["outcome"]
    survival, incidences = (
        predictions.filter(regex=f"^{name}_") for name in ("survival", "incidence")
    )
    assert (survival.shape[1] == 0, incidences.shape[1] > 0) == (has_competing, has_competing)
    risks = (incidences if has_competing else 1 - survival).dropna().to_numpy(float)
    assert ((risks >= 0) & (risks <= 1)).all()
    assert (np.diff(risks) > -1e-6).all()
