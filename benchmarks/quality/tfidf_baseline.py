"""The baseline that Sponge must beat: character 3–5-gram TF-IDF with ridge regression."""

from itertools import product
from pathlib import Path

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.kernel_ridge import KernelRidge

from sponge_core.codes.labels import LabelSpace
from sponge_core.data.notes import read_notes
from sponge_core.evaluation.metrics import Metrics, ranking_metrics
from sponge_core.split_names import SPLITS


def tfidf_metrics(path: Path) -> Metrics:
    """Train on a file of notes, choose the settings by macro AP on dev, and score on test."""
    notes, labels = [note for note in read_notes(path) if note.usable], LabelSpace.of_ccsr()
    texts = {s: [note.text for note in notes if note.split == s] for s in SPLITS}
    targets = {s: labels.targets([n.categories for n in notes if n.split == s]) for s in SPLITS}
    rates, tried = targets["train"].mean(axis=0), []
    for analyzer, min_df in product(("char_wb", "char"), (1, 2)):
        vectorizer = TfidfVectorizer(
            analyzer=analyzer, ngram_range=(3, 5), min_df=min_df, sublinear_tf=True
        )
        train = vectorizer.fit_transform(texts["train"])
        # The dual form is quicker, since there are far fewer notes than n-grams.
        kernels = {s: (vectorizer.transform(texts[s]) @ train.T).toarray() for s in SPLITS}
        for alpha in (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0):
            ridge = KernelRidge(alpha=alpha, kernel="precomputed")
            ridge.fit(kernels["train"], targets["train"] - rates)
            dev, test = (ridge.predict(kernels[split]) + rates for split in SPLITS[1:])
            tried.append((ranking_metrics(targets["dev"], dev).macro_ap or 0, test))
    _, best_on_test = max(tried, key=lambda pair: pair[0])
    return ranking_metrics(targets["test"], best_on_test)
