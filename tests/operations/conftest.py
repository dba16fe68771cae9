import shutil

import pytest
from operations.runs import hash_results
from studies import StudyDirectory, simulate_data


def write_small_study(directory):
    return StudyDirectory.write(
        directory, *simulate_data(n=36, p=12), split={"folds": 2, "repeats": 1}
    )


@pytest.fixture(scope="session")
def original_study(tmp_path_factory):
    study = write_small_study(tmp_path_factory.mktemp("original"))
    study.run("--cores", 2)
    return study


@pytest.fixture(scope="session")
def expected_results(original_study):
    return hash_results(original_study.output_directory)


@pytest.fixture
def study(tmp_path):
    """The same study as `original_study`, not yet run."""
    return write_small_study(tmp_path / "study")


@pytest.fixture
def finished_study(original_study, tmp_path):
    """A copy of `original_study` and its results in another directory, with new timestamps."""
    directory = shutil.copytree(
        original_study.directory, tmp_path / "copy", copy_function=shutil.copy
    )
    return StudyDirectory(directory, original_study.keys)
