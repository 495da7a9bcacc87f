"""The rows that `normalize` gives."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from sponge_core.progress import Progress
from sponge_core.term_normalization.reader import TermRow
from sponge_core.term_normalization.spelling import fold_spelling

if TYPE_CHECKING:
    from sponge_core.term_normalization.model import TermModel


class Answer(NamedTuple):
    """One concept of one term. A term that gets none has one row, with the `reason`."""

    term: str
    code: str | None
    title: str | None
    score: float | None
    rank: int | None
    reason: str | None
    id: str


def answers(
    model: "TermModel", rows: Sequence[TermRow], top: int, threshold: float, progress: Progress
) -> Iterator[Answer]:
    """A row with no id of its own gets its number among the rows."""
    codes, titles = model.files.concepts.codes, model.files.concepts.titles
    terms = [term for term in dict.fromkeys(row.term for row in rows) if fold_spelling(term)]
    scores, concepts = (
        (own.tolist() for own in model.best(terms, top, progress)) if terms else ([], [])
    )
    places = {term: place for place, term in enumerate(terms)}
    for number, row in enumerate(rows, start=1):
        name, place = row.id or str(number), places.get(row.term)
        if place is None:
            yield Answer(row.term, None, None, None, None, "empty term", name)
        elif (best := scores[place][0]) < threshold:
            reason = f"unsure: the best score is under {threshold:.3f}"
            yield Answer(row.term, None, None, round(best, 6), None, reason, name)
        else:
            for rank, (score, one) in enumerate(
                zip(scores[place], concepts[place], strict=True), 1
            ):
                yield Answer(
                    row.term, codes[one], titles[codes[one]], round(score, 6), rank, None, name
                )
