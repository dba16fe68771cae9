"""The draws and checks of the biomarker analysis."""

from combinations.draw import register_option
from studies import read_tsv


@register_option(0.1)
def disable_biomarkers(draw, random):
    draw.keys["biomarkers"] = False


def assert_valid_biomarkers(draw, output_directory):
    path = output_directory / "tables/biomarkers.tsv"
    assert path.exists() == draw.keys.get("biomarkers", True)
    if path.exists():
        rows = read_tsv(path)
        assert len(rows) == len(read_tsv(output_directory / "associations.tsv"))
        q_values = rows["q_value"].dropna()
        assert q_values.between(0, 1, inclusive="right").all()
        assert q_values.is_monotonic_increasing
