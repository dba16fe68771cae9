"""A message suggests a name only if the given one is a misspelling of it."""

import pytest

from foldwise.core.messages import suggest_name


@pytest.mark.parametrize(
    ("name", "valid_name"),
    [
        ("diagnosys", "diagnosis"),
        ("bacth", "batch"),
        ("smokng_status", "Smoking status"),
        ("os.months", "OS_MONTHS"),
        ("patientid", "patient_id"),
        ("sample.tsv", "samples.tsv"),
    ],
)
def test_a_misspelled_name_gets_a_suggestion(name, valid_name):
    assert suggest_name(name, ["other", valid_name]) == f"Did you mean '{valid_name}'?"


@pytest.mark.parametrize(
    "pair",
    [
        ("Age", "stage"),
        ("age", "cage"),
        ("stage", "state"),
        ("male", "female"),
        ("height", "weight"),
        ("responder", "non-responder"),
        ("treated", "untreated"),
        ("hypertension", "hypotension"),
        ("os_months", "pfs_months"),
        ("days_to_death", "days_to_birth"),
        ("stage II", "stage III"),
        ("visit1", "visit2"),
        ("GZMA", "GZMB"),
        ("ER+", "ER-"),
        ("<65", ">65"),
    ],
)
def test_a_similar_name_with_another_meaning_is_only_listed(pair):
    for name, valid_name in pair, pair[::-1]:
        assert suggest_name(name, [valid_name]) == f"Valid names: '{valid_name}'."


def test_names_with_the_same_word_are_listed_first():
    names = [*(f"column{number}" for number in range(50)), "stage", "age_at_diagnosis"]
    assert suggest_name("Age", names).startswith("Valid names: 'age_at_diagnosis', 'column0'")
