"""The report's colours and Matplotlib style, and figures as SVG to embed in a page."""

import io
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
from markupsafe import Markup, escape
from matplotlib.figure import Figure

INK, MUTED, FAINT, ACCENT, SECOND = "#1d2733", "#7d8896", "#d5dae1", "#0b7285", "#e8a13a"

# Matplotlib's settings are global, and the report and the MLflow sync draw in separate threads.
_ONE_AT_A_TIME = threading.Lock()
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "sponge",
    "font.family": ["DejaVu Sans", "sans-serif"],
    "font.size": 9,
    "text.parse_math": False,
    "text.color": INK,
    "axes.edgecolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "ytick.left": False,
    "figure.constrained_layout.use": True,
}


@contextmanager
def report_style() -> Iterator[None]:
    """Draw in the report's style, whatever the user's Matplotlib settings are."""
    with _ONE_AT_A_TIME, matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)  # type: ignore[arg-type, unused-ignore]
        # Text stays text, so the browser finds a font for any script.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


def inline_svg(figure: Figure, name: str, description: str) -> Markup:
    """Render a figure as an `<svg>` element. `name` keeps its ids unique on the page."""
    stream = io.StringIO()
    figure.savefig(stream, format="svg", transparent=True)
    svg = stream.getvalue()
    svg = re.sub(r"<metadata>.*?</metadata>", "", svg[svg.index("<svg") :], flags=re.DOTALL)
    svg = re.sub(r' xmlns(:\w+)?="[^"]*"', "", svg)
    svg = re.sub(r'( id="|href="#|url\(#)', rf"\1{name}-", svg)
    return Markup(svg.replace("<svg", f'<svg role="img" aria-label="{escape(description)}"', 1))
