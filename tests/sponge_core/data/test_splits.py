"""Splits are made by patient, and do not depend on row order."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from sponge_core.data.splits import split_patients


@given(
    st.dictionaries(
        st.text(min_size=1, max_size=4),
        st.lists(st.frozensets(st.sampled_from("abcde"), min_size=1), min_size=1, max_size=3),
        min_size=3,
    )
)
def test_a_made_split_places_every_patient_whatever_their_order(patients):
    splits = split_patients(patients)
    assert splits.keys() == patients.keys()
    assert set(splits.values()) == {"train", "dev", "test"}
    assert split_patients(dict(reversed(patients.items()))) == splits


def test_a_made_split_shares_out_each_category():
    patients = {str(n): [frozenset("ab" if n < 20 else "a")] for n in range(200)}
    splits = split_patients(patients)
    assert Counter(splits.values()) == {"train": 140, "dev": 30, "test": 30}
    assert Counter(splits[str(n)] for n in range(20)) == {"train": 14, "dev": 3, "test": 3}


def test_a_file_is_split_by_its_content_and_the_seed(read):
    rows = [f"{n},p{n // 2},note {n},I10" for n in range(40)]

    def splits(order, **settings):
        notes = read("\n".join(["id,patient_id,text,codes", *order]), **settings)
        return {(note.patient_id, note.split) for note in notes}

    assert len(splits(rows)) == 20
    assert splits(rows) == splits(rows[::-1]) != splits(rows, split_seed=1)
