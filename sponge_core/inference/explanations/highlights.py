"""From tokens' saliencies to whole words of the original text. These are pure functions."""

import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from sponge_core.backbone.tokenization import Span

_MOST_WORDS = 8
_SHARE_SHOWN = 0.7
_FAINTEST_SHARE_OF_STRONGEST = 0.15


class Highlight(NamedTuple):
    """A word's place in a note, with its share of the saliency of all the note's words."""

    start: int
    end: int
    weight: float


def words_of(text: str) -> list[Span]:
    """Return the runs of letters, digits and accents. A Chinese or Japanese character is a word."""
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


def choose_highlights(
    words: Sequence[Span], tokens: Sequence[Span], saliency: Sequence[float]
) -> list[Highlight]:
    """Return the few words that hold most of the tokens' saliency, the strongest first."""
    weights = [0.0] * len(words)
    ends = [end for _, end in words]
    for (start, end), weight in zip(tokens, saliency, strict=True):
        first = last = bisect_right(ends, start)
        while last < len(words) and words[last][0] < end:
            last += 1
        for word in range(first, last):  # A token may cover several words.
            weights[word] += weight / (last - first)
    chosen: list[Highlight] = []
    for word in sorted(range(len(words)), key=lambda word: -weights[word])[:_MOST_WORDS]:
        enough = sum(highlight.weight for highlight in chosen) >= _SHARE_SHOWN
        if enough or weights[word] <= _FAINTEST_SHARE_OF_STRONGEST * max(weights):
            break
        chosen.append(Highlight(*words[word], weights[word] / sum(weights)))
    return chosen


def mask_words(text: str, spans: Sequence[Span]) -> str:
    """Return `text` with spaces in the place of `spans`."""
    letters = list(text)
    for start, end in spans:
        letters[start:end] = " " * (end - start)
    return "".join(letters)
