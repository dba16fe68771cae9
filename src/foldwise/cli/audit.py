"""`foldwise audit`: test a finished run for data leakage."""

import os
from argparse import Namespace

_THREADED_LIBRARIES = ("OMP", "OPENBLAS", "MKL", "BLIS")


def main(args: Namespace) -> int:
    # Use one thread, as the jobs do: the thread count changes the rounding of matrix products. The
    # libraries read these variables once, at import.
    os.environ.update(
        {f"{name}_NUM_THREADS": "1" for name in _THREADED_LIBRARIES}, VECLIB_MAXIMUM_THREADS="1"
    )
    from foldwise.workflow.audit.run import audit_run

    passed = True
    for result in audit_run(args.out, args.folds):
        print(f"{'pass' if result.passed else 'FAIL'}  {result.text}", flush=True)
        passed &= result.passed
    print("\nThe audit found no leak." if passed else "\nThe audit FAILED: do not trust this run.")
    return 0 if passed else 1
