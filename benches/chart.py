"""Draws benchmark results as an SVG chart: TPC-H by query at each scale, and the group-by sweep.

It reads the JSON Lines that the benchmarks append. Of two records for one case and engine, the
later counts.
"""

import argparse
import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from html import escape
from pathlib import Path

WIDTH, LEFT, RIGHT = 960, 70, 20
TITLE_HEIGHT, LEGEND_ROW_HEIGHT, PLOT_HEIGHT, AXIS_HEIGHT = 40, 20, 240, 50
LEGEND_COLUMNS = 3
INK, GRID = "#24292f", "#d8dee4"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
ENGINES = {
    "gpu": ("GPU", "#009e73"),
    "duckdb": ("DuckDB", "#e69f00"),
    "datafusion": ("DataFusion", "#0072b2"),
}
# A circle, a square and a triangle, each around the origin.
MARKERS = {
    "resident": "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0z",
    "host": "M-4-4h8v8h-8z",
    "parquet": "M0-5l5 9h-10z",
}

# An engine, and where its data was.
Series = tuple[str, str]


@dataclass
class Panel:
    title: str
    # Seconds, by query number or by the base-2 logarithm of the groups.
    series: dict[Series, dict[float, float]] = field(default_factory=dict)
    cards: set[str] = field(default_factory=set)
    is_sweep: bool = False

    def ordered(self) -> list[tuple[Series, dict[float, float]]]:
        order = [(engine, place) for engine in ENGINES for place in MARKERS]
        return [(series, self.series[series]) for series in order if series in self.series]

    @property
    def plot_top(self) -> int:
        return TITLE_HEIGHT + LEGEND_ROW_HEIGHT * math.ceil(len(self.series) / LEGEND_COLUMNS)

    @property
    def height(self) -> int:
        return self.plot_top + PLOT_HEIGHT + AXIS_HEIGHT


def read_panels(paths: list[Path], scales: list[float] | None) -> list[Panel]:
    tpch: dict[float, Panel] = {}
    sweep = Panel("Group-by with one sum, by the number of groups", is_sweep=True)
    lines = (line for path in paths for line in path.read_text().splitlines() if line.strip())
    for record in map(json.loads, lines):
        engine, name = record["engine"], f"{record['suite']}/{record['case']}"
        if engine not in ENGINES:
            continue
        if found := re.fullmatch(r"tpch/sf([\d.]+)/(resident|host|parquet)/q(\d+)", name):
            scale, place, x = float(found[1]), found[2], float(found[3])
            panel = tpch.setdefault(scale, Panel(f"TPC-H scale {scale:g}, by query"))
        elif found := re.fullmatch(r"operators/groupby/(\d+)(/host)?", name):
            place = "resident" if engine == "gpu" and not found[2] else "host"
            panel, x = sweep, math.log2(int(found[1]))
        else:
            continue
        panel.series.setdefault((engine, place), {})[x] = record["seconds"]
        if engine == "gpu":
            panel.cards.add(record["device"])
    panels = [tpch[scale] for scale in sorted(tpch) if not scales or scale in scales]
    return [panel for panel in [*panels, sweep] if panel.series]


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def power_of_two(exponent: int) -> str:
    return f"{1 << exponent % 10}{('', 'K', 'M', 'G')[exponent // 10]}"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def marker(series: Series, x: float, y: float) -> str:
    shape, colour = MARKERS[series[1]], ENGINES[series[0]][1]
    return f'<path d="{shape}" fill="{colour}" transform="translate({x:.1f} {y:.1f})"/>'


def draw_heading(panel: Panel) -> Iterator[str]:
    title = ", on ".join([panel.title, *sorted(panel.cards)])
    yield text(LEFT, 22, f"{title} (lower is better)", 'font-size="15" font-weight="bold"')
    queries = {x for times in panel.series.values() for x in times}
    for index, (series, times) in enumerate(panel.ordered()):
        row, column = divmod(index, LEGEND_COLUMNS)
        x = LEFT + column * (WIDTH - LEFT - RIGHT) / LEGEND_COLUMNS
        y = TITLE_HEIGHT + row * LEGEND_ROW_HEIGHT
        label = f"{ENGINES[series[0]][0]}, {series[1]}"
        # A total of fewer queries than the others' would mislead.
        if not panel.is_sweep and times.keys() == queries:
            label += f": {duration(sum(times.values()))} in all"
        yield marker(series, x + 5, y)
        yield text(x + 16, y + 4, label)


def draw_axes(
    panel: Panel,
    ticks: range,
    decades: range,
    x_of: Callable[[float], float],
    y_of: Callable[[float], float],
) -> Iterator[str]:
    top, bottom = panel.plot_top, panel.plot_top + PLOT_HEIGHT
    for decade in decades:
        y = y_of(10.0**decade)
        yield f'<path d="M{LEFT} {y:.1f}H{WIDTH - RIGHT}" stroke="{GRID}"/>'
        yield text(LEFT - 8, y + 4, duration(10.0**decade), 'text-anchor="end"')
    for tick in ticks:
        label = power_of_two(tick) if panel.is_sweep else f"Q{tick}"
        yield f'<path d="M{x_of(tick):.1f} {top}V{bottom}" stroke="{GRID}" stroke-dasharray="2"/>'
        yield text(x_of(tick), bottom + 18, label, 'text-anchor="middle"')


def draw_panel(panel: Panel) -> Iterator[str]:
    xs = [x for times in panel.series.values() for x in times]
    seconds = [time for times in panel.series.values() for time in times.values()]
    first, last = math.floor(min(xs)), math.ceil(max(xs))
    lowest = math.floor(math.log10(min(seconds)))
    highest = math.floor(math.log10(max(seconds))) + 1

    def x_of(x: float) -> float:
        return LEFT + (x - first + 0.5) / (last - first + 1) * (WIDTH - LEFT - RIGHT)

    def y_of(time: float) -> float:
        return panel.plot_top + (highest - math.log10(time)) / (highest - lowest) * PLOT_HEIGHT

    yield from draw_heading(panel)
    ticks = range(first, last + 1, 2 if panel.is_sweep else 1)
    yield from draw_axes(panel, ticks, range(lowest, highest + 1), x_of, y_of)
    for series, times in panel.ordered():
        points = [(x_of(x), y_of(time)) for x, time in sorted(times.items())]
        if panel.is_sweep:
            line = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
            yield f'<polyline points="{line}" fill="none" stroke="{ENGINES[series[0]][1]}"/>'
        yield from (marker(series, x, y) for x, y in points)


def draw(panels: list[Panel]) -> Iterator[str]:
    height = sum(panel.height for panel in panels)
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" '
        f'font-family="sans-serif" font-size="12" fill="{INK}">'
    )
    yield f'<rect width="{WIDTH}" height="{height}" fill="white"/>'
    top = 0
    for panel in panels:
        yield f'<g transform="translate(0 {top})">'
        yield from draw_panel(panel)
        yield "</g>"
        top += panel.height
    yield "</svg>"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="JSON Lines files")
    parser.add_argument("--output", type=Path, required=True, help="the SVG file to write")
    parser.add_argument(
        "--scale", type=float, action="append", help="only this TPC-H scale; may be repeated"
    )
    args = parser.parse_args()
    try:
        panels = read_panels(args.results, args.scale)
    except (OSError, KeyError, TypeError, ValueError) as error:
        parser.error(f"cannot read the results: {error!r}")
    if not panels:
        parser.error("the results have no TPC-H or group-by times")
    args.output.write_text("\n".join(draw(panels)) + "\n")


if __name__ == "__main__":
    main()
