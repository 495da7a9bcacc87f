"""`sponge data import`: running a source's importer, and writing its notes as JSON Lines."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

from sponge_core.codes.parsing import Code, codes_as_fields
from sponge_core.data.importers.base import ImportedNote, ImportRequest
from sponge_core.data.importers.corpora import codiesp, published_split, rumedprime, texts
from sponge_core.data.importers.fhir import fhir
from sponge_core.data.importers.mimic import mimic
from sponge_core.data.importers.omop import omop
from sponge_core.data.limits import distinct_codes, normalize_note
from sponge_core.data.notes import resolver_for
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError, suggestion
from sponge_core.files import StrPath
from sponge_core.split_names import SPLITS
from sponge_core.tables.files import list_files
from sponge_core.tables.writing import JSON_LINES, require_writable, write_table

SOURCES = {
    "mimic": mimic,
    "codiesp": codiesp,
    "rumedprime": rumedprime,
    "brat": texts,
    "texts": texts,
    "fhir": fhir,
    "omop": omop,
}
RECIPES = ("default", "published")
FEWEST_NOTES = 4
"""The notes that a category needs for the published recipe to keep it."""

_OTHER_NAMES = {"mimic-iv": "mimic", "mimic4": "mimic", "mimiciv": "mimic", "distemist": "brat"}


@dataclass
class ImportSummary:
    """Counts of what an import wrote, and of what it left out."""

    notes: int = 0
    notes_with_a_category: int = 0
    patients: int = 0
    codes: int = 0
    codes_with_a_category: int = 0
    categories: int = 0
    splits: dict[str, int] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def import_data(
    source: str,
    paths: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    recipe: str = "default",
    language: str | None = None,
    full_text: bool = False,
    **reading: Any,
) -> ImportSummary:
    """Write the notes of a named source, which lies in `paths`, to `out` as JSON Lines."""
    if reading.get("term_model"):
        raise InputError("`data import` reads codes, and takes no `term_model`. Leave it out.")
    options, out = ReadOptions.of(**reading), Path(out)
    inputs = [Path(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]
    name = _OTHER_NAMES.get(source.lower(), source.lower())
    _require_choice("source", name, list(SOURCES))
    _require_choice("recipe", recipe, RECIPES)
    if full_text and name != "mimic":
        raise InputError("--full-text is only for mimic. Every other source is read whole.")
    if language and name not in ("codiesp", "brat", "texts"):
        raise InputError("--language is only for codiesp, brat and texts. Leave it out.")
    require_writable(out, JSON_LINES, inputs)
    # An earlier output may lie in the source's folder.
    files = [f for p in inputs for f in list_files(p) if Path(f.name).absolute() != out.absolute()]
    place, resolver = ", ".join(map(str, inputs)), resolver_for(options, None)
    request = ImportRequest(place, files, options, resolver, language, full_text)
    run = _ImportRun(name, request, published=recipe == "published")
    write_table(out, (), run.rows())
    return run.summary


class _ImportRun:
    """One import, which checks and counts an importer's notes on their way to the output.

    The `published` recipe (Papaioannou et al., LREC 2022) keeps only exact, common categories.
    """

    def __init__(self, name: str, request: ImportRequest, published: bool) -> None:
        self._importer, self._request, self._published = SOURCES[name], request, published
        self._splits = published_split(request) if published and name == "codiesp" else None
        self._categories = cache(self._find_categories)
        self.summary = ImportSummary()

    def rows(self) -> Iterator[Mapping[str, object]]:
        """Yield the records to write, and fill in `summary`."""
        summary, request = self.summary, self._request
        kept = self._common_categories() if self._published else None
        patients, splits, all_categories = set(), Counter[str | None](), set[str]()
        for note in self._notes():
            per_code = list(map(self._categories, note.codes))
            categories = set().union(*per_code)
            summary.codes += len(per_code)
            summary.codes_with_a_category += sum(map(bool, per_code))
            labels = codes_as_fields(note.codes)
            if kept is not None:
                categories &= kept
                source_codes = sorted(code.text for code in note.codes)
                labels = {"codes": sorted(categories), "source_codes": source_codes}
                if not categories:
                    request.left_out["Notes that the recipe leaves with no category"] += 1
                    continue
            summary.notes += 1
            summary.notes_with_a_category += bool(categories)
            patients.add(note.patient_id or note.id)
            splits[note.split] += 1
            all_categories |= categories
            about = {"patient_id": note.patient_id, "split": note.split, "language": note.language}
            about = {key: value for key, value in about.items() if value}
            yield {"id": note.id, **about, "text": note.text, **labels}
        summary.left_out = {what: count for what, count in request.left_out.items() if count}
        if not summary.notes:
            why = "; ".join(f"{what}: {count}" for what, count in summary.left_out.items())
            raise InputError(
                f"{request.place}: there is no note to import. {why or 'It is empty'}."
            )
        summary.patients, summary.categories = len(patients), len(all_categories)
        summary.splits = {split: splits[split] for split in SPLITS if splits[split]}
        summary.warnings = [
            f"Some text is not UTF-8, and was read as {name}. If that is wrong, give --encoding."
            for name in sorted(request.guessed_encodings)
        ]

    def _notes(self) -> Iterator[ImportedNote]:
        """Run the importer, and yield its notes normalized, without empty notes and copies."""
        left_out, text_hashes = self._request.left_out, dict[str, int]()
        left_out.clear()
        for number, note in enumerate(self._importer(self._request), start=1):
            where = f"{self._request.place}, note {number}"
            note_id, text = note.id.strip() or f"note {number}", normalize_note(note.text, where)
            if not text:
                left_out["Empty notes"] += 1
            elif self._splits is not None and note_id not in self._splits:
                left_out["Cases that the published split lacks"] += 1
            elif note_id not in text_hashes:
                text_hashes[note_id] = hash(text)
                split = self._splits[note_id] if self._splits else note.split
                codes = distinct_codes(note.codes, where)
                yield note._replace(id=note_id, text=text, codes=codes, split=split)
            elif text_hashes[note_id] == hash(text):
                left_out["Copies of a note"] += 1
            else:
                raise InputError(
                    f"{where}: an earlier note has the same id, but another text. Give each its "
                    "own id, or keep each language in a folder named by its code, such as en."
                )

    def _common_categories(self) -> set[str]:
        counts = Counter[str]()
        for note in self._notes():
            counts.update(set().union(*map(self._categories, note.codes)))
        return {category for category, count in counts.items() if count >= FEWEST_NOTES}

    def _find_categories(self, code: Code) -> tuple[str, ...]:
        resolver = self._request.resolver
        matches = () if resolver.is_ruled_out(code) else resolver.by_version(code).values()
        allowed = (m for m in matches if not self._published or m.way in ("exact", "own"))
        return next((match.categories for match in allowed), ())


def _require_choice(what: str, choice: str, choices: Sequence[str]) -> None:
    if choice not in choices:
        hint = suggestion(choice, choices) or f" Choose from: {', '.join(choices)}."
        raise InputError(f"There is no {what} '{choice}'.{hint}")
