"""One clinical note, as a file of notes gives it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from sponge_core.codes.code_label import MODEL_LABELLED, CodeLabel
from sponge_core.codes.parsing import Code
from sponge_core.split_names import Split


@dataclass(repr=False, slots=True)
class Note:
    """One clinical note. It has no `repr`, so that no traceback or log can show what it holds."""

    id: str
    patient_id: str
    text: str
    """Empty if the file was read without its texts. `length` is the true length even then."""
    length: int
    digest: bytes
    """A hash of the text that ignores its spacing and line breaks."""
    codes: tuple[Code, ...]
    split: Split | None
    line: int
    language: str | None = None
    group: str | None = None
    labelled: Sequence[CodeLabel] = ()
    """The label of each of `codes`."""
    row: int = 0
    """The place, among the file's rows, of the one that has the text."""

    @property
    def categories(self) -> frozenset[str]:
        """The categories of all the note's codes."""
        return frozenset(category for label in self.labelled for category in label.categories)

    @property
    def given_patient_id(self) -> str | None:
        """The patient id in the file, or None if `patient_id` only stands in for a missing one."""
        return None if self.patient_id.startswith("\0") else self.patient_id

    @property
    def is_model_labelled(self) -> bool:
        """Whether a term model gave the note any of its categories."""
        return any(label.way == MODEL_LABELLED for label in self.labelled)

    @property
    def usable(self) -> bool:
        """Whether the note has text and a known code, so that it can be trained or scored on."""
        return bool(self.length) and any(label.known for label in self.labelled)


def text_digest(text: str) -> bytes:
    """Return a hash of a text that ignores its spacing and line breaks."""
    return hashlib.sha256(b" ".join(text.encode().split())).digest()[:16]
