"""`sponge data check` counts what a file holds, and shows no text."""

import sponge

EXPORT = """id,patient_id,text,codes,split
1,a,x,I10,train
1,a,x,i84.9,train
2,a,same  words,I10;E11;A09.9,train
3,b,,I10,dev
4,c,z,i84.9,dev
5,d,same words,J45 I10.90 A,test
"""


def test_check_counts_what_is_used_and_what_is_left_out(write):
    check = sponge.check_data(write("notes.csv", EXPORT))
    assert (check.notes, check.patients, check.splits) == (3, 2, {"train": 2, "dev": 0, "test": 1})
    assert check.labels == {"CIR007": 2, "DIG001": 1, "END002": 1, "RSP009": 1}
    assert (check.unmapped, check.rare) == ({"i84.9": 2}, list(check.labels))
    assert {way: count for way, count in check.resolved.items() if count} == {
        "exact": 3,
        "completions": 1,
        "unspecified": 1,
        "ancestor": 1,
        "ruled out": 1,
        "unmapped": 2,
    }
    assert {why: group.rows for why, group in check.left_out.items()} == {
        "empty": [5],
        "no usable code": [6],
    }
    (shared,) = check.shared_texts
    assert {split: group.rows for split, group in shared.items()} == {"train": [4], "test": [7]}
    assert (check.lengths["shortest"], check.lengths["longest"]) == (1, 11)


def test_the_page_gives_rows_and_no_text(cli, write):
    page = cli("data", "check", write("notes.csv", EXPORT)).out
    assert page.startswith("3 usable notes of 2 patients: 2 train, 0 dev, 1 test\n")
    for words in ("Essential hypertension", "train: line 4; test: line 7", "i84.9  2", "A09.9"):
        assert words in page
    assert "same words" not in page
    cli("data", "check", "none.csv").refused("none.csv", "no such file")
