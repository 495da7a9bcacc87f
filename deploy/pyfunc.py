"""The loader behind `mlflow.pyfunc.load_model`. Stored models name this module, so it stays put."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clinic_node.checkpoints import model_files
from protocol.checkpoints.manifest import Manifest
from protocol.errors import RefusedError
from protocol.records import sha256
from sponge_core.data.limits import LONGEST_NOTE, normalize_note, note_too_long
from sponge_core.data.markup import without_markup
from sponge_core.evaluation.probabilities import probabilities
from sponge_core.inference.predictor import choose_head
from sponge_core.inference.scores import score_notes
from sponge_core.model.sponge import Sponge


class ProbabilityTable(pd.DataFrame):  # type: ignore[misc]
    """A table of floats that gives None for NaN in `to_dict`, of which MLflow makes its JSON."""

    def to_dict(self, *args: Any, **kwargs: Any) -> Any:
        """Return the table as `DataFrame.to_dict` does, with None for each missing value."""
        return pd.DataFrame(self).astype(object).where(self.notna(), None).to_dict(*args, **kwargs)


class NoteModel:
    """Predicts diagnoses for MLflow, with one head or, if `head` is None, with all (Hydra)."""

    def __init__(self, model: Sponge, head: str | None) -> None:
        self._model = model
        self._head = head

    def predict(self, notes: object) -> pd.DataFrame:
        """Return each category's probability, with a row for each note. An empty note has none."""
        texts, model = _texts(notes), self._model
        stripped = [_as_read(text, number) for number, text in enumerate(texts, start=1)]
        rows = [row for row, text in enumerate(stripped) if text]
        scores = score_notes(model, list(filter(None, stripped)), [self._head], model.encoder.note)
        table = np.full((len(texts), len(model.labels)), np.nan)
        table[rows] = probabilities(scores[self._head].logits)
        return ProbabilityTable(table, index=texts.index, columns=list(model.labels.titles))


def _as_read(text: str, number: int) -> str:
    """Return a text as `sponge predict` would read it, or refuse one that is too long."""
    where = f"Note {number}"
    if len(text) > 2 * LONGEST_NOTE:
        raise note_too_long(where)
    try:
        # JSON can hold half of a surrogate pair, which no tokenizer takes.
        text, markup = without_markup(text.encode(errors="replace").decode())
    except ValueError:
        raise RefusedError(f"{where}: the text is damaged RTF. Give it as plain text.") from None
    if markup:
        logging.getLogger("sponge").warning("%s holds %s, which was stripped.", where, markup)
    return normalize_note(text, where)


def _texts(notes: object) -> pd.Series:
    """Return the texts in a string, a list of strings, or a table's `text` or only column."""
    try:
        table = pd.DataFrame([notes] if isinstance(notes, str) else notes, dtype=object)
    except (ValueError, TypeError):
        # This is a single note. MLflow's server makes each of its values an array.
        table = pd.DataFrame([notes], dtype=object).map(lambda value: np.asarray(value).tolist())
    if "text" in table or table.shape[1] == 1 or not len(table):
        texts = table.get("text", table.iloc[:, 0] if table.shape[1] else pd.Series())
        texts = texts.astype(object).where(texts.notna(), "")
        if texts.ndim == 1 and all(isinstance(text, str) for text in texts):
            return texts
    raise RefusedError("Give a note's text, a list of texts, or a table with a column `text`.")


def _load_pyfunc(folder: str, config: Mapping[str, str] | None = None) -> NoteModel:
    """Load a model version. `config` may name a `backbone`, and a `head` to use, not Hydra."""
    root, config = Path(folder), config or {}
    manifest = Manifest.parse((root / "manifest.json").read_bytes(), "The version's manifest")
    if (root / "WITHDRAWN").exists():
        raise RefusedError(f"The checkpoint {manifest.name} was withdrawn. Use the alias `final`.")

    def read(digest: str) -> bytes:
        path = root / "files" / digest
        if not path.is_file() or sha256(content := path.read_bytes()) != digest:
            raise RefusedError(
                f"The version's file {digest} is missing or was changed. Run `sponge audit sync`."
            )
        return content

    files = model_files(manifest, read)
    head = choose_head(files, config.get("head") or None, None)
    return NoteModel(Sponge.from_files(files, config.get("backbone") or None), head)
