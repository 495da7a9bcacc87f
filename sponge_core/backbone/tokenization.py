"""Tokenizing a text, and cutting its tokens into the windows that the backbone reads one by one.

Heads start from titles, each of which is a window. A note's tokens match them far better when each
phrase is a window too, than when the tokens take on the topic of a long window.
"""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from sponge_core.backbone.loading import Backbone
from sponge_core.setting_groups import EncoderSettings

Span = tuple[int, int]
"""A start and an end in a text, in characters."""
Window = list[int]
"""Token ids, with a special token at either end."""

_LONGEST_TITLE = 48
_SHORTEST_PHRASE_SHARE = 0.3
_PHRASE_END = re.compile(r"[.,;:!?)·؛،]\s|\s\(|\n|[。，、；：！？]")


class WindowTokenizer:
    """Turns a note or a title into windows of token ids."""

    def __init__(self, backbone: Backbone, settings: EncoderSettings) -> None:
        self.backbone = backbone
        self.settings = settings
        # Everything but the text and `most_tokens` that the windows depend on.
        fingerprint = backbone.files.fingerprint
        self.cache_key = (fingerprint, settings.window, settings.cut, settings.lower_case)
        self._tokens_to_read = slice(settings.most_tokens or None)

    def windows_of_note(self, text: str) -> list[Window]:
        """Return a note's windows, cut at its phrases or evenly, as the settings say."""
        by_phrase = self.settings.cut == "phrases" and self.backbone.tokenizer.is_fast
        text = self._apply_case(text)
        tokenized = self._tokenize(text, return_offsets_mapping=by_phrase)
        tokens, longest = tokenized["input_ids"][self._tokens_to_read], self.settings.window
        if by_phrase:
            edges = phrase_edges(text, tokenized["offset_mapping"][self._tokens_to_read], longest)
        else:
            edges = even_edges(len(tokens) or 1, longest)
        return [self._add_special_tokens(tokens[start:end]) for start, end in pairwise(edges)]

    def windows_of_titles(self, titles: Sequence[str]) -> list[Window]:
        """Return one window for each title. A title that is too long loses its end."""
        longest = min(max(self.settings.window, _LONGEST_TITLE), self.backbone.longest_window)
        tokenized = self._tokenize([self._apply_case(title) for title in titles])
        return [self._add_special_tokens(tokens[:longest]) for tokens in tokenized["input_ids"]]

    def spans(self, text: str) -> list[Span]:
        """Return where in `text` each token of its windows stands, special tokens aside."""
        tokenized = self._tokenize(self._apply_case(text), return_offsets_mapping=True)
        offsets = tokenized["offset_mapping"][self._tokens_to_read]
        # A letter may be two in lower case, as İ is.
        origins = [place for place, letter in enumerate(text) for _ in self._apply_case(letter)]
        spans = [(origins[a], origins[b - 1] + 1) if b > a else (0, 0) for a, b in offsets]
        return spans or [(0, 0)]

    def _apply_case(self, text: str) -> str:
        return text.lower() if self.settings.lower_case else text

    def _tokenize(self, text: str | list[str], **options: bool) -> Any:
        return self.backbone.tokenizer(text, add_special_tokens=False, verbose=False, **options)

    def _add_special_tokens(self, tokens: list[int]) -> Window:
        special = self.backbone.tokenizer
        return [special.cls_token_id, *(tokens or [special.unk_token_id]), special.sep_token_id]


def even_edges(tokens: int, longest: int) -> list[int]:
    """Return the edges of as few windows as will do, so even in length that none is a stub."""
    count = math.ceil(tokens / longest)
    return [tokens * index // count for index in range(count + 1)]


def phrase_edges(text: str, spans: Sequence[Span], longest: int) -> list[int]:
    """Return the edges of windows that end at punctuation, or in a long phrase between words."""
    gaps = ["", *(text[left[1] - 1 : right[0] + 1] for left, right in pairwise(spans))]
    shortest = math.ceil(_SHORTEST_PHRASE_SHARE * longest)
    phrase_starts = [0]
    for place, gap in enumerate(gaps):
        if place - phrase_starts[-1] >= shortest and _PHRASE_END.search(gap):
            phrase_starts.append(place)
    edges = [0]
    for end in (*phrase_starts[1:], len(spans)):
        while end - edges[-1] > longest:
            start, remaining = edges[-1], end - edges[-1]
            even = start + remaining // math.ceil(remaining / longest)
            allowed = range(start + shortest, start + longest + 1)
            edges.append(min(allowed, key=lambda at: (_within_word(gaps[at]), abs(at - even))))
        edges.append(end)
    return edges


def _within_word(gap: str) -> bool:
    return not any(map(str.isspace, gap))
