"""`sponge data import`: checking its options, and writing a source's notes as JSON Lines."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from sponge_core.codes.ccsr import ccsr_map
from sponge_core.codes.labels import LabelSpace
from sponge_core.data.importers.base import ImportRequest
from sponge_core.data.importers.code_systems import CodeSystems
from sponge_core.data.importers.corpora import codiesp, published_split, rumedprime, texts
from sponge_core.data.importers.fhir.documents import fhir
from sponge_core.data.importers.mimic import mimic
from sponge_core.data.importers.omop import omop
from sponge_core.data.importers.run import ImportRun, ImportSummary
from sponge_core.data.notes import resolver_for
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError, suggestion
from sponge_core.files import StrPath
from sponge_core.reading_rules import CURRENT_RULES, FIRST_RULES, Rules
from sponge_core.tables.files import InputFile, list_files
from sponge_core.tables.rows import LONGEST_ROW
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

_OTHER_NAMES = {"mimic-iv": "mimic", "mimic4": "mimic", "mimiciv": "mimic", "distemist": "brat"}
_ALWAYS_WRITTEN = {"id", "text", "codes"}
_SOMETIMES_WRITTEN = {
    "patient_id",
    "split",
    "language",
    "icd_version",
    "code_system",
    "source_codes",
}


def import_data(
    source: str,
    paths: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    recipe: str = "default",
    language: str | None = None,
    full_text: bool = False,
    code_systems: Mapping[str, int | str] | None = None,
    **reading: Any,
) -> ImportSummary:
    """Write the notes of a named source, which lies in `paths`, to `out` as JSON Lines.

    `out` must be new, or the file of an earlier import. `code_systems` gives the ICD version, 9 or
    10, of FHIR code systems or OMOP vocabularies whose names Sponge does not know.
    """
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
    if code_systems and name not in ("fhir", "omop"):
        raise InputError("--code-system is only for fhir and omop. Leave it out.")
    tables = filter(None, (*options.diagnoses, options.own_codes, options.ccsr_file))
    require_writable(out, JSON_LINES, [*inputs, *tables])
    _require_replaceable(out)
    # An earlier output may lie in the source's folder.
    files = [f for p in inputs for f in list_files(p) if Path(f.name).resolve() != out.resolve()]
    place, published = ", ".join(map(str, inputs)), recipe == "published"
    # The published labels must stay as they are, whatever later rules make of a code.
    rules: Rules = FIRST_RULES if published else CURRENT_RULES
    labels = LabelSpace.of_ccsr(ccsr=ccsr_map(options.ccsr_file)).with_rules(rules)
    resolver, systems = resolver_for(options, labels), CodeSystems(code_systems or {})
    request = ImportRequest(place, files, options, resolver, systems, language, full_text)
    splits = published_split(request) if published and name == "codiesp" else None
    run = ImportRun(SOURCES[name], request, published, splits)
    write_table(out, (), run.rows())
    if (options.diagnoses or options.columns) and name not in ("brat", "texts"):
        run.summary.warnings.append(
            f"--diagnoses and --column are not used: {name} has a fixed layout."
        )
    return run.summary


def _require_replaceable(out: Path) -> None:
    """Refuse to replace a file unless it is empty, or starts with a record that imports write."""
    if not out.exists() or (out.is_file() and not out.stat().st_size):
        return
    try:
        with InputFile.at(out).open() as stream:
            record = json.loads(stream.readline(LONGEST_ROW))
        is_import = record.keys() - _SOMETIMES_WRITTEN == _ALWAYS_WRITTEN
    except (ValueError, AttributeError, RecursionError):
        is_import = False
    if not is_import:
        raise InputError(f"{out} exists, and is not an earlier import. Name a new file.")


def _require_choice(what: str, choice: str, choices: Sequence[str]) -> None:
    if choice not in choices:
        hint = suggestion(choice, choices) or f" Choose from: {', '.join(choices)}."
        raise InputError(f"There is no {what} '{choice}'.{hint}")
