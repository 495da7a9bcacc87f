"""`sponge terms`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from deploy import api
from deploy.cli.options import Backbone, Json, ModelOut, group
from deploy.cli.printing import fraction, print_json, print_table
from deploy.cli.progress import showing_progress
from deploy.cli.reading import reading_terms

app = group("Map phrases in any language to an ontology's concepts.")

Model = Annotated[Path, Argument(metavar="MODEL", help="A folder from `sponge terms train`.")]
Ontology = Annotated[
    list[str],
    Option(metavar="FILE", help="icd10cm, a table of codes and terms, or MedDRA. Repeat it."),
]
More = Annotated[list[str] | None, Argument(hidden=True, metavar="")]
Level = Annotated[str, Option(metavar="full|N|ccsr", help="Cut codes to N characters, or to CCSR.")]
Language = Annotated[
    list[str] | None, Option(metavar="NAME", help="Only the ontology's terms in this. Repeat it.")
]
Form = Annotated[str, Option(metavar="quick|paper", help="The paper's trains the whole encoder.")]
Encoder = Annotated[str | None, Option(metavar="NAME", help="A hub name or a folder.")]
Pooling = Annotated[
    str | None, Option(metavar="mean|first", help="[default: mean, or first for SapBERT]")
]
Epochs = Annotated[int | None, Option(metavar="N", help="For --form paper, instead of its own.")]
Seed = Annotated[int, Option(metavar="N")]
_EXAMPLES = "A table with the columns term and code."


@app.command()
@reading_terms
def train(
    ontology: Ontology,
    out: ModelOut,
    more: More = None,
    examples: Annotated[Path | None, Option(metavar="FILE", help=_EXAMPLES)] = None,
    dev: Annotated[Path | None, Option(metavar="FILE", help="More, to set the threshold.")] = None,
    level: Level = "full",
    language: Language = None,
    mode: Annotated[
        str | None,
        Option(help="zero-shot, fine-tune, pre-train or both. [default: both, given examples]"),
    ] = None,
    form: Form = "quick",
    backbone: Encoder = None,
    pooling: Pooling = None,
    epochs: Epochs = None,
    precision: Annotated[
        float, Option(metavar="SHARE", help="Of its answers that must be right on dev.")
    ] = 0.9,
    seed: Seed = 0,
    **reading: Any,
) -> None:
    """Train a term model on an ontology, on examples, or on both."""
    with showing_progress() as progress:
        found = api.train_terms(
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
        f"Wrote {out}: mode {found.mode}, {found.concepts:,} concepts, "
        f"{found.ontology_terms:,} terms of the ontology, {found.examples:,} examples."
    )
    why = f"chosen on {found.dev:,} terms" if found.dev else "since no --dev was given to choose on"
    print(f"It abstains below {found.threshold:.3f}, {why}.")
    if found.examples:
        print("The examples can be read back from it. Keep it as you keep them.")


@app.command()
@reading_terms
def normalize(
    model: Model,
    terms: Annotated[Path, Argument(metavar="TERMS", help="A table, a list, or - for stdin.")],
    out: Annotated[
        Path, Option(metavar="FILE", help="A .csv or .jsonl file, or - for CSV on stdout.")
    ] = Path("-"),
    top: Annotated[int, Option(metavar="K", help="Concepts for each term.")] = 5,
    threshold: Annotated[
        float | None, Option(metavar="P", help="Instead of the model's. 0 never abstains.")
    ] = None,
    backbone: Backbone = None,
    **reading: Any,
) -> None:
    """Give each term its likeliest concepts, or say that the model is unsure."""
    own: dict[str, Any] = {"top": top, "threshold": threshold, "backbone": backbone, **reading}
    with showing_progress() as progress:
        rows = api.normalize_terms(model, terms, out, progress=progress, **own)
    if str(out) != "-":
        answered, others = (sum(row.rank == rank for row in rows) for rank in (1, None))
        print(f"Wrote {out}: {answered} terms with an answer, and {others} unsure or empty.")


@app.command()
@reading_terms
def evaluate(
    model: Model,
    examples: Annotated[Path, Argument(metavar="EXAMPLES", help=_EXAMPLES)],
    split: Annotated[str | None, Option(metavar="S", help="Only train, dev or test rows.")] = None,
    random: Annotated[
        bool, Option("--random-splits", help="Train it anew on three 60:40 splits of EXAMPLES.")
    ] = False,
    backbone: Backbone = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Give the accuracy on all terms, and on concepts with and without a training example."""
    own: dict[str, Any] = {"split": split, "random": random, "backbone": backbone, **reading}
    with showing_progress() as progress:
        fields = asdict(api.evaluate_terms(model, examples, progress=progress, **own))
    if as_json:
        print_json(fields)
    else:
        fields["lacking"] = sum(fields["lacking"].values())
        print_table([(k, v if isinstance(v, int) else fraction(v)) for k, v in fields.items()])


@app.command()
@reading_terms
def compare(
    ontology: Ontology,
    examples: Annotated[Path, Option(metavar="FILE", help=_EXAMPLES)],
    out: Annotated[Path, Option(metavar="FOLDER", help="For modes.csv and modes.png.")],
    more: More = None,
    test: Annotated[
        Path | None, Option(metavar="FILE", help="[default: a test split, or three random ones]")
    ] = None,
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
        found = api.compare_terms(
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
    rows = [(*one[:2], *(fraction(getattr(one.accuracy, n)) for n in names)) for one in found]
    print_table([("mode", "ontology", *names), *rows], left=2)
