"""Render tables and plots as one self-contained HTML page."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_STYLESHEET = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; margin: 1rem 0 }
th, td { padding: .25rem 1rem .25rem 0; border-bottom: 1px solid #ccc; text-align: left }
figure { display: inline-block; width: 30rem; max-width: 100%;
         margin: 1rem 1rem 1rem 0; vertical-align: top }
img { width: 100% }
"""


def render_page(title: str, fragments: Iterable[str]) -> bytes:
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{escape(title)}</title><style>{_STYLESHEET}</style>"
        f"<h1>{escape(title)}</h1>{''.join(fragments)}</html>"
    ).encode(errors="replace")


def render_heading(text: str, level: int = 2) -> str:
    return f"<h{level}>{escape(text)}</h{level}>"


def render_paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def render_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    body = "".join(_render_row(row, "td") for row in rows)
    return f"<table>{_render_row(header, 'th')}{body}</table>"


def _render_row(cells: Sequence[object], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"


def create_axes(x_label: str, y_label: str) -> Axes:
    figure = Figure(figsize=(5, 4), layout="constrained")
    axes: Axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    return axes


def render_figure(axes: Axes, caption: str) -> str:
    """Return a <figure> element that embeds the plot on `axes` as an SVG data URL."""
    svg, figure = io.BytesIO(), axes.get_figure(root=True)
    assert figure is not None
    with rc_context({"svg.fonttype": "none"}):  # the browser's fonts cover any speaker name
        figure.savefig(svg, format="svg")
    url = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    text = escape(caption)
    return f'<figure><img src="{url}" alt="{text}"><figcaption>{text}</figcaption></figure>'
