"""`terms`: training a model from phrases to an ontology's concepts, and using it."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sponge_core.errors import InputError
from sponge_core.files import atomic_write, require_new_folder
from sponge_core.progress import Progress, silent
from sponge_core.split_names import SPLITS, Split
from sponge_core.tables.writing import JSON_LINES, require_writable, write_table
from sponge_core.term_normalization.accuracy import Accuracy
from sponge_core.term_normalization.answers import Answer, answers
from sponge_core.term_normalization.examples import Examples, random_splits
from sponge_core.term_normalization.files import TermFiles
from sponge_core.term_normalization.ontology import Ontology, Term
from sponge_core.term_normalization.reader import TermReadOptions, TermRow, read_terms
from sponge_core.term_normalization.settings import TermSettings

if TYPE_CHECKING:
    from sponge_core.term_normalization.comparison import Trial

Place = str | PathLike[str]


@dataclass(frozen=True)
class TermTraining:
    mode: str
    concepts: int
    ontology_terms: int
    examples: int
    dev: int
    """The terms on which the threshold was chosen. With none it is 0.5."""
    threshold: float
    lacking: dict[str, int]
    """The examples of each code that the ontology lacks. They are left out."""


def train_terms(
    ontology: Place | Sequence[Place],
    out: Place,
    *,
    examples: Place | None = None,
    dev: Place | None = None,
    level: str | int = "full",
    languages: Sequence[str] = (),
    mode: str | None = None,
    form: str = "quick",
    backbone: str | None = None,
    pooling: str | None = None,
    epochs: int | None = None,
    precision: float = 0.9,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Any,
) -> TermTraining:
    """Write a term model to the new folder `out`."""
    mode = mode or ("pre-train" if examples is None else "both")
    own = {"pooling": pooling, "epochs": epochs, "precision": precision, "seed": seed}
    settings = TermSettings.of(mode=mode, form=form, backbone=_located(backbone), **own)
    require_new_folder(Path(out))
    how, terms = TermReadOptions.of(**reading), _ontology(ontology, level, languages)
    given = None if examples is None else Examples.read(Path(examples), how, terms.concepts)
    train, held = (given.of("train", None), given.of("dev")) if given else ([], [])
    if dev is not None:
        held = Examples.read(Path(dev), how, terms.concepts).terms
    if settings.uses_examples and not train:
        raise InputError(f"The mode {mode} needs examples to train on. Give --examples.")

    from sponge_core.term_normalization.model import TermModel

    files = TermModel.train(settings, terms, train, held, progress).files
    files.save(Path(out))
    counts = (len(terms.concepts), len(terms.terms), len(train), len(held))
    return TermTraining(mode, *counts, files.about.threshold, given.lacking if given else {})


def normalize_terms(
    model: Place,
    terms: Place | Sequence[str],
    out: Place | None = None,
    *,
    top: int = 5,
    threshold: float | None = None,
    backbone: str | None = None,
    progress: Progress = silent,
    **reading: Any,
) -> list[Answer]:
    """`terms` is a file, or a list of the terms themselves."""
    if top < 1:
        raise InputError(f"--top is {top}. Give 1 or more.")
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"--threshold is {threshold}. Give a number from 0 to 1.")
    path = Path(terms) if isinstance(terms, str | PathLike) else None
    if out is not None:
        require_writable(Path(out), (".csv", *JSON_LINES), [path] if path else [])
    files, how = TermFiles.load(Path(model)), TermReadOptions.of(**reading)
    listed = () if isinstance(terms, str | PathLike) else enumerate(terms, start=1)
    rows = read_terms(path, how) if path else [TermRow(*one) for one in listed]

    from sponge_core.term_normalization.model import TermModel

    least = files.about.threshold if threshold is None else threshold
    found = list(answers(TermModel(files, backbone), rows, top, least, progress))
    if out is not None:
        write_table(Path(out), Answer._fields, (one._asdict() for one in found))
    return found


def evaluate_terms(
    model: Place,
    examples: Place,
    *,
    split: str | None = None,
    random: bool = False,
    backbone: str | None = None,
    progress: Progress = silent,
    **reading: Any,
) -> Accuracy:
    """With `random`, models like this one are trained on three random splits of `examples`."""
    if split is not None and (random or split not in SPLITS):
        raise InputError("--split is train, dev or test, and does not go with --random-splits.")
    files = TermFiles.load(Path(model))
    given = Examples.read(Path(examples), TermReadOptions.of(**reading), files.concepts)
    chosen = given.terms if split is None else _of_split(given, split, examples)
    settings = files.about.settings
    splits = random_splits(chosen, settings.seed) if random else []

    from sponge_core.term_normalization.comparison import mean_accuracy
    from sponge_core.term_normalization.model import TermModel

    if random:
        settings = settings.model_copy(update={"backbone": backbone or settings.backbone})
        found = mean_accuracy(settings, files.ontology, splits, progress)
    else:
        if split is None and given.of("train"):
            logging.getLogger("sponge").warning("Scoring every split. Give --split test for one.")
        found = TermModel(files, backbone).accuracy(chosen, progress)
    return replace(found, lacking=given.lacking)


def compare_terms(
    ontology: Place | Sequence[Place],
    examples: Place,
    out: Place,
    *,
    test: Place | None = None,
    level: str | int = "full",
    languages: Sequence[str] = (),
    form: str = "quick",
    backbone: str | None = None,
    pooling: str | None = None,
    epochs: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Any,
) -> list["Trial"]:
    """Every mode by language, to `modes.csv` and `modes.png` in the folder `out`."""
    own = {"pooling": pooling, "epochs": epochs, "seed": seed}
    settings = TermSettings.of(form=form, backbone=_located(backbone), **own)
    require_writable(table := Path(out, "modes.csv"), [".csv"], [Path(examples)])
    how, terms = TermReadOptions.of(**reading), _ontology(ontology, level, languages)
    given = Examples.read(Path(examples), how, terms.concepts)
    held = (
        given.of("test") if test is None else Examples.read(Path(test), how, terms.concepts).terms
    )
    if held and not given.of("train", None):
        raise InputError(f"{examples}: no row is of the train split. Add some.")
    splits = [(given.of("train", None), held)] if held else random_splits(given.terms, seed)

    from sponge_core.term_normalization.comparison import plot_png, trials

    found = list(trials(settings, terms, splits, progress))
    rows = [{"mode": t.mode, "languages": t.languages, **asdict(t.accuracy)} for t in found]
    write_table(table, ("mode", "languages", "all", "seen", "unseen", "top_5"), rows)
    with atomic_write(table.with_suffix(".png")) as stream:
        stream.write(plot_png(found))
    return found


def _ontology(
    sources: Place | Sequence[Place], level: str | int, languages: Sequence[str]
) -> Ontology:
    names = [str(one) for one in ([sources] if isinstance(sources, str | PathLike) else sources)]
    wanted = [languages] if isinstance(languages, str) else languages
    return Ontology.read(names, str(level).lower()).spoken_in(wanted)


def _of_split(given: Examples, split: Split, path: Place) -> list[Term]:
    if not (chosen := given.of(split)):
        raise InputError(f"{path}: no row is of the {split} split. Leave out --split.")
    return chosen


def _located(backbone: str | None) -> str | None:
    """A folder must be found again from anywhere."""
    folder = Path(backbone or "").expanduser()
    return str(folder.resolve()) if backbone and folder.is_dir() else backbone
