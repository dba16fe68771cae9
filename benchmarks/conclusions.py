"""The error rate and the power of each conclusion, on simulated designs and their twins.

Usage: python benchmarks/conclusions.py [--seeds 30] [--first-seed 0] [--jobs 2] [DESIGN ...]
"""

import argparse
import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
from common import print_table

# isort: split
from conclusion_designs import DESIGNS
from in_process import assess_study

from foldwise.core.messages import UserError


def simulate_status(name, has_signal, seed):
    """Return the question of design `name`, and its status in one simulated study."""
    simulated = DESIGNS[name](np.random.default_rng([seed, has_signal, *name.encode()]), has_signal)
    with TemporaryDirectory() as directory:
        try:
            conclusions = assess_study(simulated.write(Path(directory)).file).conclusions
        except UserError:
            return simulated.question, "stopped"
    statuses = {conclusion.id: conclusion.status for conclusion in conclusions}
    return simulated.question, statuses[simulated.question]


def iter_rows(names, seeds, pool):
    totals = Counter()
    for name in names:
        row = [name]
        for has_signal in (False, True):
            arguments = [name] * len(seeds), [has_signal] * len(seeds), seeds
            questions, statuses = zip(*pool.map(simulate_status, *arguments), strict=True)
            counts = Counter(statuses)
            totals[has_signal] += counts["supported"]
            row += [counts["supported"], counts["contradicted"], counts["stopped"]]
        yield [row[0], f"`{questions[0].partition(':')[0]}`", *row[1:]]
    null_rate, power = (f"{totals[key] / len(names) / len(seeds):.1%}" for key in (False, True))
    yield ["All", "", null_rate, "", "", power, "", ""]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=DESIGNS, metavar="DESIGN")
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.process_cpu_count())
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    header = ["Design", "Question", "Null: supported", "contradicted", "stopped"]
    header += ["Twin: supported", "contradicted", "stopped"]
    with ProcessPoolExecutor(arguments.jobs) as pool:
        print_table(header, iter_rows(arguments.names or list(DESIGNS), seeds, pool))


if __name__ == "__main__":
    main()
