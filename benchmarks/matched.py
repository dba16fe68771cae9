"""The coverage of the intervals of the matched concordance, on simulated studies.

python benchmarks/matched.py
"""

import numpy as np
from common import print_table, run_benchmarks

# isort: split
from matched_studies import measure_concordance_interval

STUDY_COUNT = 200
DESIGNS = {
    "30 pairs, no signal": (30, (1,), 0, 1),
    "30 pairs": (30, (1,), 0.8, 1),
    "30 pairs, strong signal": (30, (1,), 2, 1),
    "40 sets with 0 to 4 controls, no signal": (40, (0, 1, 2, 4), 0, 1),
    "40 sets with 0 to 4 controls": (40, (0, 1, 2, 4), 0.8, 1),
    "30 pairs, no signal, 3 repeats": (30, (1,), 0, 3),
}
"""The number of sets, their numbers of controls, the effect and the number of repeats."""


def benchmark_coverage(_):
    def iter_rows():
        for name, design in DESIGNS.items():
            results = [measure_concordance_interval(seed, *design) for seed in range(STUDY_COUNT)]
            lower, upper, true_values = np.array(
                [(estimate.lower, estimate.upper, value) for estimate, value in results]
            ).T
            coverage = np.mean((lower <= true_values) & (true_values <= upper))
            yield name, true_values.mean(), f"{coverage:.1%}", np.mean(upper - lower)

    print_table(["Design", "True concordance", "Covered", "Width"], iter_rows())


if __name__ == "__main__":
    run_benchmarks(benchmark_coverage)
