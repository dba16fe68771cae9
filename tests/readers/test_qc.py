"""Pooled QC samples select features by their variation, and are excluded from the study."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import variation

from foldwise import UserError

RNG = np.random.default_rng(0)
IDS = pd.Index([f"s{i:02}" for i in range(20)], name="sample")
TABLE = pd.DataFrame(
    RNG.lognormal(8, np.linspace(0.02, 0.6, 30), (20, 30)).round(),
    IDS,
    [f"M{j:02}" for j in range(30)],
)
TABLE.iloc[:5, 0] = 0
TABLE.iloc[0, 1] = np.nan
SHEET = pd.DataFrame({"class": ["case", "control"] * 10, "type": ["QC"] * 8 + ["plasma"] * 12}, IDS)
QC = "kind: intensity, qc: {where: {type: QC}}"


@pytest.fixture
def read_qc_study(read_study, tmp_path):
    def read_qc_study(data, table=TABLE):
        table.T.to_csv(tmp_path / "table.tsv", sep="\t", index_label="feature")
        SHEET.to_csv(tmp_path / "samples.tsv", sep="\t")
        return read_study(data)

    return read_qc_study


@pytest.mark.parametrize("where", ["", ", where: {type: plasma}"])
def test_features_are_filtered_by_their_relative_standard_deviation_in_qc_samples(
    read_qc_study, get_finding_names, where
):
    rsd = variation(TABLE.iloc[:8, 1:], ddof=1, nan_policy="omit")
    stable_features = TABLE.columns[1:][rsd <= 0.3]
    assert 5 < len(stable_features) < 25
    dataset = read_qc_study(QC + where)
    pd.testing.assert_frame_equal(
        dataset.adata.to_df(),
        TABLE.iloc[8:][stable_features],
        check_dtype=False,
        check_names=False,
        check_index_type=False,
        check_column_type=False,
    )
    assert get_finding_names(dataset, "measured in too few") == ["M00"]
    assert get_finding_names(dataset, "Excluded 8 QC samples") == IDS[:8].tolist()


def test_no_value_of_a_study_sample_changes_the_choice(read_qc_study):
    other = TABLE.copy()
    other.iloc[8:] = RNG.permuted(other.iloc[8:].to_numpy(), axis=1) * 3
    assert read_qc_study(QC, other).adata.var_names.equals(read_qc_study(QC).adata.var_names)


def test_the_filter_needs_intensities_but_excluding_qc_samples_does_not(read_qc_study):
    with pytest.raises(UserError, match="needs intensities"):
        read_qc_study(QC.replace("intensity", "continuous"))
    with pytest.raises(UserError, match=r"data\.qc\.where: no row"):
        read_qc_study(QC.replace("QC", "pool"))
    assert read_qc_study(
        "kind: continuous, qc: {where: {type: QC}, max_rsd: false}"
    ).adata.shape == (
        12,
        30,
    )
