"""A picture of how clinics differ in size and in diagnoses."""

import io
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from sponge_core.data.notes import Note

_CATEGORIES = 20
_STYLE = {"font.size": 9, "text.parse_math": False, "figure.constrained_layout.use": True}


def mix_png(clinics: Mapping[str, Sequence[Note]], titles: Mapping[str, str]) -> bytes:
    """Draw each clinic's number of notes, and its share of each common category, as a PNG."""
    counts = {name: Counter(c for n in clinics[name] for c in n.categories) for name in clinics}
    overall = sum(counts.values(), Counter[str]())
    common = sorted(overall, key=lambda c: (-overall[c], c))[:_CATEGORIES] or [""]
    shares = [[counts[name][c] / len(clinics[name]) for name in clinics] for c in common]
    stream, places = io.BytesIO(), range(len(clinics))
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type, unused-ignore]
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure((6 + 0.35 * max(8, len(clinics)), 3 + 0.25 * len(common)))
        sizes, grid = figure.subplots(2, sharex=True, height_ratios=(6, 2 + len(common)))
        bars = sizes.bar(places, list(map(len, clinics.values())), color="#0b7285")
        sizes.bar_label(bars, size=7)
        sizes.set_ylabel("notes")
        sizes.spines[["top", "right"]].set_visible(False)
        cells = grid.imshow(shares, aspect="auto", cmap="GnBu", vmin=0, interpolation="nearest")
        grid.set_xticks(places, list(clinics), rotation=90)
        grid.set_yticks(range(len(common)), [f"{titles.get(c, '')[:45]}  {c}" for c in common])
        label = "share of the clinic's notes"
        figure.colorbar(cells, ax=grid, label=label, format=PercentFormatter(1))
        figure.savefig(stream, format="png", dpi=110)
    return stream.getvalue()
