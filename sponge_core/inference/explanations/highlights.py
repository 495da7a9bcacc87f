"""From tokens' saliencies to whole words of the original text. These are pure functions."""

import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from sponge_core.backbone.tokenization import Span

MOST_WORDS = 8
_SHARE_SHOWN = 0.7
_FAINTEST = 0.15
"""As a share of the strongest word."""


class Highlight(NamedTuple):
    start: int
    end: int
    weight: float
    """Its share of the saliency of all the note's words."""


def words_of(text: str) -> list[Span]:
    """Runs of letters and digits, with their accents. A Chinese or Japanese character is one."""
    words: list[Span] = []
    is_open = False
    for place, letter in enumerate(text):
        kind, wide = unicodedata.category(letter), unicodedata.east_asian_width(letter) == "W"
        goes_on = kind[0] == "M" or letter == "\xad" or (is_open and kind[0] in "LN" and not wide)
        if goes_on and words and words[-1][1] == place:
            words[-1] = (words[-1][0], place + 1)
        elif kind[0] in "LN":
            words.append((place, place + 1))
            is_open = not wide
    return words


def highlights(
    words: Sequence[Span], tokens: Sequence[Span], saliency: Sequence[float]
) -> list[Highlight]:
    """The few words that hold most of it, the strongest first. A token may cover several."""
    weights, ends = [0.0] * len(words), [end for _, end in words]
    for (start, end), weight in zip(tokens, saliency, strict=True):
        first = last = bisect_right(ends, start)
        while last < len(words) and words[last][0] < end:
            last += 1
        for word in range(first, last):
            weights[word] += weight / (last - first)
    total, found = sum(weights), list[Highlight]()
    for word in sorted(range(len(words)), key=lambda one: -weights[one])[:MOST_WORDS]:
        enough = sum(one.weight for one in found) >= _SHARE_SHOWN
        if enough or weights[word] <= _FAINTEST * max(weights):
            break
        found.append(Highlight(*words[word], weights[word] / total))
    return found


def masked(text: str, spans: Sequence[Span]) -> str:
    """With spaces in the place of `spans`."""
    letters = list(text)
    for start, end in spans:
        letters[start:end] = " " * (end - start)
    return "".join(letters)
