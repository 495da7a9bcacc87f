"""Label spaces of CCSR categories, and of a study's own labels."""

import pytest

from sponge_core.codes.labels import LabelSpace
from sponge_core.errors import InputError
from tests.support.tables import categories


def test_a_studys_own_labels(read, write):
    table = write("labels.csv", "code;title\nI50;Heart failure\nfrail;Frailty\n007;Agent\n")
    labelled = categories(
        read, "I50.9 FRAIL", "428.0", "007", "I10", labels=LabelSpace.of_table(table)
    )
    assert labelled == ["I50 frail", "I50", "007", ""]
    with pytest.raises(InputError, match="row 3: the code of row 2"):
        LabelSpace.of_table(write("labels.csv", "code,title\nA,one\na,two\n"))


def test_a_label_that_is_a_code_is_pointed_to_its_category():
    with pytest.raises(InputError, match="belongs to CIR007"):
        LabelSpace.of_ccsr(["I10"])
