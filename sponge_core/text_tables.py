"""Formats tables and scores as plain text, for a terminal."""

from collections.abc import Iterator, Sequence

from sponge_core.terminal import one_line


def table_lines(rows: Sequence[Sequence[object]], left: int = 1) -> Iterator[str]:
    """Yield a line for each row, with the first `left` columns aligned left and the rest right."""
    cells = [[one_line(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.ljust(width) if column < left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield "  ".join(padded).rstrip()


def fraction(value: float | None, sign: str = "") -> str:
    """Format a score with three decimals, or as a dash if it is None. `sign` may be `+`."""
    return "-" if value is None else f"{value:{sign}.3f}"
