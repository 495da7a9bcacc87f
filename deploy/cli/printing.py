"""What commands print: results on standard output, and warnings and logs on standard error."""

import json
import logging
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sponge_core.text_tables import fraction, table_lines

if TYPE_CHECKING:
    from coordinator.registry.lineage import Checkpoint


def print_json(value: object) -> None:
    """Print a value as indented JSON."""
    print(json.dumps(value, indent=2))


def print_table(rows: Sequence[Sequence[object]], left: int = 1) -> None:
    """Print rows with the first `left` columns aligned left and the rest right."""
    print(*table_lines(rows, left), sep="\n")


def print_metrics(metrics: Mapping[str, Any]) -> None:
    """Print a line for each count or score."""
    print_table([(k, v if isinstance(v, int) else fraction(v)) for k, v in metrics.items()])


def print_exported(checkpoint: "Checkpoint", out: Path) -> None:
    """Say which checkpoint was exported to the folder `out`."""
    print(f"Exported {checkpoint.sequence or 'genesis'} ({checkpoint.id[:12]}) to {out}")


def print_warnings(warnings: Iterable[str]) -> None:
    """Print each warning on standard error."""
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


@contextmanager
def as_a_service() -> Iterator[None]:
    """Log JSON lines to standard error, and end with status 0 on Ctrl-C or SIGTERM."""
    from protocol.logs import log_as_json

    log_as_json(logging.StreamHandler())
    with suppress(KeyboardInterrupt):
        yield
