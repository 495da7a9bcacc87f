"""Where a note's tokens are cut into windows. These are pure functions.

Heads start from titles, which the backbone reads one by one. Tokens match them far better when
each phrase of a note is read by itself too, than when they take on the topic of a long window.
"""

import math
import re
from collections.abc import Sequence
from itertools import pairwise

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
