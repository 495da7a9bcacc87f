"""Explaining a note: its likeliest diagnoses, their subnetworks, and the words behind them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sponge_core.backbone.encoder import Encoding
from sponge_core.backbone.tokenization import Span
from sponge_core.data.notes import Note
from sponge_core.errors import InputError
from sponge_core.evaluation.probabilities import probabilities
from sponge_core.inference.explanations.highlights import (
    Highlight,
    choose_highlights,
    mask_words,
    words_of,
)
from sponge_core.inference.scores import Encode, NoteScorer
from sponge_core.model.files import Calibration
from sponge_core.model.sponge import Sponge
from sponge_core.progress import Progress, silent, track

EXAMPLES_SHOWN = 3


class NoteEvidence:
    """One note scored with `head` (Hydra for None), with the evidence for any of its categories."""

    def __init__(
        self, model: Sponge, text: str, head: str | None, encoding: Encoding | None = None
    ) -> None:
        if not model.backbone.tokenizer.is_fast:
            raise InputError(
                "The backbone's tokenizer cannot place its tokens in a text. Save the backbone "
                "with a tokenizer.json."
            )
        self._model, self._text = model, text
        self._head_names = list(model.heads_to_score(head))
        scorer = NoteScorer(model, encoding or model.encoder.note(text))
        self.scores = scorer.score(head)
        self.logits: NDArray[np.float32] = self.scores.logits.cpu().numpy()
        self._note = scorer.note

    @cached_property
    def words(self) -> list[Span]:
        """The note's words, as far as the model has read it."""
        last = max(end for _, end in self._tokens)
        return [word for word in words_of(self._text) if word[0] < last]

    def likeliest(self, count: int) -> list[int]:
        """Return the `count` likeliest categories, the likeliest first."""
        return [int(category) for category in np.argsort(-self.logits, kind="stable")[:count]]

    def winner(self, category: int) -> tuple[str, int]:
        """Return the head and the output subnetwork whose prototype of `category` was nearest."""
        place, output = divmod(int(self.scores.outputs[category]), self._model.settings.prototypes)
        return self._head_names[place], output

    def highlights(self, category: int) -> list[Highlight]:
        """Return the words that speak most for `category` in the subnetwork that won it."""
        name, output = self.winner(category)
        head = self._model.heads[name]
        row = output * len(head.bias) + category
        saliency = self._model.saliency(self._note, head, self.scores.subnetwork, row)
        return choose_highlights(self.words, self._tokens, saliency.tolist())

    @cached_property
    def _tokens(self) -> list[Span]:
        return self._model.encoder.tokenizer.spans(self._text)


@dataclass(frozen=True)
class Diagnosis:
    """A category of a note, with the head and subnetworks that won it, counted from 1."""

    code: str
    title: str
    probability: float
    head: str
    adapter: int
    projection: int
    prototype: int
    highlights: list[Highlight]


@dataclass(frozen=True)
class Explanation:
    """A note with its likeliest diagnoses, of which an empty note has none."""

    id: str = field(repr=False)
    patient_id: str | None = field(repr=False)
    text: str = field(repr=False)
    diagnoses: list[Diagnosis]

    def is_of_same_patient(self, other: "Explanation") -> bool:
        """Return whether both notes have the same patient id, or the same text."""
        named = self.patient_id is not None
        return self.text == other.text or (named and self.patient_id == other.patient_id)


@dataclass(frozen=True)
class Explainer:
    """Explains notes with one choice of head (Hydra for None) and its calibration."""

    model: Sponge
    head: str | None
    calibration: Calibration

    def explain(self, note: Note, top: int) -> Explanation:
        """Return the note with its `top` likeliest diagnoses."""
        diagnoses = []
        if note.text:
            evidence = NoteEvidence(self.model, note.text, self.head)
            diagnoses = [self._diagnosis(evidence, row) for row in evidence.likeliest(top)]
        return Explanation(note.id, note.given_patient_id, note.text, diagnoses)

    def prototypical(
        self, notes: Iterable[Note], codes: Collection[str]
    ) -> dict[str, list[Explanation]]:
        """Return for each code the highest-scoring notes that have it, one for each patient.

        Each list has one note to spare, since a note is never shown beside its own patient.
        """
        best: dict[str, list[Explanation]] = {code: [] for code in codes}
        for note in notes:
            note_codes = sorted(note.categories.intersection(codes))
            if not (note.text and note_codes):
                continue
            evidence = NoteEvidence(self.model, note.text, self.head)
            for code in note_codes:
                diagnosis = self._diagnosis(evidence, self.model.labels.rows[code])
                new = Explanation(note.id, note.given_patient_id, note.text, [diagnosis])
                best[code] = _likeliest_patients([*best[code], new])
        return best

    def _diagnosis(self, note: NoteEvidence, category: int) -> Diagnosis:
        code, title = list(self.model.labels.titles.items())[category]
        head, output = note.winner(category)
        chance = probabilities(self.calibration.scaled(np.array(note.logits[category])))
        adapter, projection = divmod(note.scores.subnetwork, self.model.settings.projections or 1)
        winners = (head, adapter + 1, projection + 1, output + 1)
        return Diagnosis(code, title, float(chance), *winners, note.highlights(category))


def _likeliest_patients(examples: list[Explanation]) -> list[Explanation]:
    kept: list[Explanation] = []
    for example in sorted(examples, key=lambda example: -example.diagnoses[0].probability):
        if not any(example.is_of_same_patient(other) for other in kept):
            kept.append(example)
    return kept[: EXAMPLES_SHOWN + 1]


def probability_drops(
    model: Sponge,
    texts: Sequence[str],
    head: str | None,
    encode: Encode,
    progress: Progress = silent,
) -> NDArray[np.float64]:
    """Return how far masking lowers the probability of each note's likeliest category.

    The two columns of `[notes, 2]` mask its highlighted words, and as many words drawn at random.
    """
    random = np.random.default_rng(0)
    drops = np.zeros((len(texts), 2))
    for row, text in enumerate(track(texts, "scoring masked notes", progress)):
        note = NoteEvidence(model, text, head, encode(text))
        (category,) = note.likeliest(1)
        chosen = [(word.start, word.end) for word in note.highlights(category)]
        drawn = [note.words[n] for n in random.permutation(len(note.words))[: len(chosen)]]
        masked = (mask_words(text, spans) for spans in (chosen, drawn))
        after = [NoteEvidence(model, version, head).logits[category] for version in masked]
        chances = probabilities(np.array([note.logits[category], *after]))
        drops[row] = chances[0] - chances[1:]
    return drops
