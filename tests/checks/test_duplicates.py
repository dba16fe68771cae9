"""Near-duplicates need enough information to rule out chance."""

import numpy as np
import pytest
from designs import simulate_dominated_communities

from foldwise.data.checks.duplicates import find_near_duplicates


@pytest.mark.parametrize("seed", [1, 2, 4])
def test_only_a_diverse_community_can_be_a_near_duplicate(seed):
    rng = np.random.default_rng(seed)
    x, groups = simulate_dominated_communities(rng).astype(np.float32), np.arange(300)
    assert find_near_duplicates(x, groups, "abundance") == []
    original = int((x[:-1] > 0).sum(axis=1).argmax())
    x[-1] = rng.poisson(20 * x[original])
    assert find_near_duplicates(x, groups, "abundance") == [(original, 299)]
