"""Outer and inner folds, permutations and subsamples."""

import numpy as np
import pytest
from studies import make_outcome, make_settings, to_text_array

from foldwise.config.settings import InnerSplit
from foldwise.core.messages import UserError
from foldwise.data.samples import Design
from foldwise.data.splitting.inner import draw_inner_folds
from foldwise.data.splitting.outer import EXTRA_REPEAT, SplitScheme
from foldwise.data.splitting.resample import can_permute, draw_permutation, draw_subsample
from foldwise.data.splitting.validation import count_categories


def make_design(outcome, groups=None, strata=None):
    n = len(outcome)
    outcome = make_outcome(outcome)
    ids = to_text_array(f"s{i:03}" for i in range(n))
    return Design(
        ids,
        outcome,
        ids if groups is None else to_text_array(groups),
        to_text_array([""] * n if strata is None else strata),
    )


def make_scheme(
    name="kfold", folds=5, stratify=True, seed=1, units=None, predefined_folds=None, fraction=0.25
):
    return SplitScheme(
        name, folds, fraction, stratify, seed, make_settings().inner, units, predefined_folds
    )


def is_constant_within_groups(values, groups):
    return all(len(set(values[groups == group])) == 1 for group in set(groups))


@pytest.mark.parametrize("seed", range(40))
def test_random_grouped_designs_split_validly_in_both_loops(seed):
    rng = np.random.default_rng(seed)
    k, classes = rng.integers(2, 6), rng.integers(2, 4)
    sizes = rng.geometric(rng.choice([0.2, 0.6, 1]), (k + 2) * classes + rng.integers(20))
    groups = np.repeat(np.arange(len(sizes)), sizes)
    outcome = groups % classes
    if seed % 2:  # groups that hold several classes
        is_repeat = np.diff(groups, prepend=-1) == 0
        outcome[is_repeat] = rng.integers(classes, size=is_repeat.sum())
    sample_design = make_design(outcome, groups)
    folds = make_scheme(folds=k, seed=seed).split_and_validate(sample_design, 1)
    assert set(folds) == set(range(1, k + 1))
    assert is_constant_within_groups(folds, groups)
    assert count_categories(sample_design, folds)[1:].all()
    for fold in range(1, k + 1):
        train = sample_design.take(folds != fold)
        inner = draw_inner_folds(train, (seed, 1, fold), make_settings().inner)
        assert is_constant_within_groups(inner, train.groups)
        assert all(len(set(train.outcome.values[inner != j])) == classes for j in set(inner))


def test_classes_and_further_columns_are_balanced():
    outcome, site = np.arange(103) % 10 == 0, np.arange(103) % 3
    sample_design = make_design(outcome, strata=site)
    folds = make_scheme().split(sample_design, 1)
    assert np.ptp(np.bincount(folds)[1:]) <= 1
    for mask in (outcome, *((site == s) & ~outcome for s in range(3))):
        assert np.ptp(np.bincount(folds[mask], minlength=6)[1:]) <= 1


def test_pairs_stay_together_and_sites_are_balanced_at_once():
    groups = np.arange(80) // 2
    folds = make_scheme().split(make_design(np.arange(80) % 2, groups, groups % 4), 1)
    assert is_constant_within_groups(folds, groups)
    assert (np.bincount(folds * 4 + groups % 4)[4:] == 4).all()


def test_repeats_differ_when_all_group_sizes_differ():
    groups = np.repeat(np.arange(16), np.arange(3, 19))
    sample_design = make_design(groups % 2, groups)
    partitions = {
        (f[:, None] == f).tobytes()
        for f in (make_scheme().split(sample_design, r) for r in range(1, 6))
    }
    assert len(partitions) == 5


def test_a_numeric_outcome_is_stratified_by_quantile():
    y = np.random.default_rng(0).lognormal(size=100)
    folds = make_scheme().split(make_design(y), 1)
    assert (np.bincount(folds[y > np.quantile(y, 0.9)]) == [0, 2, 2, 2, 2, 2]).all()


