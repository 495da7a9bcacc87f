"""The peer that Sponge must beat: character 3–5-gram TF-IDF with ridge regression."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.kernel_ridge import KernelRidge

from sponge_core.codes.labels import LabelSpace
from sponge_core.data.notes import read_notes
from sponge_core.evaluation.metrics import Metrics, ranking_metrics
from sponge_core.split_names import SPLITS

ALPHAS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)


@dataclass(frozen=True)
class Peer:
    settings: str
    dev: Metrics
    test: Metrics


def tuned_peer(path: Path) -> Peer:
    """Trained on the train split, with its settings chosen by macro AP on dev."""
    notes, labels = [note for note in read_notes(path) if note.usable], LabelSpace.of_ccsr()
    texts = [[note.text for note in notes if note.split == split] for split in SPLITS]
    targets = [labels.targets([n.categories for n in notes if n.split == s]) for s in SPLITS]
    tried = []
    for analyzer, min_df in product(("char_wb", "char"), (1, 2)):
        vectorizer = TfidfVectorizer(
            analyzer=analyzer, ngram_range=(3, 5), min_df=min_df, sublinear_tf=True
        )
        train = vectorizer.fit_transform(texts[0])
        kernels = [(vectorizer.transform(own) @ train.T).toarray() for own in texts]
        for alpha in ALPHAS:
            dev, test = _ridge(kernels, targets[0], alpha)
            settings = f"{analyzer}, min_df={min_df}, alpha={alpha}"
            tried.append((ranking_metrics(targets[1], dev), settings, test))
    on_dev, settings, test = max(tried, key=lambda one: one[0].macro_ap or 0)
    return Peer(settings, on_dev, ranking_metrics(targets[2], test))


def _ridge(
    kernels: Sequence[NDArray[np.float64]], targets: NDArray[np.bool_], alpha: float
) -> list[NDArray[np.float64]]:
    """In its dual form, since there are far fewer notes than n-grams."""
    rates = targets.mean(axis=0)
    ridge = KernelRidge(alpha=alpha, kernel="precomputed").fit(kernels[0], targets - rates)
    return [ridge.predict(kernel) + rates for kernel in kernels[1:]]
