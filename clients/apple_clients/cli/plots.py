"""A scatter plot with a logarithmic x axis, as lines for a terminal or as SVG."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, tostring

COLUMNS, ROWS = 60, 13
WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 720, 440, 80, 60, 30, 60
_TICKS = (0.0, 0.25, 0.5, 0.75, 1.0)


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    mark: str
    """One character."""
    name: str
    stressed: bool


@dataclass(frozen=True)
class Axis:
    """It reaches a little past its values, also where they are all the same."""

    low: float
    high: float

    @classmethod
    def around(cls, values: Sequence[float]) -> "Axis":
        room = (max(values) - min(values)) / 20 or abs(values[0]) / 100 or 0.01
        return cls(min(values) - room, max(values) + room)

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)

    def value(self, share: float) -> float:
        return self.low + share * (self.high - self.low)


class Scatter:
    def __init__(self, dots: Sequence[Dot], x_title: str, y_title: str) -> None:
        self._x_title, self._y_title = x_title, y_title
        logs = [math.log10(max(dot.x, 1e-6)) for dot in dots]
        across, up = Axis.around(logs), Axis.around([dot.y for dot in dots])
        self._placed = [
            (dot, across.share(log), up.share(dot.y)) for dot, log in zip(dots, logs, strict=True)
        ]
        self._x_ticks = {share: f"{10 ** across.value(share):.3g}" for share in _TICKS}
        self._y_ticks = {share: f"{up.value(share):.4f}" for share in _TICKS}

    def lines(self) -> Iterator[str]:
        grid = [[" "] * (COLUMNS + len(self._placed)) for _ in range(ROWS)]
        for dot, x, y in self._placed:
            row = grid[round((1 - y) * (ROWS - 1))]
            row[row.index(" ", round(x * COLUMNS))] = dot.mark  # beside one that is in its place
        labels = {round((1 - share) * (ROWS - 1)): text for share, text in self._y_ticks.items()}
        margin = max(map(len, labels.values()))
        yield self._y_title
        for number, row in enumerate(grid):
            yield f"{labels.get(number, ''):>{margin}} |{''.join(row)}".rstrip()
        yield f"{'':{margin}} +{'-' * (COLUMNS + 1)}"
        ticks = "".join(f"{text:<{COLUMNS // 4}}" for text in self._x_ticks.values())
        yield f"{'':{margin}} {ticks}".rstrip()
        yield f"{'':{margin}} {self._x_title:^{COLUMNS}}".rstrip()

    def svg(self) -> bytes:
        style = "font: 12px sans-serif; background: white"
        view = f"0 0 {WIDTH} {HEIGHT}"
        root = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=view, style=style)

        def add(tag: str, text: str | None = None, **attributes: object) -> None:
            named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
            SubElement(root, tag, named).text = text

        def at(x: float, y: float) -> tuple[int, int]:
            return (
                round(LEFT + x * (WIDTH - LEFT - RIGHT)),
                round(HEIGHT - BOTTOM - y * (HEIGHT - TOP - BOTTOM)),
            )

        (left, bottom), (right, top) = at(0, 0), at(1, 1)
        for share in _TICKS:
            x, y = at(share, share)
            add("path", d=f"M{x} {top}V{bottom}M{left} {y}H{right}", stroke="#ddd")
            add("text", self._x_ticks[share], x=x, y=bottom + 18, text_anchor="middle")
            add("text", self._y_ticks[share], x=left - 8, y=y + 4, text_anchor="end")
        add("text", self._x_title, x=(left + right) // 2, y=HEIGHT - 16, text_anchor="middle")
        add("text", self._y_title, x=left, y=top - 12)
        for dot, *shares in self._placed:
            x, y = at(*shares)
            add("circle", cx=x, cy=y, r=5, fill="#c0392b" if dot.stressed else "#2166ac")
            add("text", dot.name, x=x, y=y - 9, text_anchor="middle")
        return bytes(tostring(root, "utf-8"))
