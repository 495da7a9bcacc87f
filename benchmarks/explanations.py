"""Do highlights matter to the model, and do they fall in the phrases that coders marked?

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
from sponge_core.inference.explanations.explainer import NoteEvidence
from sponge_core.inference.explanations.faithfulness import probability_drops
from sponge_core.inference.explanations.highlights import words_of
from sponge_core.model.files import ModelFiles
from sponge_core.model.sponge import Sponge

_WAYS = ("our top highlight", "TF-IDF's top word", "TF-IDF times ridge weight", "chance")

Marks = dict[str, list[Span]]
"""By category."""


def marked_phrases(corpus: Path) -> dict[str, Marks]:
    """By the id of the note."""
    resolver, found = Resolver(), defaultdict[str, Marks](dict)
    for table in corpus.glob("*/*X.tsv"):
        for line in table.read_text("utf-8").splitlines():
            note, kind, code, _, places = line.split("\t")
            resolved = resolver.resolve(code) if kind == "DIAGNOSTICO" else None
            spans = [(int(a), int(b)) for a, b in map(str.split, places.split(";"))]
            for category in resolved.categories if resolved else ():
                found[note].setdefault(category, []).extend(spans)
    return found


class WordPeer:
    """Word TF-IDF, by itself and weighted for a category by ridge regression."""

    def __init__(self, notes: Sequence[Note], labels: LabelSpace) -> None:
        self._words = TfidfVectorizer(sublinear_tf=True)
        features = self._words.fit_transform([note.text for note in notes]).toarray()
        self._ridge = Ridge().fit(features, labels.targets([note.categories for note in notes]))

    def top_words(self, text: str, words: Sequence[Span], category: int) -> list[str]:
        own, known = self._words.transform([text]).toarray()[0], self._words.vocabulary_
        present = [word for a, b in words if (word := text[a:b].lower()) in known]
        weighted = own * self._ridge.coef_[category]
        return [max(present, key=lambda word: each[known[word]]) for each in (own, weighted)]


def hits(read: NoteEvidence, text: str, peer: WordPeer, row: int, marks: list[Span]) -> list[float]:
    """For each of `_WAYS`. A peer names a word, and hits if the word is marked anywhere."""

    def is_marked(span: Span) -> bool:
        return any(span[0] < end and start < span[1] for start, end in marks)

    words, highlights = words_of(text), read.evidence(row)[1]
    marked = {text[a:b].lower() for a, b in words if is_marked((a, b))}
    ours = bool(highlights) and is_marked((highlights[0].start, highlights[0].end))
    peers = (word in marked for word in peer.top_words(text, words, row))
    return [ours, *peers, float(np.mean([*map(is_marked, words)]))]


def with_intervals(values: NDArray[np.float64], notes: Sequence[str]) -> Iterator[str]:
    """The mean of each column, with a 95% interval from resampling the `notes` of the rows."""
    weights = resample_weights(notes, 1000)
    for own in (weights @ values / weights.sum(axis=1, keepdims=True)).T:
        low, high = np.percentile(own[1:], [2.5, 97.5])
        yield f"{own[0]:.3f} ({low:.3f} to {high:.3f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="its latest checkpoint is used")
    parser.add_argument("head")
    parser.add_argument("notes", type=Path, help="CodiEsp's, under their own ids")
    parser.add_argument("corpus", type=Path, help="the folder with train, dev and test")
    given = parser.parse_args()
    notes, marks = [n for n in read_notes(given.notes) if n.usable], marked_phrases(given.corpus)
    # The coders' offsets are of the files as they were published.
    files = {path.stem: path for path in given.corpus.glob("*/text_files/*.txt")}
    texts = {n.id: files[n.id].read_bytes().decode() for n in notes if n.split == "test"}
    with tempfile.TemporaryDirectory() as work, using_threads(1):
        sponge.export(given.run, "latest", folder := Path(work, "model"))
        model = Sponge.from_files(ModelFiles.load(folder))
        encode, rows = EncodingCache(Path(work, "cache"), model.encoder).note, model.labels.rows
        peer = WordPeer([note for note in notes if note.split == "train"], model.labels)
        own, likeliest, owners = [], [], []
        for name, text in texts.items():
            read = NoteEvidence(model, text, given.head, encode(text))
            own += [hits(read, text, peer, rows[c], spans) for c, spans in marks[name].items()]
            owners += [name] * len(marks[name])
            every = [span for spans in marks[name].values() for span in spans]
            likeliest.append(hits(read, text, peer, read.likeliest(1)[0], every))
        found = probability_drops(model, list(texts.values()), given.head, encode)

    header = (f"{len(own)} diagnoses, in their own phrase", f"{len(texts)} likeliest, in any")
    columns = with_intervals(np.array(own), owners), with_intervals(np.array(likeliest), [*texts])
    print_table([("", *header), *zip(_WAYS, *columns, strict=True)])
    masked = with_intervals(np.column_stack([found, found[:, 0] - found[:, 1]]), [*texts])
    print_table([("masked", "fall"), *zip(("highlights", "random", "gap"), masked, strict=True)])


if __name__ == "__main__":
    main()