def test_holdout_is_stratified_and_has_a_validation_set():
    sample_design = make_design(np.arange(200) % 5 == 0)
    folds = make_scheme("holdout").split(sample_design, 1)
    assert count_categories(sample_design, folds).tolist() == [[120, 30], [40, 10]]
    inner_split = make_settings(split={"scheme": "holdout", "fractions": [0.5, 0.25, 0.25]}).inner
    assert np.bincount(
        draw_inner_folds(sample_design.take(folds == 0), (1,), inner_split)
    ).tolist() == [100, 50]


def test_leave_one_out_leaves_a_group_out_and_the_extra_folds_hold_every_class():
    groups = np.arange(24) // 2
    sample_design = make_design(groups % 2, groups)
    assert is_constant_within_groups(make_scheme("loo").split(sample_design, 1), groups)
    assert make_scheme("loo").split(sample_design, 1).max() == 12
    extra = make_scheme("loo").split(sample_design, EXTRA_REPEAT)
    assert is_constant_within_groups(extra, groups)
    assert count_categories(sample_design, extra)[1:].all()


def test_default_inner_fold_count_is_capped_by_the_smallest_class():
    sample_design = make_design(["a"] * 3 + ["b"] * 20)
    assert draw_inner_folds(sample_design, (1,), InnerSplit(None, None, True)).max() == 3
    with pytest.raises(UserError, match=r"class 'a' has only 3 samples. Use at most 3"):
        draw_inner_folds(sample_design, (1,), InnerSplit(5, None, True))


@pytest.mark.parametrize(
    ("sample_design", "split_scheme", "message"),
    [
        (
            make_design(["a"] * 3 + ["b"] * 20),
            make_scheme(),
            "class 'a' has only 3 samples. Set `split.folds: 3`",
        ),
        (make_design(np.arange(40) % 2, np.arange(40) // 10), make_scheme(), "has only 4 groups"),
        (
            make_design(["a"] * 2 + ["b"] * 20),
            make_scheme(folds=2),
            "class 'a' has only 1 sample, too few",
        ),
        (
            make_design(np.arange(8) % 2, np.arange(8) // 2),
            make_scheme("given", predefined_folds=np.array([[1, 2] * 4])),
            "group '0' is in both",
        ),
        (
            make_design(list("aaaabbbb")),
            make_scheme("leave_group_out", units=to_text_array("xxxxyyyy")),
            "no sample of class 'a' to train on.*1 is 'x'",
        ),
        (
            make_design(["a"] * 3 + ["b"] * 60),
            make_scheme("holdout", fraction=0.1),
            "test set would lack an outcome",
        ),
    ],
)
def test_an_impossible_split_is_refused_with_its_cause(sample_design, split_scheme, message):
    with pytest.raises(UserError, match=message):
        split_scheme.split_and_validate(sample_design, 1)


def test_permutations_exchange_groups_and_shuffle_within_pairs():
    groups = np.repeat(np.arange(12), 2)
    outcome = np.where(groups < 6, groups % 2, np.arange(24) % 2)
    sample_design, seen = make_design(outcome, groups), set()
    for seed in range(30):
        permuted = outcome[draw_permutation(sample_design, (seed,))]
        assert is_constant_within_groups(permuted[:12], groups[:12])
        assert permuted[:12].sum() == 6
        assert (permuted[12::2] != permuted[13::2]).all()
        seen.add(permuted.tobytes())
    assert len(seen) > 25
    assert not can_permute(sample_design, groups + 1)


def test_subsamples_are_grouped_stratified_and_nested():
    groups = np.arange(80) // 2
    sample_design = make_design(groups % 4 == 0, groups)
    small, large = (draw_subsample(sample_design, fraction, (1,)) for fraction in (0.2, 0.6))
    assert set(small) < set(large)
    assert np.bincount(sample_design.outcome.categories[small]).tolist() == [12, 4]
    assert set(np.bincount(groups[small])) == {0, 2}
