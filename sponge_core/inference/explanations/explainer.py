"""One note as a model reads it, with the evidence for any of its categories."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sponge_core.backbone.encoder import Encoding
from sponge_core.backbone.tokenization import Span
from sponge_core.data.notes import Note
from sponge_core.errors import InputError
from sponge_core.evaluation.probabilities import probabilities
from sponge_core.inference.explanations.highlights import Highlight, highlights, words_of
from sponge_core.model.files import Calibration
from sponge_core.model.scorer import NoteScorer, Winner
from sponge_core.model.sponge import Sponge


class NoteEvidence:
    def __init__(
        self, model: Sponge, text: str, head: str | None, encoding: Encoding | None = None
    ) -> None:
        """With `head`, or with Hydra."""
        if not model.backbone.tokenizer.is_fast:
            raise InputError(
                "The backbone's tokenizer cannot place its tokens in a text. Save the backbone "
                "with a tokenizer.json."
            )
        self._model, self._text, self._head = model, text, head
        self._contest = NoteScorer(model, encoding or model.encoder.note(text))
        self._verdict = self._contest.verdict(head)
        self.logits: NDArray[np.float32] = self._verdict.logits.cpu().numpy()

    @cached_property
    def words(self) -> list[Span]:
        """Those that the model has read."""
        last = max(end for _, end in self._tokens)
        return [word for word in words_of(self._text) if word[0] < last]

    def likeliest(self, count: int) -> list[int]:
        return [int(category) for category in np.argsort(-self.logits, kind="stable")[:count]]

    def evidence(self, category: int) -> tuple[Winner, list[Highlight]]:
        winner = self._contest.winner(self._head, self._verdict, category)
        return winner, highlights(self.words, self._tokens, winner.saliency.tolist())

    @cached_property
    def _tokens(self) -> list[Span]:
        return self._model.encoder.tokenizer.spans(self._text)


EXAMPLES_SHOWN = 3


@dataclass(frozen=True)
class Diagnosis:
    code: str
    title: str
    probability: float
    head: str
    adapter: int
    """This, `projection` and `prototype` name the subnetwork that won. They count from 1."""
    projection: int
    prototype: int
    highlights: list[Highlight]


@dataclass(frozen=True)
class Explanation:
    id: str = field(repr=False)
    patient_id: str | None = field(repr=False)
    text: str = field(repr=False)
    diagnoses: list[Diagnosis]
    """An empty note has none."""

    def is_of_same_patient(self, other: "Explanation") -> bool:
        named = self.patient_id is not None
        return self.text == other.text or (named and self.patient_id == other.patient_id)


@dataclass(frozen=True)
class Explainer:
    model: Sponge
    head: str | None
    calibration: Calibration

    def explain(self, notes: Iterable[Note], top: int) -> Iterator[Explanation]:
        for note in notes:
            read = NoteEvidence(self.model, note.text, self.head) if note.text else None
            found = [self._diagnosis(read, one) for one in read.likeliest(top)] if read else []
            yield Explanation(note.id, note.given_patient_id, note.text, found)

    def prototypical(
        self, notes: Iterable[Note], codes: Collection[str]
    ) -> dict[str, list[Explanation]]:
        """For each code, the notes of those patients with it who lie nearest to its prototypes.

        There is one to spare, since a note is not shown its own patient.
        """
        best: dict[str, list[Explanation]] = {code: [] for code in codes}
        for note in notes:
            if not (note.text and (own := sorted(note.categories.intersection(codes)))):
                continue
            read = NoteEvidence(self.model, note.text, self.head)
            for code in own:
                diagnosis = self._diagnosis(read, self.model.labels.rows[code])
                new = Explanation(note.id, note.given_patient_id, note.text, [diagnosis])
                best[code] = _nearest([*best[code], new])
        return best

    def _diagnosis(self, note: NoteEvidence, category: int) -> Diagnosis:
        winner, highlights = note.evidence(category)
        code = list(self.model.labels.titles)[category]
        chance = probabilities(self.calibration.scaled(np.array(note.logits[category])))
        adapter, projection = divmod(winner.subnetwork, self.model.settings.projections or 1)
        way = (winner.head, adapter + 1, projection + 1, winner.output + 1)
        return Diagnosis(code, self.model.labels.titles[code], float(chance), *way, highlights)


def _nearest(examples: list[Explanation]) -> list[Explanation]:
    kept: list[Explanation] = []
    for one in sorted(examples, key=lambda one: -one.diagnoses[0].probability):
        if not any(one.is_of_same_patient(other) for other in kept):
            kept.append(one)
    return kept[: EXAMPLES_SHOWN + 1]
