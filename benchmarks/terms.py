"""Measure term normalization on CodiEsp's phrases: accuracy, speed, and use as training labels.

python -m benchmarks.terms accuracy DATA --out runs/terms
python -m benchmarks.terms speed DATA --out runs/terms
python -m benchmarks.terms labels DATA --out runs/terms
"""

import argparse
import json
import os
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import yaml
from sklearn.feature_extraction.text import TfidfVectorizer

import sponge
from benchmarks.processes import SPONGE, time_command
from benchmarks.quality.intervals import MacroAp
from benchmarks.quality.training import LocalStudy
from deploy.cli.printing import print_table
from sponge_core.backbone.hardware import using_threads
from sponge_core.term_normalization.accuracy import TOP_K, Accuracy
from sponge_core.term_normalization.comparison import Trial
from sponge_core.term_normalization.files import TermFiles
from sponge_core.term_normalization.model import TermModel
from sponge_core.term_normalization.ontology import Ontology, Term
from sponge_core.term_normalization.reader import Examples, TermReadOptions, read_terms
from sponge_core.text_tables import fraction

_ONTOLOGY = "cie10es/codiesp-D_codes.tsv.gz=es,en"
_REPEATS = 9


def _examples_file(data: Path, split: str) -> Path:
    return data / f"benchmark/terms/es_{split}.tsv"


def _nearest_neighbour(
    known: Sequence[Term], train: Sequence[Term], test: Sequence[Term]
) -> Accuracy:
    """Score the baseline: the nearest term by character TF-IDF. The commonest wins a tie."""
    counts = Counter((term.text.lower(), term.concept) for term in (*known, *train))
    texts, concepts = zip(*counts, strict=True)
    vectorizer = TfidfVectorizer(
        analyzer="char_wb",
        ngram_range=(3, 5),
        sublinear_tf=True,
        strip_accents="unicode",
        dtype=np.float32,
    )
    vectors = vectorizer.fit_transform(texts).T.tocsr()
    bonus = 1e-4 * np.log([*counts.values()])
    ranked = {}
    for text in {term.text for term in test}:
        near = (vectorizer.transform([text]) @ vectors).toarray()[0] + bonus
        best = sorted(np.argpartition(-near, 500)[:500], key=lambda row: -near[row])
        ranked[text] = [*dict.fromkeys(concepts[row] for row in best), *[-1] * TOP_K][:TOP_K]
    ranks, seen = np.array([ranked[term.text] for term in test]), {term.concept for term in train}
    return Accuracy.of([term.concept for term in test], ranks, np.ones(len(test), bool), seen)


def accuracy(data: Path, out: Path) -> None:
    """Print the accuracy of every mode by language, and of the TF-IDF baseline."""
    files = [_examples_file(data, split) for split in ("train", "test")]
    trials = sponge.compare_terms(f"{data}/{_ONTOLOGY}", files[0], out, test=files[1], level=3)
    ontology = Ontology.read([f"{data}/{_ONTOLOGY}"], "3")
    train, test = (Examples.read(f, TermReadOptions(), ontology.concepts).terms for f in files)
    baseline = _nearest_neighbour(ontology.in_languages(["es"]).terms, train, test)
    trials.append(Trial("TF-IDF", "es", baseline))
    names = ("all", "seen", "unseen", "top_5")
    rows = [
        (*trial[:2], *(fraction(getattr(trial.accuracy, n)) for n in names)) for trial in trials
    ]
    print_table([("mode", "ontology", *names), *rows], left=2)


def speed(data: Path, out: Path) -> None:
    """Time training and normalizing with the defaults, on 71,486 codes' titles in two languages."""
    train, dev, test = (_examples_file(data, split) for split in ("train", "dev", "test"))
    flags = ("--ontology", f"{data}/{_ONTOLOGY}", "--level", 3, "--examples", train, "--dev", dev)
    used = time_command([*SPONGE, "terms", "train", *flags, "--out", model := out / "model"])
    print(f"Training: {used.seconds:.0f} s, {used.peak_bytes / 1e9:.2f} GB")
    print(sponge.evaluate_terms(model, test))
    loaded, rows = TermModel(TermFiles.load(model)), read_terms(test, TermReadOptions())
    distinct = sorted({row.term.lower() for row in rows})
    tasks: dict[str, Callable[[], object]] = {
        "normalize": lambda: list(loaded.normalize(rows, TOP_K, 0)),
        "encoding alone": lambda: loaded.encoder(distinct),
    }
    times = defaultdict(list)
    for name, task in list(tasks.items()) * _REPEATS:
        started = time.perf_counter()
        task()
        times[name].append(time.perf_counter() - started)
    medians = {name: statistics.median(runs) for name, runs in times.items()}
    ratios = [(name, f"{s:.2f}", f"{medians['normalize'] / s:.2f}") for name, s in medians.items()]
    print_table([(f"{len(distinct)} distinct terms", "s", "normalize takes"), *ratios])


def labels(data: Path, out: Path) -> None:
    """Compare training on true codes with training on codes mapped from the coders' phrases."""
    if not (model := out / "ccsr").exists():
        sponge.train_terms(f"{data}/{_ONTOLOGY}", model, level="ccsr", languages=["es"])
    phrases: dict[str, list[str]] = defaultdict(list)
    for table in data.glob("codiesp/*/*X.tsv"):
        for line in table.read_text("utf-8").splitlines():
            note, kind, _, phrase, _ = line.split("\t")
            if kind == "DIAGNOSTICO":
                phrases[note].append(phrase)
    lines = (data / "benchmark/codiesp_es.jsonl").read_text("utf-8").splitlines()
    notes = [
        n if n["split"] == "test" else n | {"codes": phrases[n["id"]]}
        for n in map(json.loads, lines)
    ]
    (path := out / "in-words.jsonl").write_text("\n".join(map(json.dumps, notes)))
    study = yaml.safe_load((coded := data / "benchmark/codiesp.yaml").read_text())
    study["genesis"]["ontologies"][1] = str(data.absolute() / _ONTOLOGY.partition("=")[0])
    study["clinics"]["es"] = {"data": path.name, "term_model": model.name}
    (worded := out / "in-words.yaml").write_text(yaml.safe_dump(study))
    print(sponge.check_data(path, term_model=model).in_words)
    aps = {}
    for name, file in (("true codes", coded), ("model-labelled", worded)):
        local = LocalStudy(file, 0, out / "encodings")
        logits = local.test_logits(local.train(local.genesis(), "es"), "es", "es")
        aps[name] = MacroAp.of(local.targets("es", "test"), [logits])
    rows = [(name, f"{s.by_seed[0]:.3f}", s.minus(aps["true codes"])) for name, s in aps.items()]
    print_table([("trained on", "macro AP", "less that of true codes"), *rows])


def main() -> None:
    """Run one of the three measurements on one thread."""
    parser = argparse.ArgumentParser(description=__doc__)
    tasks = {task.__name__: task for task in (accuracy, speed, labels)}
    parser.add_argument("what", choices=list(tasks))
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    with using_threads(1):
        tasks[args.what](args.data, args.out)


if __name__ == "__main__":
    main()
