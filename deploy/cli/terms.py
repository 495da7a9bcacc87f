"""The `sponge terms` commands, which train and use a model that normalizes medical terms."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from deploy import api
from deploy.cli import options
from deploy.cli.options import Backbone, Json, ModelOut, RowsOut, Seed, with_term_options
from deploy.cli.printing import print_json, print_metrics, print_table, showing_progress
from sponge_core.text_tables import fraction

app = options.command_group("Map phrases in any language to an ontology's concepts.")

_ONTOLOGY = (
    "A source of concepts and their terms: icd10cm, a table with the columns code and term, or a "
    "MedDRA release. FILE=es,en names the languages of a table with no header. Give one or more."
)
_LEVEL = "Keep codes whole (full), cut them to N characters, or take their CCSR categories (ccsr)."
_LANGUAGE = "Keep only the ontology's terms in this language. Repeat it for more."
_FORM = "The kind of model: quick keeps the encoder frozen, and paper trains all of it."
_ENCODER = "The encoder: a name on the model hub, or a folder."
_POOLING = "How tokens are pooled into a term's vector. By default mean, or first for SapBERT."
_EPOCHS = "Train --form paper for this many epochs, instead of its default."
_EXAMPLES = "Labelled examples: a table with the columns term and code."
_DEV = "Further examples, on which the threshold for abstaining is chosen."
_MODE = (
    "What to learn from: zero-shot (nothing), fine-tune (the examples), pre-train (the ontology) "
    "or both. By default both, or pre-train if there are no examples."
)
_PRECISION = "Choose the lowest threshold at which this share of the answers on dev is right."
_TERMS = "The terms: a table, a text file with one on each line, or - for stdin."
_THRESHOLD = "Abstain below this score, instead of the model's own threshold. 0 never abstains."
_SPLIT = "Use only the rows of this split: train, dev or test."
_RANDOM = "Train the model anew on three random 60:40 splits of EXAMPLES, and score those."
_COMPARE_OUT = "The folder to write modes.csv and modes.png to."
_TEST = "The examples to score on. By default, the test split of --examples, or 3 random splits."

Model = Annotated[Path, Argument(metavar="MODEL", help="A folder that `sponge terms train` wrote.")]
Ontology = Annotated[list[str], Option(metavar="FILE", help=_ONTOLOGY)]
# An option takes one value, so in `--ontology A B` it is this hidden argument that takes B.
More = Annotated[list[str] | None, Argument(hidden=True, metavar="")]
Level = Annotated[str, Option(metavar="full|N|ccsr", help=_LEVEL)]
Language = Annotated[list[str] | None, Option(metavar="NAME", help=_LANGUAGE)]
Form = Annotated[str, Option(metavar="quick|paper", help=_FORM)]
Encoder = Annotated[str | None, Option(metavar="NAME", help=_ENCODER)]
Pooling = Annotated[str | None, Option(metavar="mean|first", help=_POOLING)]
Epochs = Annotated[int | None, Option(metavar="N", help=_EPOCHS)]


@app.command()
@with_term_options
def train(
    ontology: Ontology,
    out: ModelOut,
    more: More = None,
    examples: Annotated[Path | None, Option(metavar="FILE", help=_EXAMPLES)] = None,
    dev: Annotated[Path | None, Option(metavar="FILE", help=_DEV)] = None,
    level: Level = "full",
    language: Language = None,
    mode: Annotated[str | None, Option(help=_MODE)] = None,
    form: Form = "quick",
    backbone: Encoder = None,
    pooling: Pooling = None,
    epochs: Epochs = None,
    precision: Annotated[float, Option(metavar="SHARE", help=_PRECISION)] = 0.9,
    seed: Seed = 0,
    **reading: Any,
) -> None:
    """Train a term model on an ontology, on examples, or on both."""
    with showing_progress() as progress:
        model = api.train_terms(
            [*ontology, *(more or ())],
            out,
            examples=examples,
            dev=dev,
            level=level,
            languages=language or (),
            mode=mode,
            form=form,
            backbone=backbone,
            pooling=pooling,
            epochs=epochs,
            precision=precision,
            seed=seed,
            progress=progress,
            **reading,
        )
    print(
        f"Wrote {out}: mode {model.mode}, {model.concepts:,} concepts, "
        f"{model.ontology_terms:,} terms of the ontology, {model.examples:,} examples."
    )
    why = f"chosen on {model.dev:,} terms" if model.dev else "the default with no --dev examples"
    print(f"It abstains below {model.threshold:.3f}, {why}.")
    if model.examples:
        print("The examples can be read back from the model. Keep it as private as they are.")


@app.command()
@with_term_options
def normalize(
    model: Model,
    terms: Annotated[Path, Argument(metavar="TERMS", help=_TERMS)],
    out: RowsOut = Path("-"),
    top: Annotated[int, Option(metavar="K", help="How many concepts to give for each term.")] = 5,
    threshold: Annotated[float | None, Option(metavar="P", help=_THRESHOLD)] = None,
    backbone: Backbone = None,
    **reading: Any,
) -> None:
    """Give each term its likeliest concepts, or say that the model is unsure."""
    flags: dict[str, Any] = {"top": top, "threshold": threshold, "backbone": backbone, **reading}
    with showing_progress() as progress:
        rows = api.normalize_terms(model, terms, out, progress=progress, **flags)
    if str(out) != "-":
        answered, others = (sum(row.rank == rank for row in rows) for rank in (1, None))
        print(f"Wrote {out}: {answered} terms with an answer, and {others} unsure or empty.")


@app.command()
@with_term_options
def evaluate(
    model: Model,
    examples: Annotated[Path, Argument(metavar="EXAMPLES", help=_EXAMPLES)],
    split: Annotated[str | None, Option(metavar="S", help=_SPLIT)] = None,
    random: Annotated[bool, Option("--random-splits", help=_RANDOM)] = False,
    backbone: Backbone = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Score a term model, on all terms and on concepts with and without a training example."""
    flags: dict[str, Any] = {"split": split, "random": random, "backbone": backbone, **reading}
    with showing_progress() as progress:
        fields = asdict(api.evaluate_terms(model, examples, progress=progress, **flags))
    if as_json:
        print_json(fields)
    else:
        fields["lacking"] = sum(fields["lacking"].values())
        print_metrics(fields)


@app.command()
@with_term_options
def compare(
    ontology: Ontology,
    examples: Annotated[Path, Option(metavar="FILE", help=_EXAMPLES)],
    out: Annotated[Path, Option(metavar="FOLDER", help=_COMPARE_OUT)],
    more: More = None,
    test: Annotated[Path | None, Option(metavar="FILE", help=_TEST)] = None,
    level: Level = "full",
    language: Language = None,
    form: Form = "quick",
    backbone: Encoder = None,
    pooling: Pooling = None,
    epochs: Epochs = None,
    seed: Seed = 0,
    **reading: Any,
) -> None:
    """Train and score every mode, with the ontology in each of its languages."""
    with showing_progress() as progress:
        trials = api.compare_terms(
            [*ontology, *(more or ())],
            examples,
            out,
            test=test,
            level=level,
            languages=language or (),
            form=form,
            backbone=backbone,
            pooling=pooling,
            epochs=epochs,
            seed=seed,
            progress=progress,
            **reading,
        )
    names = ("all", "seen", "unseen", "top_5")
    rows = [(*t[:2], *(fraction(getattr(t.accuracy, name)) for name in names)) for t in trials]
    print_table([("mode", "ontology", *names), *rows], left=2)
