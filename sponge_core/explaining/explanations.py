"""Each note's likely diagnoses with their evidence, and their most typical patients."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from sponge_core.data.notes import Note
from sponge_core.explaining.highlights import Highlight
from sponge_core.explaining.reader import ReadNote
from sponge_core.model.sponge import Sponge
from sponge_core.scoring.calibration import Calibration, probabilities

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
            read = ReadNote(self.model, note.text, self.head) if note.text else None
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
            read = ReadNote(self.model, note.text, self.head)
            for code in own:
                diagnosis = self._diagnosis(read, self.model.labels.rows[code])
                new = Explanation(note.id, note.given_patient_id, note.text, [diagnosis])
                best[code] = _nearest([*best[code], new])
        return best

    def _diagnosis(self, note: ReadNote, category: int) -> Diagnosis:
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
