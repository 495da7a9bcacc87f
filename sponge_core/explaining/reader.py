"""One note as a model reads it, with the evidence for any of its categories."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sponge_core.errors import InputError
from sponge_core.explaining.highlights import Highlight, highlights, words_of
from sponge_core.model.contest import Contest, Winner
from sponge_core.model.encoding import Encoding
from sponge_core.model.sponge import Sponge
from sponge_core.model.windows import Span


class ReadNote:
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
        self._contest = Contest(model, encoding or model.encoder.note(text))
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
        return self._model.encoder.cutter.spans(self._text)
