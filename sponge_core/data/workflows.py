"""Files of notes: `data check`, `data import`, `data synth`, and the `demo` on synthetic ones."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sponge_core.data.check import DataCheck, check_notes
from sponge_core.data.partition import label_space
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError

if TYPE_CHECKING:
    from sponge_core.data.importers.importer import ImportSummary


def check_data(
    notes: str | PathLike[str], *, labels: str | PathLike[str] | None = None, **reading: Any
) -> DataCheck:
    """What a file of notes holds, and what would be left out. `labels` is a study's own table."""
    return check_notes(Path(notes), ReadOptions.of(**reading), label_space(labels))


def import_data(
    source: str,
    paths: str | PathLike[str] | Sequence[str | PathLike[str]],
    out: str | PathLike[str],
    *,
    recipe: str = "default",
    language: str | None = None,
    full_text: bool = False,
    **reading: Any,
) -> "ImportSummary":
    """Write the notes of a named source, which lies in `paths`, to `out` as JSON Lines."""
    from sponge_core.data.importers.importer import import_notes

    if reading.get("term_model"):
        raise InputError("`data import` reads codes, and takes no `term_model`. Leave it out.")
    places = [Path(one) for one in ([paths] if isinstance(paths, str | PathLike) else paths)]
    return import_notes(
        source, places, Path(out), ReadOptions.of(**reading), recipe, language, full_text
    )
