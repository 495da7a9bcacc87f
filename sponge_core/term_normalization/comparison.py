"""Comparing the training modes, with the ontology in each of its languages."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from sponge_core.files import atomic_write
from sponge_core.progress import Progress, track
from sponge_core.term_normalization.accuracy import Accuracy
from sponge_core.term_normalization.model import TermModel
from sponge_core.term_normalization.ontology import Ontology
from sponge_core.term_normalization.reader import TrainTestSplits
from sponge_core.term_normalization.settings import MODES, TermSettings

_STYLE = {"font.size": 9, "text.parse_math": False, "figure.constrained_layout.use": True}


class Trial(NamedTuple):
    """The accuracy of one mode with some `languages` of the ontology, such as `en+es`."""

    mode: str
    languages: str
    accuracy: Accuracy


def mean_accuracy(
    settings: TermSettings, ontology: Ontology, splits: TrainTestSplits, progress: Progress
) -> Accuracy:
    """Train and test on each split, and average. A mode that ignores examples is trained once."""
    accuracies, model = [], None
    for train, test in splits:
        if model is None or settings.uses_examples:
            model = TermModel.train(settings, ontology, train, progress=progress)
        accuracies.append(model.accuracy(test, progress, seen={term.concept for term in train}))
    return Accuracy.mean(accuracies)


def run_trials(
    settings: TermSettings, ontology: Ontology, splits: TrainTestSplits, progress: Progress
) -> Iterator[Trial]:
    """Try each mode with each subset of the languages. Of over three, try each alone, and all."""
    count = len(ontology.languages)
    sizes = range(1, count + 1) if count <= 3 else (1, count)
    subsets = [subset for size in sizes for subset in combinations(ontology.languages, size)]
    plan = [(mode, s) for mode in MODES for s in ([()] if mode == "fine-tune" else subsets)]
    for mode, languages in track(plan, "models", progress):
        in_mode = settings.model_copy(update={"mode": mode})
        accuracy = mean_accuracy(in_mode, ontology.in_languages(languages), splits, progress)
        yield Trial(mode, "+".join(languages), accuracy)


def save_plot(trials: Sequence[Trial], path: Path) -> None:
    """Plot accuracies as bars by language, with a line for `fine-tune`, which has no language."""
    languages = list(dict.fromkeys(trial.languages for trial in trials if trial.languages))
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type, unused-ignore]
        figure = Figure((4 + 2 * len(languages), 3.2))
        panels = figure.subplots(1, 3, sharey=True)
        for axes, name in zip(panels, ("all", "seen", "unseen"), strict=True):
            values = {(t.mode, t.languages): getattr(t.accuracy, name) or 0 for t in trials}
            for place, mode in enumerate(mode for mode in MODES if mode != "fine-tune"):
                heights = [values[mode, language] for language in languages]
                places = np.arange(len(languages)) + (place - 1) * 0.27
                axes.bar_label(axes.bar(places, heights, 0.27, label=mode), fmt="%.2f", size=6)
            axes.axhline(values["fine-tune", ""], color="black", ls="--", lw=1, label="fine-tune")
            axes.set_xticks(range(len(languages)), languages)
            axes.set(title=f"{name} concepts", xlabel="language of the ontology")
            axes.spines[["top", "right"]].set_visible(False)
        panels[0].set(ylabel="accuracy", ylim=(-0.01, 1.05))
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
        with atomic_write(path) as stream:
            figure.savefig(stream, format="png", dpi=130)
