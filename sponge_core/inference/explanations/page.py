"""Explanations as one HTML file, with no script. The template escapes all that it is given."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from sponge_core.files import atomic_write
from sponge_core.inference.explanations.explainer import EXAMPLES_SHOWN, Explanation
from sponge_core.inference.explanations.highlights import Highlight

_CONTEXT_CHARACTERS = 120
_SHADES = 3


def write_page(
    out: Path,
    notes: Sequence[Explanation],
    examples: Mapping[str, Sequence[Explanation]] | None,
    head: str | None,
) -> None:
    """Write a private page of `notes`, with any prototypical `examples` of each code."""

    def typical(note: Explanation, code: str) -> list[Explanation]:
        others = [other for other in (examples or {})[code] if not other.is_of_same_patient(note)]
        return others[:EXAMPLES_SHOWN]

    environment = Environment(
        loader=PackageLoader("sponge_core.inference.explanations", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(pieces=pieces, excerpt=excerpt)
    template = environment.get_template("page.html.jinja")
    parts = template.generate(notes=notes, head=head, typical=None if examples is None else typical)
    with atomic_write(out, private=True) as stream:
        stream.writelines(part.encode(errors="replace") for part in parts)


def pieces(
    text: str, highlights: Sequence[Highlight], start: int = 0, end: int | None = None
) -> Iterator[tuple[str, int]]:
    """Yield the text from `start` to `end` in pieces, each with its shade. 0 is no highlight."""
    end = len(text) if end is None else end
    strongest = max((word.weight for word in highlights), default=1)
    for word in sorted(highlights):
        if start <= word.start and word.end <= end:
            yield text[start : word.start], 0
            yield text[word.start : word.end], max(1, round(_SHADES * word.weight / strongest))
            start = word.end
    yield text[start:end], 0


def excerpt(text: str, highlights: Sequence[Highlight]) -> Iterator[tuple[str, int]]:
    """Yield the pieces of the text around its strongest highlight."""
    first, last = highlights[0][:2] if highlights else (0, 0)
    start, end = max(0, first - _CONTEXT_CHARACTERS), min(len(text), last + _CONTEXT_CHARACTERS)
    yield "…" if start > 0 else "", 0
    yield from pieces(text, highlights, start, end)
    yield "…" if end < len(text) else "", 0
