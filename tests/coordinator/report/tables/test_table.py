"""A table's rows, and its CSV and LaTeX forms."""

from coordinator.report.tables.table import Cell, Row, Table, average_rows


def table_of(*rows, caption="A."):
    return Table("t", "T", caption, ("read with",), ("macro_ap",), list(rows))


def test_entries_with_the_same_keys_are_averaged_and_empty_rows_dropped():
    cells = [("a", Cell(1)), ("b", Cell(2, 1, 3)), ("a", Cell(3)), ("a", None), ("c", None)]
    rows = average_rows([((key,), {"ap": cell}) for key, cell in cells], ("ap",))
    assert rows == [Row(("a",), 3, [Cell(2, 1, 3)]), Row(("b",), 1, [Cell(2, 1, 3)])]


def test_csv_rounds_to_six_digits_and_leaves_missing_figures_empty():
    table = table_of(
        Row(("a, b",), 2, [Cell(1 / 3, 0.0, 1.0)]),
        Row(("NA",), 1, [Cell(1e-5)]),
        Row(("007",), 1, [None]),
    )
    assert table.to_csv().split("\r\n") == [
        "read_with,n,macro_ap,macro_ap_low,macro_ap_high",
        '"a, b",2,0.333333,0.0,1.0',
        "NA,1,1e-05,,",
        "007,1,,,",
        "",
    ]


def test_latex_uses_booktabs_and_escapes_every_special_character():
    table = table_of(Row(("a_b&5%$#{}~^\\",), 1, [Cell(0.5, 0.25, 0.75)]), caption="95% a_b.")
    escaped = r"a\_b\&5\%\$\#\{\}\textasciitilde \textasciicircum \textbackslash "
    assert table.to_latex().splitlines() == [
        r"\begin{table}",
        r"\centering",
        r"\caption{T. 95\% a\_b.}",
        r"\footnotesize",
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"read with & n & macro AP \\",
        r"\midrule",
        escaped + r" & 1 & 0.500 (0.250, 0.750) \\",
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
