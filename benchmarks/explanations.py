"""Measure whether highlights matter to the model, and fall in the phrases that coders marked.

python -m benchmarks.explanations runs/fleet es DATA/benchmark/fleet/es.jsonl DATA/codiesp
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

import sponge
from deploy.cli.printing import print_table
from sponge_core.backbone.cache import EncodingCache
from sponge_core.backbone.hardware import using_threads
from sponge_core.backbone.tokenization import Span
from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.resolver import Resolver
from sponge_core.data.notes import Note, read_notes
from sponge_core.evaluation.bootstrap import resample_weights
from sponge_core.inference.explanations.explainer import NoteEvidence, probability_drops
from sponge_core.inference.explanations.highlights import words_of
from sponge_core.model.files import ModelFiles
from sponge_core.model.sponge import Sponge

_WAYS = ("our top highlight", "TF-IDF's top word", "TF-IDF times ridge weight", "chance")

Marks = dict[str, list[Span]]
"""The phrases that coders marked in a note, by category."""


def marked_phrases(corpus: Path) -> dict[str, Marks]:
    """Return the phrases that CodiEsp's coders marked, by the id of the note."""
    resolver = Resolver()
    marks: dict[str, Marks] = defaultdict(dict)
    for table in corpus.glob("*/*X.tsv"):
        for line in table.read_text("utf-8").splitlines():
            note, kind, code, _, places = line.split("\t")
            resolved = resolver.resolve(code) if kind == "DIAGNOSTICO" else None
            spans = [(int(a), int(b)) for a, b in map(str.split, places.split(";"))]
            for category in resolved.categories if resolved else ():
                marks[note].setdefault(category, []).extend(spans)
    return marks


class WordBaseline:
    """A baseline that picks words by TF-IDF, alone and weighted by a ridge regression."""

    def __init__(self, notes: Sequence[Note], labels: LabelSpace) -> None:
        self._words = TfidfVectorizer(sublinear_tf=True)
        features = self._words.fit_transform([note.text for note in notes]).toarray()
        self._ridge = Ridge().fit(features, labels.targets([note.categories for note in notes]))

    def top_words(self, text: str, words: Sequence[Span], category: int) -> list[str]:
        """Return the note's top word by TF-IDF, and by TF-IDF times the category's weights."""
        tfidf = self._words.transform([text]).toarray()[0]
        known = self._words.vocabulary_
        present = [word for a, b in words if (word := text[a:b].lower()) in known]
        weighted = tfidf * self._ridge.coef_[category]
        return [max(present, key=lambda word: scores[known[word]]) for scores in (tfidf, weighted)]


def hits(
    note: NoteEvidence, text: str, baseline: WordBaseline, row: int, marks: list[Span]
) -> list[float]:
    """Return whether each of `_WAYS` hits a mark. A baseline's word may be marked anywhere."""

    def is_marked(span: Span) -> bool:
        return any(span[0] < end and start < span[1] for start, end in marks)

    words, highlights = words_of(text), note.highlights(row)
    marked = {text[a:b].lower() for a, b in words if is_marked((a, b))}
    ours = bool(highlights) and is_marked((highlights[0].start, highlights[0].end))
    baselines = (word in marked for word in baseline.top_words(text, words, row))
    return [ours, *baselines, float(np.mean([*map(is_marked, words)]))]


def with_intervals(values: NDArray[np.float64], notes: Sequence[str]) -> Iterator[str]:
    """Yield each column's mean, with a 95% interval from resampling the `notes` of the rows."""
    weights = resample_weights(notes, 1000)
    for means in (weights @ values / weights.sum(axis=1, keepdims=True)).T:
        low, high = np.percentile(means[1:], [2.5, 97.5])
        yield f"{means[0]:.3f} ({low:.3f} to {high:.3f})"


def main() -> None:
    """Print how often highlights hit the marks, and what masking the highlights costs."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the run whose latest checkpoint is used")
    parser.add_argument("head")
    parser.add_argument("notes", type=Path, help="CodiEsp's notes, under their published ids")
    parser.add_argument("corpus", type=Path, help="the folder with train, dev and test")
    args = parser.parse_args()
    notes, marks = [n for n in read_notes(args.notes) if n.usable], marked_phrases(args.corpus)
    # The coders' offsets are of the files as they were published.
    files = {path.stem: path for path in args.corpus.glob("*/text_files/*.txt")}
    texts = {n.id: files[n.id].read_bytes().decode() for n in notes if n.split == "test"}
    with tempfile.TemporaryDirectory() as work, using_threads(1):
        sponge.export(args.run, "latest", folder := Path(work, "model"))
        model = Sponge.from_files(ModelFiles.load(folder))
        encode, rows = EncodingCache(Path(work, "cache"), model.encoder).note, model.labels.rows
        baseline = WordBaseline([note for note in notes if note.split == "train"], model.labels)
        coded, likeliest, note_ids = [], [], []
        for name, text in texts.items():
            note = NoteEvidence(model, text, args.head, encode(text))
            for category, spans in marks[name].items():
                coded.append(hits(note, text, baseline, rows[category], spans))
            note_ids += [name] * len(marks[name])
            all_marks = [span for spans in marks[name].values() for span in spans]
            likeliest.append(hits(note, text, baseline, note.likeliest(1)[0], all_marks))
        drops = probability_drops(model, list(texts.values()), args.head, encode)

    header = (f"{len(coded)} diagnoses, in their own phrase", f"{len(texts)} likeliest, in any")
    columns = (
        with_intervals(np.array(coded), note_ids),
        with_intervals(np.array(likeliest), [*texts]),
    )
    print_table([("", *header), *zip(_WAYS, *columns, strict=True)])
    masked = with_intervals(np.column_stack([drops, drops[:, 0] - drops[:, 1]]), [*texts])
    print_table([("masked", "fall"), *zip(("highlights", "random", "gap"), masked, strict=True)])


if __name__ == "__main__":
    main()
