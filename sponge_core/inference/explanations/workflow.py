"""`explain`: a page of each note's likely diagnoses and the words behind them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from sponge_core.data.notes import NoteFile
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError
from sponge_core.files import StrPath
from sponge_core.inference.predictor import Predictor
from sponge_core.progress import Progress, silent
from sponge_core.tables.replacing import require_replaceable
from sponge_core.tables.writing import require_writable

if TYPE_CHECKING:
    from sponge_core.inference.explanations.explainer import Explanation

MOST_CHARACTERS = 50_000_000
"""The most text on a page, which repeats a note for each diagnosis. More stalls a browser."""
_PAGE_TITLE = "<title>Sponge explanations</title>"


def explain(
    model: StrPath,
    notes: StrPath,
    out: StrPath | None = None,
    *,
    examples: StrPath | None = None,
    split: str | None = None,
    top: int = 5,
    clinic: str | None = None,
    head: str | None = None,
    backbone: str | None = None,
    progress: Progress = silent,
    **reading: Any,
) -> list["Explanation"]:
    """Return each note's `top` diagnoses with the words behind them, and write any page `out`.

    `examples` is a file of labelled notes, from which the page shows prototypical patients.
    """
    if top < 1:
        raise InputError(f"--top is {top}. Give 1 or more.")
    if out is not None:
        if not str(out).lower().endswith(".html"):
            raise InputError(f"{out}: the name must end in .html.")
        require_writable(Path(out), [".html"], [Path(notes)])
        require_replaceable(Path(out), lambda start: _PAGE_TITLE in start.partition("<style>")[0])
    predictor = Predictor(Path(model), head, clinic, backbone)
    labels, options = predictor.files.labels, ReadOptions.of(**reading)
    file = predictor.open_notes(Path(notes), options, split)
    chosen = file.notes_in(split, usable=False)
    top = min(top, len(labels))
    size = top * sum(note.length for note in chosen)
    if out is not None and size > MOST_CHARACTERS:
        raise InputError(
            f"{file.source.name}: {len(chosen):,} notes with {top} diagnoses each make a page of "
            f"{size:,} characters, and the limit is {MOST_CHARACTERS:,}. Give fewer notes, or "
            "lower --top."
        )
    known = None
    if examples is not None:
        known = NoteFile(Path(examples), options, labels, keep_texts=False)

    from sponge_core.inference.explanations.explainer import Explainer
    from sponge_core.inference.explanations.page import write_page

    explainer = Explainer(predictor.model, predictor.head, predictor.calibration)
    with_texts = file.with_texts_of(chosen, "explaining notes", progress)
    explained = [explainer.explain(note, top) for note in with_texts]
    if out is not None:
        typical = None
        if known:
            codes = {diagnosis.code for note in explained for diagnosis in note.diagnoses}
            wanted = [note for note in known.notes if note.categories & codes]
            others = known.with_texts_of(wanted, "finding prototypical patients", progress)
            typical = explainer.prototypical(others, codes)
        write_page(Path(out), explained, typical, predictor.head)
    return explained
