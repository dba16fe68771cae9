"""Start one workflow job: `job.py JOB PACKAGE_DIRECTORY CONDA_PREFIX`.

The last two arguments describe the Snakemake process. JOB only identifies the process in `ps`.
"""

import gc
import os
import signal
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

gc.disable()
signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C needs no traceback
job, package_directory, snakemake_environment = sys.argv[1:]

# Snakemake passes the job's thread count to BLAS, whose rounding depends on it.
for library in ("OMP", "GOTO", "OPENBLAS", "MKL", "BLIS"):
    os.environ[f"{library}_NUM_THREADS"] = "1"
os.environ["VECLIB_MAXIMUM_THREADS"] = "1"

environment = os.environ.get("CONDA_PREFIX", "")
if environment and environment != snakemake_environment:  # under `--sdm conda`
    python = f"{environment}/bin/python"
    os.execv(python, [python, "-P", __file__, job, package_directory, environment])

# Import foldwise into a conda environment without exposing the packages installed beside it.
if "foldwise" not in sys.modules:
    spec = PathFinder.find_spec("foldwise", [package_directory])
    sys.modules["foldwise"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["foldwise"])

from foldwise.workflow.runner.job import main  # noqa: E402

main()
