import pytest
from sheet_studies import SheetStudy


@pytest.fixture
def study(tmp_path):
    return SheetStudy(tmp_path)
