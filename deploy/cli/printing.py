"""Results on standard output."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from coordinator.registry.lineage import Checkpoint


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(rows: Sequence[Sequence[object]], left: int = 1) -> None:
    """The first `left` columns are set to the left, and the others to the right."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.ljust(width) if place < left else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        print("  ".join(padded).rstrip())


def print_exported(checkpoint: "Checkpoint", out: Path) -> None:
    print(f"Exported {checkpoint.sequence or 'genesis'} ({checkpoint.id[:12]}) to {out}")


def fraction(value: float | None, sign: str = "") -> str:
    return "-" if value is None else f"{value:{sign}.3f}"
