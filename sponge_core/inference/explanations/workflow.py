"""`explain`: a page of each note's likely diagnoses and the words behind them."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sponge_core.data.notes import NoteFile, notes_in_split
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError
from sponge_core.inference.predictor import Predictor
from sponge_core.progress import Progress, silent
from sponge_core.tables.writing import require_writable

if TYPE_CHECKING:
    from sponge_core.inference.explanations.explainer import Explanation

MOST_CHARACTERS = 50_000_000
"""Of a page, on which a note stands once for each diagnosis. A browser would stall on more."""


def explain(
    model: str | PathLike[str],
    notes: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    examples: str | PathLike[str] | None = None,
    split: str | None = None,
    top: int = 5,
    clinic: str | None = None,
    head: str | None = None,
    backbone: str | None = None,
    progress: Progress = silent,
    **reading: Any,
) -> list["Explanation"]:
    """`examples` is the clinic's labelled notes, in which prototypical patients are looked for."""
    if top < 1:
        raise InputError(f"--top is {top}. Give 1 or more.")
    if out is not None:
        if not str(out).lower().endswith(".html"):
            raise InputError(f"{out}: the name must end in .html.")
        require_writable(Path(out), [".html"], [Path(notes)])
    predictor, how = Predictor(Path(model), head, clinic, backbone), ReadOptions.of(**reading)
    file = predictor.notes_to_predict(Path(notes), how, split)
    chosen, top = (
        notes_in_split(file.notes, split, file.source.name),
        min(top, len(predictor.files.labels)),
    )
    if out is not None and (size := top * sum(note.length for note in chosen)) > MOST_CHARACTERS:
        raise InputError(
            f"{file.source.name}: {len(chosen):,} notes with {top} diagnoses each make a page of "
            f"{size:,} characters, and the limit is {MOST_CHARACTERS:,}. Give fewer notes, or "
            "lower --top."
        )
    labels = predictor.files.labels
    known = None if examples is None else NoteFile(Path(examples), how, labels, keep_texts=False)

    from sponge_core.inference.explanations.explainer import Explainer
    from sponge_core.inference.explanations.page import write_page

    explainer = Explainer(predictor.model, predictor.head, predictor.calibration)
    found = list(explainer.explain(file.read_again(chosen, "explaining notes", progress), top))
    if out is not None:
        codes, typical = {one.code for note in found for one in note.diagnoses}, None
        if known:
            wanted = [note for note in known.notes if note.categories & codes]
            others = known.read_again(wanted, "finding prototypical patients", progress)
            typical = explainer.prototypical(others, codes)
        write_page(Path(out), found, typical, predictor.head)
    return found
