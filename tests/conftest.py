import json
import os
from pathlib import Path

import pytest

# Tests run in parallel, so a BLAS thread pool in each would oversubscribe the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The directory of public data. With FOLDWISE_NO_SKIPS set, a skipped test fails."""
    if not (SHARED / "data").is_dir():
        pytest.skip(f"the public validation data are not at {SHARED}")
    return SHARED


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "shared" in item.fixturenames:
            item.add_marker(pytest.mark.shared)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("FOLDWISE_NO_SKIPS"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def reference():
    """Inputs and R's results for them, both written by reference/make_reference.R."""
    return json.loads((Path(__file__).parent / "reference" / "reference.json").read_text())
