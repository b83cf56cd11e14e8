"""The kernels' figures as a table in a page, and a plot beside it."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib import figure as drawing
from matplotlib import ticker
from matplotlib.lines import Line2D

from benchmarks.kernel_figures import HEADER, Figure

START, END = "<!-- speed: start -->", "<!-- speed: end -->"
PLOT = "speed.svg"

# Middle tones on no background, which show on a light page and on a dark one.
INK, REACHED, MISSED = "#757d87", "#3186d6", "#cc6d1a"
STYLE = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
    "font.size": 9,
    "svg.hashsalt": "speed",  # the same figures give the same file
}
TARGET_MARK = {"marker": "|", "markersize": 13, "markeredgewidth": 2, "color": INK, "ls": ""}


def write(figures: Sequence[Figure], page: Path) -> None:
    before, _, rest = page.read_text().partition(START)
    _, end, after = rest.partition(END)
    if not end:
        raise ValueError(f"{page} has no place for the table. Add the lines {START} and {END}.")
    rows = against_fastest_peers(figures)
    plot(rows, page.with_name(PLOT))
    picture = f"![Each kernel's ratio to its peer, and its target]({PLOT})"
    page.write_text(f"{before}{START}\n\n{picture}\n\n{table(rows)}\n\n{END}{after}")


def against_fastest_peers(figures: Sequence[Figure]) -> list[Figure]:
    """One figure for each case and target."""
    rivals: dict[tuple[object, ...], list[Figure]] = {}
    for figure in figures:
        case = figure.kernel, figure.case, figure.target, figure.target_seconds
        rivals.setdefault(case, []).append(figure)
    return [min(group, key=lambda figure: figure.ratio) for group in rivals.values()]


def table(rows: Sequence[Figure]) -> str:
    kernels: dict[str, dict[str, None]] = {}
    for row in rows:
        kernels.setdefault(row.hardware, {})[row.kernel] = None
    notes = [f"- {hardware}: {', '.join(names)}." for hardware, names in kernels.items()]
    return "\n".join([HEADER, *(row.row() for row in rows), "", *notes])


def plot(rows: Sequence[Figure], path: Path) -> None:
    with matplotlib.rc_context(STYLE):
        sheet = drawing.Figure((9, 0.9 + 0.26 * len(rows)), layout="constrained")
        axes = sheet.add_subplot(xscale="log", xlabel="Times as fast as the peer")
        for place, row in enumerate(rows):
            colour = MISSED if row.missed else REACHED
            axes.plot([1, row.ratio], [place] * 2, color=colour, lw=8, solid_capstyle="butt")
            if row.target_ratio:
                axes.plot(row.target_ratio, place, **TARGET_MARK)
            end = max(1, row.ratio, row.target_ratio or 1), place
            axes.annotate(f"{row.ratio:.2f}x", end, (6, 0), textcoords="offset points", va="center")
        labels = [f"{row.kernel}: {row.case}".replace("`", "") for row in rows]
        axes.set_yticks(range(len(rows)), labels)
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.set_xlim(right=axes.get_xlim()[1] * 1.5)
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.axvline(1, color=INK, lw=0.8)
        axes.grid(axis="x", color=INK, alpha=0.2)
        axes.minorticks_off()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        keys = [
            Line2D([], [], color=REACHED, lw=8, label="Ratio"),
            Line2D([], [], color=MISSED, lw=8, label="Ratio, short of its target"),
            Line2D([], [], label="Target", **TARGET_MARK),
        ]
        sheet.legend(handles=keys, loc="outside upper right", ncols=3, frameon=False)
        sheet.savefig(path, transparent=True, metadata={"Date": None})
