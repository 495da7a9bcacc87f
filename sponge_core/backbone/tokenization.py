"""Where a note's tokens are cut into windows. These are pure functions.

Heads start from titles, which the backbone reads one by one. Tokens match them far better when
each phrase of a note is read by itself too, than when they take on the topic of a long window.
"""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from sponge_core.backbone.loading import Backbone
from sponge_core.model.settings import ModelSettings

Span = tuple[int, int]

_SHORTEST_PHRASE = 0.3
"""As a share of the longest."""
_PHRASE_END = re.compile(r"[.,;:!?)·؛،]\s|\s\(|\n|[。，、；：！？]")


def even_edges(tokens: int, longest: int) -> list[int]:
    """Of as few windows as will do, so even in length that none is a stub."""
    count = math.ceil(tokens / longest)
    return [tokens * index // count for index in range(count + 1)]


def phrase_edges(text: str, spans: Sequence[Span], longest: int) -> list[int]:
    """At punctuation, and in a longer phrase between words. `spans` place the tokens in `text`."""
    gaps = ["", *(text[left[1] - 1 : right[0] + 1] for left, right in pairwise(spans))]
    marks = [0]
    for place, gap in enumerate(gaps):
        if place - marks[-1] >= _SHORTEST_PHRASE * longest and _PHRASE_END.search(gap):
            marks.append(place)
    edges = [0]
    for end in (*marks[1:], len(spans)):
        while (left := end - (start := edges[-1])) > longest:
            even = start + left // math.ceil(left / longest)
            allowed = range(start + math.ceil(_SHORTEST_PHRASE * longest), start + longest + 1)
            edges.append(min(allowed, key=lambda at: (_within_word(gaps[at]), abs(at - even))))
        edges.append(end)
    return edges


def _within_word(gap: str) -> bool:
    return not any(map(str.isspace, gap))


_LONGEST_TITLE = 48
"""Or a window, if that is longer."""

Window = list[int]


class WindowTokenizer:
    def __init__(self, backbone: Backbone, settings: ModelSettings) -> None:
        self.backbone = backbone
        self.settings = settings

    @property
    def facts(self) -> tuple[object, ...]:
        """All but the text and `most_tokens` that its results depend on."""
        own = self.settings
        return (self.backbone.files.fingerprint, own.window, own.cut, own.lower_case)

    def windows_of_note(self, text: str) -> list[Window]:
        by_phrase = self.settings.cut == "phrases" and self.backbone.tokenizer.is_fast
        found = self._tokenized(text := self._cased(text), return_offsets_mapping=by_phrase)
        tokens, longest = self._read(found["input_ids"]), self.settings.window
        if by_phrase:
            edges = phrase_edges(text, self._read(found["offset_mapping"]), longest)
        else:
            edges = even_edges(len(tokens) or 1, longest)
        return [self._framed(tokens[start:end]) for start, end in pairwise(edges)]

    def windows_of_titles(self, titles: Sequence[str]) -> list[Window]:
        """One window for each title."""
        longest = min(max(self.settings.window, _LONGEST_TITLE), self.backbone.longest_window)
        found = self._tokenized([self._cased(title) for title in titles])
        return [self._framed(tokens[:longest]) for tokens in found["input_ids"]]

    def spans(self, text: str) -> list[Span]:
        """Where each token of the note's windows, but the special ones, stands in `text`."""
        found = self._tokenized(self._cased(text), return_offsets_mapping=True)["offset_mapping"]
        # A letter may be two in lower case, as İ is.
        origins = [place for place, letter in enumerate(text) for _ in self._cased(letter)]
        spans = [(origins[a], origins[b - 1] + 1) if b > a else (0, 0) for a, b in found]
        return self._read(spans) or [(0, 0)]

    def _read(self, tokens: list[Any]) -> list[Any]:
        return tokens[: self.settings.most_tokens or None]

    def _cased(self, text: str) -> str:
        return text.lower() if self.settings.lower_case else text

    def _tokenized(self, text: str | list[str], **options: bool) -> Any:
        return self.backbone.tokenizer(text, add_special_tokens=False, verbose=False, **options)

    def _framed(self, tokens: list[int]) -> Window:
        tokenizer = self.backbone.tokenizer
        return [
            tokenizer.cls_token_id,
            *(tokens or [tokenizer.unk_token_id]),
            tokenizer.sep_token_id,
        ]
