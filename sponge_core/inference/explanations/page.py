"""Explanations as one HTML file, with no script. The template escapes all that it is given."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from sponge_core.files import atomic_write
from sponge_core.inference.explanations.explainer import EXAMPLES_SHOWN, Explanation
from sponge_core.inference.explanations.highlights import Highlight

_CONTEXT = 120
"""Characters on either side of an example's strongest word."""
_SHADES = 3


def write_page(
    out: Path,
    notes: Sequence[Explanation],
    examples: Mapping[str, Sequence[Explanation]] | None,
    head: str | None,
) -> None:
    def typical(note: Explanation, code: str) -> list[Explanation]:
        others = (one for one in (examples or {})[code] if not one.is_of_same_patient(note))
        return list(others)[:EXAMPLES_SHOWN]

    environment = Environment(
        loader=PackageLoader("sponge_core.inference.explanations", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    parts = environment.get_template("page.html.jinja").generate(
        notes=notes,
        head=head,
        typical=None if examples is None else typical,
        pieces=pieces,
        excerpt=excerpt,
    )
    with atomic_write(out, private=True) as stream:
        stream.writelines(part.encode(errors="replace") for part in parts)


def pieces(
    text: str, highlights: Sequence[Highlight], start: int = 0, end: int | None = None
) -> Iterator[tuple[str, int]]:
    """All of the text from `start` to `end`, each piece with its shade. 0 is no highlight."""
    end, strongest = len(text) if end is None else end, max([h.weight for h in highlights] or [1])
    for one in sorted(highlights):
        if start <= one.start and one.end <= end:
            yield text[start : one.start], 0
            yield text[one.start : one.end], max(1, round(_SHADES * one.weight / strongest))
            start = one.end
    yield text[start:end], 0


def excerpt(text: str, highlights: Sequence[Highlight]) -> Iterator[tuple[str, int]]:
    first, last = highlights[0][:2] if highlights else (0, 0)
    start, end = max(0, first - _CONTEXT), min(len(text), last + _CONTEXT)
    yield "…" * (start > 0), 0
    yield from pieces(text, highlights, start, end)
    yield "…" * (end < len(text)), 0
