"""The public functions behind `sponge terms`. Each checks its inputs before importing torch."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sponge_core.errors import InputError
from sponge_core.files import StrPath, require_new_folder
from sponge_core.progress import Progress, silent
from sponge_core.split_names import SPLITS
from sponge_core.tables.replacing import require_replaceable, require_table_output
from sponge_core.tables.writing import write_table
from sponge_core.term_normalization.accuracy import Accuracy
from sponge_core.term_normalization.answer import Answer
from sponge_core.term_normalization.files import TermFiles
from sponge_core.term_normalization.ontology import Ontology
from sponge_core.term_normalization.reader import Examples, TermReadOptions, TermRow, read_terms
from sponge_core.term_normalization.settings import TermSettings

if TYPE_CHECKING:
    from sponge_core.term_normalization.comparison import Trial

_TRIAL_COLUMNS = ("mode", "languages", "all", "seen", "unseen", "top_5")


@dataclass(frozen=True)
class TermTraining:
    """What `train_terms` trained on, and the score below which the model abstains."""

    mode: str
    concepts: int
    ontology_terms: int
    examples: int
    dev: int
    """The number of terms on which the threshold was chosen. Without any, the threshold is 0.5."""
    threshold: float
    lacking: dict[str, int]
    """For each code that the ontology lacks, the number of examples that were left out."""


def train_terms(
    ontology: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    examples: StrPath | None = None,
    dev: StrPath | None = None,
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
    """Train a model that maps terms to the ontology's concepts, into the new folder `out`."""
    mode = mode or ("pre-train" if examples is None else "both")
    tuning = {"pooling": pooling, "epochs": epochs, "precision": precision, "seed": seed}
    settings = TermSettings.of(backbone, mode=mode, form=form, **tuning)
    require_new_folder(Path(out))
    options = TermReadOptions.of(**reading)
    terminology = _read_ontology(ontology, level, languages)
    concepts = terminology.concepts
    labelled = Examples() if examples is None else Examples.read(Path(examples), options, concepts)
    train, dev_terms = labelled.in_splits("train", None), labelled.in_splits("dev")
    if dev is not None:
        dev_terms = Examples.read(Path(dev), options, concepts).terms
    if settings.uses_examples and not train:
        raise InputError(f"The mode {mode} needs examples to train on. Give --examples.")

    from sponge_core.term_normalization.model import TermModel

    files = TermModel.train(settings, terminology, train, dev_terms, progress).files
    files.save(Path(out))
    counts = (len(concepts), len(terminology.terms), len(train), len(dev_terms))
    return TermTraining(mode, *counts, files.info.threshold, labelled.lacking)


def normalize_terms(
    model: StrPath,
    terms: StrPath | Sequence[str],
    out: StrPath | None = None,
    *,
    top: int = 5,
    threshold: float | None = None,
    backbone: str | None = None,
    progress: Progress = silent,
    **reading: Any,
) -> list[Answer]:
    """Return the `top` concepts of each term. `terms` is a file, or a list of the terms."""
    if top < 1:
        raise InputError(f"--top is {top}. Give 1 or more.")
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"--threshold is {threshold}. Give a number from 0 to 1.")
    if out is not None:
        inputs = [Path(terms)] if isinstance(terms, str | PathLike) else []
        require_table_output(Path(out), Answer._fields, inputs)
    files, options = TermFiles.load(Path(model)), TermReadOptions.of(**reading)
    if isinstance(terms, str | PathLike):
        rows = read_terms(Path(terms), options)
    else:
        rows = [TermRow(number, term) for number, term in enumerate(terms, start=1)]

    from sponge_core.term_normalization.model import TermModel

    threshold = files.info.threshold if threshold is None else threshold
    answers = list(TermModel(files, backbone).normalize(rows, top, threshold, progress))
    if out is not None:
        write_table(Path(out), Answer._fields, (answer._asdict() for answer in answers))
    return answers


def evaluate_terms(
    model: StrPath,
    examples: StrPath,
    *,
    split: str | None = None,
    random: bool = False,
    backbone: str | None = None,
    progress: Progress = silent,
    **reading: Any,
) -> Accuracy:
    """Measure a model's accuracy. With `random`, retrain it on three random splits instead."""
    if split is not None and (random or split not in SPLITS):
        raise InputError("--split is train, dev or test, and does not go with --random-splits.")
    files = TermFiles.load(Path(model))
    labelled = Examples.read(Path(examples), TermReadOptions.of(**reading), files.concepts)
    if not (terms := labelled.terms if split is None else labelled.in_splits(split)):
        raise InputError(f"{examples}: no row is of the {split} split. Leave out --split.")
    settings = files.info.settings
    splits = labelled.random_splits(settings.seed) if random else []

    from sponge_core.term_normalization.comparison import mean_accuracy
    from sponge_core.term_normalization.model import TermModel

    if random:
        settings = settings.model_copy(update={"backbone": backbone or settings.backbone})
        accuracy = mean_accuracy(settings, files.ontology, splits, progress)
    else:
        if split is None and labelled.in_splits("train"):
            logging.getLogger("sponge").warning("Scoring every split. Give --split test for one.")
        accuracy = TermModel(files, backbone).accuracy(terms, progress)
    return replace(accuracy, lacking=labelled.lacking)


def compare_terms(
    ontology: StrPath | Sequence[StrPath],
    examples: StrPath,
    out: StrPath,
    *,
    test: StrPath | None = None,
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
    """Score every mode by language, and write `modes.csv` and `modes.png` to the folder `out`."""
    settings = TermSettings.of(backbone, form=form, pooling=pooling, epochs=epochs, seed=seed)
    table, plot = Path(out, "modes.csv"), Path(out, "modes.png")
    require_table_output(table, _TRIAL_COLUMNS, [Path(examples)])
    require_replaceable(plot, lambda _start: table.exists())
    options = TermReadOptions.of(**reading)
    terminology = _read_ontology(ontology, level, languages)
    labelled = Examples.read(Path(examples), options, terminology.concepts)
    train, test_terms = labelled.in_splits("train", None), labelled.in_splits("test")
    if test is not None:
        test_terms = Examples.read(Path(test), options, terminology.concepts).terms
    if test_terms and not train:
        raise InputError(f"{examples}: no row is of the train split. Add some.")
    splits = [(train, test_terms)] if test_terms else labelled.random_splits(seed)

    from sponge_core.term_normalization.comparison import run_trials, save_plot

    trials = list(run_trials(settings, terminology, splits, progress))
    rows = [{"mode": t.mode, "languages": t.languages, **asdict(t.accuracy)} for t in trials]
    write_table(table, _TRIAL_COLUMNS, rows)
    save_plot(trials, plot)
    return trials


def _read_ontology(
    sources: StrPath | Sequence[StrPath], level: str | int, languages: Sequence[str]
) -> Ontology:
    sources = [sources] if isinstance(sources, str | PathLike) else sources
    languages = [languages] if isinstance(languages, str) else languages
    return Ontology.read(list(map(str, sources)), str(level).lower()).in_languages(languages)
