"""Ids with prefixes or suffixes, transposed sheets, and diagnosis of unmatched ids."""

import numpy as np
import pytest

from foldwise import UserError
from foldwise.io.join.feature_matching import match_features
from foldwise.io.sheets.affixes import match_affixed_ids

SAMPLE_IDS = ["S01", "S02", "S03", "S04"]
PATIENTS = [f"TCGA-AB-100{i}" for i in range(4)]


def format_ids(pattern, ids=SAMPLE_IDS):
    return [pattern.format(sample_id) for sample_id in ids]


@pytest.mark.parametrize(
    ("table_ids", "sheet_ids"),
    [
        (format_ids("{}.mzML Peak area"), format_ids("{}.mzML")),
        (SAMPLE_IDS, format_ids("LFQ intensity {}")),
        (format_ids("run7_{}_pos"), SAMPLE_IDS),
        (format_ids("PT{}", [11, 12, 13, 14]), ["11", "12", "13", "14"]),
        ([f"{sample_id}-01A-{i}1R" for i, sample_id in enumerate(PATIENTS)], PATIENTS),
        (
            [f"{sample_id.replace('-', '.')}.0{i}A" for i, sample_id in enumerate(PATIENTS)],
            PATIENTS,
        ),
    ],
)
def test_ids_with_something_added_match_and_are_listed(
    write_inputs, read_study, get_finding_names, table_ids, sheet_ids
):
    write_inputs(table_ids, "control control case case", sheet_ids[::-1])
    dataset = read_study()
    assert dataset.adata.obs_names.tolist() == sheet_ids
    assert dataset.adata.X[:, 0].tolist() == [1, 2, 3, 4]
    assert dataset.outcome.tolist() == ["case", "case", "control", "control"]
    pairs = [
        f"{table_id} = {sheet_id}" for table_id, sheet_id in zip(table_ids, sheet_ids, strict=True)
    ]
    assert get_finding_names(dataset, "after repair") == pairs


def test_a_patient_with_two_samples_matches_neither(write_inputs, read_study, get_finding_names):
    repeated_ids = [f"{PATIENTS[3]}-01A", f"{PATIENTS[3]}-11A"]
    ids = [*format_ids("{}-01B", PATIENTS[:3]), *repeated_ids]
    write_inputs(ids, "case control case control case", [*PATIENTS, "TCGA-ZZ-1"])
    dataset = read_study()
    assert dataset.adata.obs_names.tolist() == PATIENTS[:3]
    assert get_finding_names(dataset, "the same sheet id") == repeated_ids


@pytest.mark.parametrize(
    ("table_ids", "sheet_ids", "cause"),
    [
        (format_ids("plate1_{}"), format_ids("plate2_{}"), "another table"),
        ("P1_a P1_b P2_a P2_b", "P1 P2 P3 P4", "seems to list subjects.*'P1_a', 'P1_b'"),
        ("a-1 b-2 c-3 d-4", "a1 b2 c3 d4", "only in punctuation"),
        ("SRR11 SRR12 SRR13 SRR14", "a b c d", "table has an archive's accessions"),
        ("T01 T02 T03 T04", "N1 N2 N3 N4", "same numbers, as 'T01' and 'N1'"),
    ],
)
def test_where_no_id_matches_the_most_likely_cause_is_named(
    write_inputs, read_study, table_ids, sheet_ids, cause
):
    write_inputs(table_ids, sheet_ids=sheet_ids)
    with pytest.raises(UserError, match=f"no sample id in common.*{cause}"):
        read_study()


def test_row_numbers_are_not_read_as_the_ends_of_ids(write_inputs, write_file, read_study):
    write_inputs("s_1 s_2 s_3 s_4")
    rows = ["1 | w | case", "2 | x | control", "3 | y | case", "4 | z | control"]
    write_file("samples.tsv", "n | sample | class", *rows)
    with pytest.raises(UserError, match="no sample id in common"):
        read_study()


def test_extended_ids_are_never_matched_to_another_sample():
    rng = np.random.default_rng(0)
    for _ in range(200):
        ids = [f"{rng.choice(['S', 'P-', 'ab_'])}{n}" for n in rng.choice(120, 12, replace=False)]
        prefix, suffix = rng.choice(["", "x_", "LFQ 1 "]), rng.choice(["_1", ".raw Area", "-S1"])
        ids_by_extended_id = {f"{prefix}{sample_id}{suffix}": sample_id for sample_id in ids}
        assert (
            match_affixed_ids(list(ids_by_extended_id), rng.permutation(ids).tolist(), False)
            == ids_by_extended_id
        )


def test_a_sheet_may_have_its_samples_in_columns(write_inputs, write_file, read_study):
    write_inputs(age="50 60 70 80")
    expected = read_study()
    rows = "class | control | case | control | case", "age | 80 | 70 | 60 | 50"
    write_file("samples.tsv", "sample_id | d | c | b | a", *rows)
    transposed = read_study()
    assert transposed.sheet.equals(expected.sheet)
    assert any("columns of samples.tsv" in finding.text for finding in transposed.findings)


@pytest.mark.parametrize("version", ["", ".7", ".7_2", "_7", ".7.2"])
def test_any_spelling_of_an_ensembl_version_matches(version):
    feature_ids = [
        f"ENSG00000000002{version}",
        f"ENSG00000000001{version}",
        "ENSG00000000001.7_PAR_Y",
    ]
    columns, _ = match_features(["ENSG00000000001.5", "ENSG00000000002.5"], feature_ids, {})
    assert columns.tolist() == [1, 0]
