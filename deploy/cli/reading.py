"""The options that say how a file of notes is read. Every command that reads one has them."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

_OPTIONS: dict[str, tuple[Any, Any]] = {
    "column": (
        list[str],
        Option(metavar="KEY=HEADER", help="Which column is which, as in text=Report. Repeat it."),
    ),
    "diagnoses": (list[Path], Option(metavar="FILE", help="A table of codes, joined by id.")),
    "encoding": (str, Option(metavar="NAME", help="Such as cp1251. By default it is worked out.")),
    "separator": (str, Option(metavar="CHARACTER", help="Of CSV, or tab.")),
    "quotes": (bool, Option(" /--no-quotes", help="Read quotation marks in CSV as plain text.")),
    "sheet": (str, Option(metavar="NAME", help="Of a workbook.")),
    "icd_version": (str, Option(metavar="9|10", help="For rows that do not say.")),
    "own_codes": (Path, Option(metavar="FILE", help="A table from your codes to categories.")),
    "ccsr_file": (Path, Option(metavar="FILE", help="AHRQ's DXCCSR file, for all categories.")),
    "split_seed": (int, Option(metavar="N", help="Of a split that Sponge makes. [default: 0]")),
    "term_model": (Path, Option(metavar="FOLDER", help="To label diagnoses that are in words.")),
    "term_backbone": (Path, Option(metavar="FOLDER", help="Its backbone, instead of the hub's.")),
    "corrections": (Path, Option(metavar="FILE", help="For those. [default: beside the notes]")),
}
_OF_ANY_TABLE = ("column", "encoding", "separator", "quotes", "sheet")


def reading_notes(command: Callable[..., None]) -> Callable[..., None]:
    return _with_options(command, list(_OPTIONS))


def reading_terms(command: Callable[..., None]) -> Callable[..., None]:
    return _with_options(command, _OF_ANY_TABLE)


def _with_options(command: Callable[..., None], names: Sequence[str]) -> Callable[..., None]:
    """Adds the options, and hands those that are given to the command's `**reading`."""

    @wraps(command)
    def run(**given: Any) -> None:
        columns: dict[str, list[str]] = {}
        for pair in given.pop("column") or ():
            key, _, header = pair.partition("=")
            if not header:
                raise BadParameter("write each --column as KEY=HEADER, such as text=Report.")
            columns.setdefault(key.strip(), []).append(header.strip())
        given["columns"] = columns
        unset = [key for key in (*names, "columns") if given.get(key) in (None, [], {})]
        command(**{key: value for key, value in given.items() if key not in unset})

    *own, _ = inspect.signature(command).parameters.values()
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, option],
        )
        for name, (kind, option) in _OPTIONS.items()
        if name in names
    ]
    run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in (*own, *added)}
    return run
