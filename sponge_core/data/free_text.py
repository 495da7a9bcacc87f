"""Labelling diagnoses in words with a clinic's term model, and keeping its file of corrections."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path

from sponge_core.codes.cells import read_cell
from sponge_core.codes.code_label import CORRECTED, MODEL_LABELLED, UNSURE, CodeLabel
from sponge_core.codes.parsing import ANOTHER_SYSTEM, FREE_TEXT, UNKNOWN_VERSION, Code
from sponge_core.codes.resolver import Resolver
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError
from sponge_core.placeholders import is_placeholder
from sponge_core.tables.files import InputFile
from sponge_core.tables.reader import read_rows
from sponge_core.tables.rows import ExpectedHeader, normalize_header
from sponge_core.tables.writing import write_table
from sponge_core.term_normalization.files import TermFiles, read_term_model_info
from sponge_core.term_normalization.spelling import fold_spelling

_NO_DIAGNOSIS = "none"
_COLUMNS = ("term", "code", "suggestion", "title", "score", "notes")
# A comma is no separator here, since a diagnosis in words often contains one.
_SEPARATOR = re.compile(r"""[;|\n\r\t]+|^\[\s*['"]|['"]\s*,\s*['"]|['"]\s*\]$""")
_DOTTED = re.compile(r"[^\W\d_]\d\d\.\d")


def label_phrases(
    note_counts: Mapping[str, int], notes: Path, reading: ReadOptions, resolver: Resolver
) -> dict[str, CodeLabel]:
    """Label each phrase in `note_counts`, and list the unsure ones for the clinic to correct."""
    assert reading.term_model is not None
    model_info = read_term_model_info(reading.term_model)
    corrections = _Corrections(reading.corrections_for(notes), resolver)
    counts, spellings = Counter[str](), dict[str, str]()
    for phrase in sorted(note_counts):
        counts[spellings.setdefault(fold_spelling(phrase), phrase)] += note_counts[phrase]
    backbone = reading.term_backbone and str(reading.term_backbone)
    guesses = _guess_codes(reading.term_model, str(model_info.digests), backbone, tuple(counts))
    labels, unsure = {}, []
    for (key, phrase), (code, title, score) in zip(spellings.items(), guesses, strict=True):
        if key in corrections.categories:
            labels[key] = CodeLabel(CORRECTED, corrections.categories[key] or ())
        elif score >= model_info.threshold and (resolved := resolver.resolve(code)):
            labels[key] = CodeLabel(MODEL_LABELLED, resolved.categories)
        else:
            labels[key] = CodeLabel(UNSURE)
            row = {"term": phrase, "suggestion": code, "title": title}
            unsure.append({**row, "score": round(score, 2), "notes": counts[phrase]})
    try:
        corrections.add(sorted(unsure, key=lambda row: -counts[str(row["term"])]))
    except OSError as error:
        logging.getLogger("sponge").warning(
            "The file of corrections cannot be written: %s. Name another as `corrections` "
            "(--corrections).",
            error.strerror,
        )
    return {phrase: labels[fold_spelling(phrase)] for phrase in note_counts}


@lru_cache(maxsize=4)
def _guess_codes(
    folder: Path, digests: str, backbone: str | None, phrases: tuple[str, ...]
) -> list[tuple[str, str, float]]:
    """Return each phrase's best code, with its title and score.

    A node reads its notes for every job, so the result is cached by the model's `digests`. The
    model runs on one thread, so that every process finds the same scores.
    """
    from sponge_core.backbone.hardware import using_threads
    from sponge_core.term_normalization.model import TermModel

    if not phrases:
        return []
    with using_threads(1):
        model = TermModel(TermFiles.load(folder), backbone)
        scores, rows = model.top_concepts(phrases, 1)
    concepts = model.files.concepts
    codes = (concepts.codes[row] for row in rows[:, 0])
    return [(c, concepts.titles[c], float(s)) for c, s in zip(codes, scores[:, 0], strict=True)]


class _Corrections:
    """The CSV in which a clinic gives codes to unsure phrases. Sponge only ever adds rows to it."""

    def __init__(self, path: Path | None, resolver: Resolver) -> None:
        self._path = path
        self._rows: list[dict[str, object]] = []
        self.categories: dict[str, tuple[str, ...] | None] = {}
        """The categories of each corrected phrase, folded. None means that it is no diagnosis."""
        if path and path.exists():
            self._read(path, resolver)

    def add(self, unsure: Iterable[Mapping[str, object]]) -> None:
        """Append the phrases that the file lacks, keeping its rows and any further columns."""
        listed = set(map(_folded_term, self._rows))
        new_rows = [row for row in unsure if _folded_term(row) not in listed]
        if new_rows and self._path:
            columns = dict.fromkeys((*_COLUMNS, *(name for row in self._rows for name in row)))
            write_table(self._path, list(columns), [*self._rows, *new_rows], private=True)

    def _read(self, path: Path, resolver: Resolver) -> None:
        wanted = "'term' and 'code'. Give the file of corrections those two columns."
        first_rows: dict[str, int] = {}
        for row in read_rows(InputFile.at(path), ExpectedHeader({"term", "code"}.issubset, wanted)):
            names = (key if (key := normalize_header(n)) in _COLUMNS else n for n in row.names)
            cells = dict(zip(names, row.cells, strict=False))
            self._rows.append(cells)
            if typed := str(cells.get("code") or "").strip():
                term, where = _folded_term(cells), f"{path}, row {row.number}"
                categories = _typed_categories(typed, resolver, where)
                first = first_rows.setdefault(term, row.number)
                if self.categories.setdefault(term, categories) != categories:
                    raise InputError(
                        f"{where}: the term of row {first}, but another code. Keep one."
                    )


def _folded_term(row: Mapping[str, object]) -> str:
    return fold_spelling(str(row.get("term") or ""))


def _typed_categories(typed: str, resolver: Resolver, where: str) -> tuple[str, ...] | None:
    if typed.lower() == _NO_DIAGNOSIS:
        return None
    codes = read_cell(typed, UNKNOWN_VERSION, resolver)
    categories = resolver.categories_of(code for code in codes if not code.skipped)
    if categories is None:
        raise InputError(
            f"{where}: the code has no category. Give an ICD code or a category, or "
            f"{_NO_DIAGNOSIS}, or leave it blank."
        )
    return categories


def phrases_in(cell: str, version: int, resolver: Resolver) -> Iterator[Code]:
    """Yield a cell's codes, and each piece that has none as a code of version `FREE_TEXT`."""
    for piece in phrase_pieces(cell):
        codes = read_cell(piece, version, resolver)
        if any(_is_plainly_a_code(code, resolver) for code in codes if not code.skipped):
            yield from codes
        elif not is_placeholder(piece) and any(map(str.isalnum, piece)):
            yield Code(piece, FREE_TEXT)


def phrase_pieces(cell: str) -> Iterator[str]:
    """Yield the parts of a cell that are one diagnosis each, with single spaces."""
    return (" ".join(part.split()) for part in _SEPARATOR.split(cell))


def _is_plainly_a_code(code: Code, resolver: Resolver) -> bool:
    is_foreign = code.version == ANOTHER_SYSTEM and " " not in code.text and code.text[-1].isdigit()
    return bool(is_foreign or _DOTTED.match(code.text) or resolver.by_version(code))
