"""Categories for diagnoses in words, from the clinic's own term model and its corrections."""

import logging
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from sponge_core.codes.resolver import Resolver
from sponge_core.data.corrections import Corrections
from sponge_core.data.labelling import CORRECTED, MODEL_LABELLED, UNSURE, CodeLabel
from sponge_core.data.read_options import ReadOptions
from sponge_core.tables.files import STANDARD_INPUT
from sponge_core.term_normalization.files import TermFiles, read_term_model_info
from sponge_core.term_normalization.spelling import fold_spelling


class _Guess(NamedTuple):
    code: str
    title: str
    score: float


def corrections_of(notes: Path, reading: ReadOptions) -> Path | None:
    """By default beside the notes, so that every command and the node find the same."""
    if reading.corrections or str(notes) == STANDARD_INPUT:
        return reading.corrections
    return (whole := notes.resolve()).with_name(f"{whole.name}.corrections.csv")


def label_phrases(
    phrases: Mapping[str, int], notes: Path, reading: ReadOptions, resolver: Resolver
) -> dict[str, CodeLabel]:
    """`phrases` has the number of notes of each. New ones that are unsure go to the corrections."""
    assert reading.term_model is not None
    about = read_term_model_info(reading.term_model)
    corrections = Corrections(corrections_of(notes, reading), resolver)
    counts, spellings = Counter[str](), dict[str, str]()
    for phrase in sorted(phrases):
        counts[spellings.setdefault(fold_spelling(phrase), phrase)] += phrases[phrase]
    backbone = reading.term_backbone and str(reading.term_backbone)
    guesses = _guesses(reading.term_model, str(about.digests), backbone, tuple(counts))
    found, unsure = {}, []
    for (key, phrase), guess in zip(spellings.items(), guesses, strict=True):
        if key in corrections.given:
            found[key] = CodeLabel(CORRECTED, corrections.given[key] or ())
        elif guess.score >= about.threshold and (resolved := resolver.resolve(guess.code)):
            found[key] = CodeLabel(MODEL_LABELLED, resolved.categories)
        else:
            found[key] = CodeLabel(UNSURE)
            row = {"term": phrase, "suggestion": guess.code, "title": guess.title}
            unsure.append({**row, "score": round(guess.score, 2), "notes": counts[phrase]})
    try:
        corrections.add(sorted(unsure, key=lambda row: -counts[str(row["term"])]))
    except OSError as error:
        logging.getLogger("sponge").warning(
            "The file of corrections cannot be written: %s. Name another as `corrections` "
            "(--corrections).",
            error.strerror,
        )
    return {phrase: found[fold_spelling(phrase)] for phrase in phrases}


@lru_cache(maxsize=4)
def _guesses(
    folder: Path, digests: str, backbone: str | None, phrases: tuple[str, ...]
) -> list[_Guess]:
    """A node reads its notes for every job. On one thread, every process finds the same."""
    from sponge_core.backbone.hardware import using_threads
    from sponge_core.term_normalization.model import TermModel

    if not phrases:
        return []
    with using_threads(1):
        model = TermModel(TermFiles.load(folder), backbone)
        scores, rows = model.best(phrases, 1)
    concepts = model.files.concepts
    codes = (concepts.codes[row] for row in rows[:, 0])
    return [
        _Guess(c, concepts.titles[c], float(s)) for c, s in zip(codes, scores[:, 0], strict=True)
    ]
