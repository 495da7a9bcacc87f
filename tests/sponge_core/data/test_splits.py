"""Splits are made by patient, and depend neither on row order nor on other patients."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sponge_core.codes.labels import LabelSpace
from sponge_core.data.notes import NoteFile
from sponge_core.data.read_options import ReadOptions
from sponge_core.data.splits import split_of, stratified_splits
from sponge_core.errors import InputError
from tests.support.studies import id_in, write_notes


@given(
    st.dictionaries(
        st.text(min_size=1, max_size=4),
        st.lists(st.frozensets(st.sampled_from("abcde"), min_size=1), min_size=1, max_size=3),
        min_size=3,
    )
)
def test_a_stratified_split_places_every_patient_whatever_their_order(patients):
    splits = stratified_splits(patients)
    assert splits.keys() == patients.keys()
    assert set(splits.values()) == {"train", "dev", "test"}
    assert stratified_splits(dict(reversed(patients.items()))) == splits


def test_a_stratified_split_shares_out_each_category():
    patients = {str(n): [frozenset("ab" if n < 20 else "a")] for n in range(200)}
    splits = stratified_splits(patients)
    assert Counter(splits.values()) == {"train": 140, "dev": 30, "test": 30}
    assert Counter(splits[str(n)] for n in range(20)) == {"train": 14, "dev": 3, "test": 3}


def test_a_file_is_split_by_its_content_and_the_seed(read):
    rows = [f"{n},p{n // 2},note {n},I10" for n in range(40)]

    def splits(order, **settings):
        notes = read("\n".join(["id,patient_id,text,codes", *order]), **settings)
        return {(note.patient_id, note.split) for note in notes}

    assert len(splits(rows)) == 20
    assert splits(rows) == splits(rows[::-1]) != splits(rows, split_seed=1)


def test_a_patients_split_is_fixed_for_good():
    """Were these to change, a model would be scored on the patients that it was trained on."""
    assert "".join(split_of(f"p{n}")[-1] for n in range(24)) == "tvnntnvnnntntvnnvnnnvtnn"
    assert "".join(split_of(f"p{n}", 5)[-1] for n in range(24)) == "nvntnntnttnnvnntvtnnnntn"


def test_patients_fall_in_the_splits_by_their_shares():
    counts = Counter(split_of(str(n)) for n in range(20_000))
    shares = {split: round(count / 20_000, 2) for split, count in counts.items()}
    assert shares == pytest.approx({"train": 0.7, "dev": 0.15, "test": 0.15}, abs=0.011)


@pytest.mark.parametrize("ids", [("id", "patient_id"), ("id",), ("patient_id",), ()])
@given(st.sets(st.integers(0, 59), min_size=1), st.randoms())
def test_a_split_stays_as_other_notes_and_codes_come_and_go(tmp_path, ids, kept, random):
    def splits(numbers, codes):
        records = [
            {"id": f"n{n}", "patient_id": f"p{n // 2}", "text": f"note {n}", "codes": codes()}
            for n in numbers
        ]
        columns = (*ids, "text", "codes")
        path = write_notes(tmp_path / "n.jsonl", [{c: r[c] for c in columns} for r in records])
        return {note.text: note.split for note in NoteFile(path).notes}

    whole = splits(range(60), lambda: "I10")
    part = splits(random.sample(sorted(kept), len(kept)), lambda: random.choice(["J18.9", "I50"]))
    assert part == {text: whole[text] for text in part}


def test_a_file_without_codes_has_the_split_that_it_has_with_them(tmp_path):
    records = [{"id": str(n), "text": f"note {n}", "codes": "I10"} for n in range(30)]
    path = write_notes(tmp_path / "notes.jsonl", records)
    unlabelled = NoteFile(path, labelled=False).notes
    assert [note.split for note in unlabelled] == [note.split for note in NoteFile(path).notes]


def test_the_first_rules_keep_their_stratified_split(tmp_path):
    records = [{"id": str(n), "text": f"note {n}", "codes": "I10"} for n in range(20)]
    path = write_notes(tmp_path / "notes.jsonl", records)
    notes = NoteFile(path, labels=LabelSpace.of_ccsr().with_rules(1)).notes
    assert Counter(note.split for note in notes) == {"train": 14, "dev": 3, "test": 3}
    assert [note.split for note in notes] != [note.split for note in NoteFile(path).notes]


def test_an_empty_split_is_refused_with_a_seed_that_fills_it(tmp_path):
    patients = [id_in("train", str(n)) for n in range(8)]
    records = [{"patient_id": p, "text": f"note {p}", "codes": "I10"} for p in patients]
    path = write_notes(tmp_path / "notes.jsonl", records)
    with pytest.raises(InputError, match="none of its 8 patients falls in the dev split") as error:
        NoteFile(path).notes_in("dev")
    seed = int(str(error.value).split("--split-seed ")[1].split(")")[0])
    file = NoteFile(path, ReadOptions(split_seed=seed))
    assert all(file.notes_in(split) for split in ("train", "dev", "test"))
