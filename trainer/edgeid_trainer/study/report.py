"""The study's result types, and their rendering as CSV and HTML."""

import csv
import io
from collections.abc import Iterator
from typing import NamedTuple

from edgeid_trainer.evaluation.html import (
    create_axes,
    render_figure,
    render_heading,
    render_page,
    render_paragraph,
    render_table,
)
from edgeid_trainer.study.intervals import Estimate

_CSV_HEADER = "study,exhibit,system,condition,measure,value,low,high,paper,verdict"


class Result(NamedTuple):
    system: str
    condition: str | int  # a table column, or an x coordinate in a plot
    estimate: Estimate
    paper_value: float | None = None


class ResultTable(NamedTuple):
    name: str
    caption: str
    metric: str
    results: list[Result]
    x_label: str | None = None  # if set, it is rendered as a plot
    decimals: int = 1


class Ranking(NamedTuple):
    """A paper's claim that one system is better than another."""

    description: str
    margin: Estimate  # positive if the claim holds
    unit: str = "points"

    @property
    def conclusion(self) -> str:
        if self.margin.low > 0:
            return "holds"
        return "is reversed" if self.margin.high < 0 else "is not resolved"


class ReportSection(NamedTuple):
    title: str
    notes: list[str]
    tables: list[ResultTable]
    rankings: list[Ranking]


def format_estimate(estimate: Estimate, decimals: int = 1) -> str:
    value, low, high, _ = estimate
    return f"{value:.{decimals}f} ({low:.{decimals}f} to {high:.{decimals}f})"


def render_csv(sections: list[ReportSection]) -> bytes:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(_CSV_HEADER.split(","))
    for title, _, tables, rankings in sections:
        for table in tables:
            for system, condition, estimate, paper_value in table.results:
                keys = title, table.name, system, condition, table.metric
                values = _round_estimate(estimate, table.decimals + 1)
                writer.writerow((*keys, *values, paper_value, ""))
        for ranking in rankings:
            keys = title, "Rankings", ranking.description, "", f"margin, {ranking.unit}"
            writer.writerow((*keys, *_round_estimate(ranking.margin, 2), "", ranking.conclusion))
    # Excel needs the byte-order mark for accents, but a program may take it for part of the header.
    text = buffer.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _round_estimate(estimate: Estimate, decimals: int) -> list[float]:
    return [round(value, decimals) for value in (estimate.value, estimate.low, estimate.high)]


def render_html(sections: list[ReportSection], summary: str) -> bytes:
    fragments = (fragment for section in sections for fragment in _render_section(section))
    return render_page("The papers' experiments, rerun", [render_paragraph(summary), *fragments])


def _render_section(section: ReportSection) -> Iterator[str]:
    yield render_heading(section.title)
    yield from map(render_paragraph, section.notes)
    if section.rankings:
        yield render_heading("Which rankings hold", 3)
        rows = (
            (rank.description, rank.conclusion, f"{format_estimate(rank.margin, 2)} {rank.unit}")
            for rank in section.rankings
        )
        yield render_table(("In the paper", "Here it", "Margin"), rows)
    for table in section.tables:
        yield render_heading(f"{table.name}: {table.metric}", 3)
        if table.x_label:
            yield _plot_results(table, table.x_label)
        else:
            yield render_paragraph(table.caption) + _tabulate_results(table)


def _tabulate_results(table: ResultTable) -> str:
    """Render a row per system and a column per condition, with any paper values beside them."""
    conditions = list(dict.fromkeys(result.condition for result in table.results))
    column_count = 2 if any(result.paper_value for result in table.results) else 1
    cells_by_system: dict[str, dict[str | int, list[object]]] = {}
    for system, condition, estimate, paper_value in table.results:
        cells = cells_by_system.setdefault(system, {key: ["", ""] for key in conditions})
        cells[condition] = [format_estimate(estimate, table.decimals), paper_value or ""]
    header = [name for key in conditions for name in (str(key), "Paper")[:column_count]]
    rows = (
        [system, *(cell for pair in cells.values() for cell in pair[:column_count])]
        for system, cells in cells_by_system.items()
    )
    return render_table(["", *header], rows)


def _plot_results(table: ResultTable, x_label: str) -> str:
    axes = create_axes(x_label, table.metric)
    for system in dict.fromkeys(result.system for result in table.results):
        results = [result for result in table.results if result.system == system]
        x_values = [int(result.condition) for result in results]
        values, lows, highs, _ = zip(*(result.estimate for result in results), strict=True)
        [line] = axes.plot(x_values, values, marker=".", label=system)
        axes.fill_between(x_values, lows, highs, color=line.get_color(), alpha=0.12, linewidth=0)
        if paper_points := [(r.condition, r.paper_value) for r in results if r.paper_value]:
            axes.plot(*zip(*paper_points, strict=True), "*", color=line.get_color(), markersize=11)
    axes.legend(fontsize="small")
    axes.grid(alpha=0.3)
    return render_figure(axes, table.caption)
