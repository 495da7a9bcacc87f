"""`data import`: from a named source to one file of JSON Lines."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from sponge_core.codes.parsing import Code, codes_as_fields
from sponge_core.data.entries import few_enough, note_text
from sponge_core.data.importers.base import Imported, Request, Source
from sponge_core.data.importers.corpora import codiesp, published_split, rumedprime
from sponge_core.data.importers.fhir import fhir
from sponge_core.data.importers.mimic import mimic
from sponge_core.data.importers.omop import omop
from sponge_core.data.importers.text_folders import texts
from sponge_core.data.notes import resolver_for
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError, suggestion
from sponge_core.split_names import SPLITS
from sponge_core.tables.files import list_files
from sponge_core.tables.writing import JSON_LINES, require_writable, write_table

SOURCES: dict[str, Source] = {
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
"""Of a category that the published recipe keeps."""

_OTHER_NAMES = {"mimic-iv": "mimic", "mimic4": "mimic", "mimiciv": "mimic", "distemist": "brat"}


@dataclass
class ImportSummary:
    notes: int = 0
    """That were written."""
    notes_with_a_category: int = 0
    patients: int = 0
    codes: int = 0
    codes_with_a_category: int = 0
    categories: int = 0
    splits: dict[str, int] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def import_notes(
    source: str,
    paths: Sequence[Path],
    out: Path,
    reading: ReadOptions,
    recipe: str = "default",
    language: str | None = None,
    full_text: bool = False,
) -> ImportSummary:
    name = _OTHER_NAMES.get(source.lower(), source.lower())
    _require_choice("source", name, list(SOURCES))
    _require_choice("recipe", recipe, RECIPES)
    if full_text and name != "mimic":
        raise InputError("--full-text is only for mimic. Every other source is read whole.")
    if language and name not in ("codiesp", "brat", "texts"):
        raise InputError("--language is only for codiesp, brat and texts. Leave it out.")
    require_writable(out, JSON_LINES, paths)
    # An earlier output may lie in the source's folder.
    files = [
        f for path in paths for f in list_files(path) if Path(f.name).absolute() != out.absolute()
    ]
    request = Request(paths, files, reading, resolver_for(reading, None), language, full_text)
    importer = _Importer(name, request, recipe == "published")
    write_table(out, (), importer.rows())
    return importer.summary


class _Importer:
    def __init__(self, name: str, request: Request, published: bool) -> None:
        self.source, self.request, self.published = SOURCES[name], request, published
        self.splits = published_split(request) if published and name == "codiesp" else None
        self.summary = ImportSummary()
        self._categories = cache(self._categories_of)

    def rows(self) -> Iterator[Mapping[str, object]]:
        summary, left_out = self.summary, self.request.left_out
        kept = self._common_categories() if self.published else None
        patients, splits, seen = set(), Counter[str | None](), set[str]()
        for note in self._notes():
            each = list(map(self._categories, note.codes))
            categories = set().union(*each)
            summary.codes += len(each)
            summary.codes_with_a_category += len(each) - each.count(())
            labels = codes_as_fields(note.codes)
            if kept is not None:
                categories &= kept
                labels = {
                    "codes": sorted(categories),
                    "source_codes": sorted(c.text for c in note.codes),
                }
                if not categories:
                    left_out["Notes that the recipe leaves with no category"] += 1
                    continue
            summary.notes += 1
            summary.notes_with_a_category += bool(categories)
            patients.add(note.patient_id or note.id)
            splits[note.split] += 1
            seen |= categories
            about = {"patient_id": note.patient_id, "split": note.split, "language": note.language}
            yield {
                "id": note.id,
                **{k: v for k, v in about.items() if v},
                "text": note.text,
                **labels,
            }
        summary.left_out = {what: count for what, count in left_out.items() if count}
        if not summary.notes:
            why = "; ".join(f"{what}: {count}" for what, count in summary.left_out.items())
            raise InputError(
                f"{self.request.place}: there is no note to import. {why or 'It is empty'}."
            )
        summary.patients, summary.categories = len(patients), len(seen)
        summary.splits = {split: splits[split] for split in SPLITS if splits[split]}
        summary.warnings = [
            f"Some text is not UTF-8, and was read as {one}. If that is wrong, give --encoding."
            for one in sorted(self.request.guessed)
        ]

    def _notes(self) -> Iterator[Imported]:
        left_out, seen = self.request.left_out, dict[str, int]()
        left_out.clear()
        for number, note in enumerate(self.source(self.request), start=1):
            where = f"{self.request.place}, note {number}"
            name, text = note.id.strip() or f"note {number}", note_text(note.text, where)
            if not text:
                left_out["Empty notes"] += 1
            elif self.splits is not None and name not in self.splits:
                left_out["Cases that the published split lacks"] += 1
            elif name not in seen:
                seen[name] = hash(text)
                split = self.splits[name] if self.splits else note.split
                yield Imported(
                    name, note.patient_id, text, few_enough(note.codes, where), split, note.language
                )
            elif seen[name] == hash(text):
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

    def _categories_of(self, code: Code) -> tuple[str, ...]:
        resolver = self.request.resolver
        readings = () if resolver.is_ruled_out(code) else resolver.readings(code).values()
        allowed = (one for one in readings if not self.published or one.way in ("exact", "own"))
        return next((one.categories for one in allowed), ())


def _require_choice(what: str, given: str, choices: Sequence[str]) -> None:
    if given not in choices:
        hint = suggestion(given, choices) or f" Choose from: {', '.join(choices)}."
        raise InputError(f"There is no {what} '{given}'.{hint}")
