"""Every mode with the ontology in each of its languages, as a table and as a plot."""

import io
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from sponge_core.progress import Progress, track
from sponge_core.term_normalization.accuracy import Accuracy
from sponge_core.term_normalization.model import TermModel
from sponge_core.term_normalization.ontology import Ontology, Term
from sponge_core.term_normalization.settings import MODES, TermSettings

_MOST_COMBINED = 3
"""With more languages, it tries each alone and all together."""
_STYLE = {"font.size": 9, "text.parse_math": False, "figure.constrained_layout.use": True}

Splits = Sequence[tuple[Sequence[Term], Sequence[Term]]]
"""Examples to train on, and to test on."""


class Trial(NamedTuple):
    mode: str
    languages: str
    """Of the ontology, as in `en+es`. Fine-tuning alone has none."""
    accuracy: Accuracy


def mean_accuracy(
    settings: TermSettings, ontology: Ontology, splits: Splits, progress: Progress
) -> Accuracy:
    """A mode that does not learn from examples is trained once."""
    found, model = [], None
    for train, test in splits:
        if model is None or settings.uses_examples:
            model = TermModel.train(settings, ontology, train, progress=progress)
        found.append(model.accuracy(test, progress, seen={term.concept for term in train}))
    return Accuracy.mean(found)


def trials(
    settings: TermSettings, ontology: Ontology, splits: Splits, progress: Progress
) -> Iterator[Trial]:
    every = ontology.languages
    sizes = range(1, len(every) + 1) if len(every) <= _MOST_COMBINED else (1, len(every))
    choices = [own for size in sizes for own in combinations(every, size)]
    plan = [(mode, own) for mode in MODES for own in ([()] if mode == "fine-tune" else choices)]
    for mode, languages in track(plan, "models", progress):
        own = settings.model_copy(update={"mode": mode})
        found = mean_accuracy(own, ontology.spoken_in(languages), splits, progress)
        yield Trial(mode, "+".join(languages), found)


def plot_png(found: Sequence[Trial]) -> bytes:
    """Bars by language, and a line for fine-tuning alone."""
    languages = list(dict.fromkeys(trial.languages for trial in found if trial.languages))
    modes, stream = [mode for mode in MODES if mode != "fine-tune"], io.BytesIO()
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type, unused-ignore]
        figure = Figure((4 + 2 * len(languages), 3.2))
        panels = figure.subplots(1, 3, sharey=True)
        for axes, name in zip(panels, ("all", "seen", "unseen"), strict=True):
            values = {one[:2]: getattr(one.accuracy, name) or 0 for one in found}
            for place, mode in enumerate(modes):
                heights = [values[mode, own] for own in languages]
                places = np.arange(len(languages)) + (place - 1) * 0.27
                axes.bar_label(axes.bar(places, heights, 0.27, label=mode), fmt="%.2f", size=6)
            axes.axhline(values["fine-tune", ""], color="black", ls="--", lw=1, label="fine-tune")
            axes.set_xticks(range(len(languages)), languages)
            axes.set(
                title=f"{name} concepts", xlabel="language of the ontology", ylim=(-0.01, 1.05)
            )
            axes.spines[["top", "right"]].set_visible(False)
        panels[0].set_ylabel("accuracy")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
        figure.savefig(stream, format="png", dpi=130)
    return stream.getvalue()
