"""Charts as SVG and HTML that open in any browser, with no script and nothing to fetch. All text is escaped."""

import math
from collections.abc import Mapping, Sequence
from html import escape

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # told apart by the colour-blind too
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 660, 340, 70, 620, 34, 290
_STYLE = """
body { font: 15px/1.5 sans-serif; color: #222; margin: 2em }
p { max-width: 45em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .6em; text-align: right; white-space: nowrap }
th:first-child { text-align: left }
section { overflow-x: auto }
"""

Points = Sequence[tuple[float, float]]


def page(title: str, introduction: str, sections: Mapping[str, str]) -> str:
    """`sections` has a chart or a table under each heading."""
    body = "".join(f"<h2>{escape(heading)}</h2>\n<section>{html}</section>\n" for heading, html in sections.items())
    return (
        f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>{escape(title)}</title>\n'
        f"<style>{_STYLE}</style>\n<h1>{escape(title)}</h1>\n<p>{escape(introduction)}</p>\n{body}</html>\n"
    )


def _ticks(values: Sequence[float]) -> list[float]:
    """Round numbers that span the values."""
    low, high = min(values), max(values)
    rough = (high - low or abs(high) or 1) / 6
    unit = 10.0 ** math.floor(math.log10(rough))
    step = unit * next((times for times in (1, 2, 5) if times * unit >= rough), 10)
    first = math.floor(low / step)
    return [step * n for n in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _text(x: float, y: float, text: str, anchor: str = "middle", attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" {attributes}>{escape(text)}</text>'


def lines(series: Mapping[str, Points], x_title: str, y_title: str) -> str:
    """An SVG line chart of each series of (x, y) points."""
    every = [point for points in series.values() for point in points]
    xs, ys = _ticks([0, *(x for x, _ in every)]), _ticks([y for _, y in every])

    def x_pixel(x: float) -> float:
        return _LEFT + (x - xs[0]) / (xs[-1] - xs[0]) * (_RIGHT - _LEFT)

    def y_pixel(y: float) -> float:
        return _BOTTOM - (y - ys[0]) / (ys[-1] - ys[0]) * (_BOTTOM - _TOP)

    parts = [_text(x_pixel(x), _BOTTOM + 18, f"{x:,.10g}") for x in xs]
    for y in ys:
        parts += [
            f'<path d="M{_LEFT} {y_pixel(y):.0f}H{_RIGHT}" stroke="#ddd"/>',
            _text(_LEFT - 8, y_pixel(y) + 4, f"{y:,.6g}", "end"),
        ]
    parts += [_text((_LEFT + _RIGHT) / 2, _HEIGHT - 10, x_title)]
    parts += [_text(-(_TOP + _BOTTOM) / 2, 16, y_title, attributes='transform="rotate(-90)"')]
    for number, (name, points) in enumerate(series.items()):
        colour, pixels = _COLOURS[number % len(_COLOURS)], [(x_pixel(x), y_pixel(y)) for x, y in points]
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in pixels)
        parts += [f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>']
        parts += [f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="{colour}"/>' for x, y in pixels]
        parts += [_text(_LEFT + 130 * number, 18, f"● {name}", "start", f'fill="{colour}"')]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" font-family="sans-serif" '
        f'font-size="13" role="img">\n<rect width="100%" height="100%" fill="white"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )


def _rows(header: Sequence[str], rows: Mapping[str, Sequence[str]]) -> str:
    """The cells of `rows` are HTML already."""
    top = "".join(f"<th>{escape(name)}</th>" for name in header)
    body = "".join(f"<tr><th>{escape(name)}</th>{''.join(cells)}</tr>\n" for name, cells in rows.items())
    return f"<table>\n<tr>{top}</tr>\n{body}</table>"


def table(header: Sequence[str], rows: Mapping[str, Sequence[str]]) -> str:
    return _rows(header, {name: [f"<td>{escape(cell)}</td>" for cell in cells] for name, cells in rows.items()})


def marked_table(header: Sequence[str], rows: Sequence[tuple[Sequence[str], str, str, str]]) -> str:
    """Each row has some cells, and then a text in three parts, of which the middle one is marked."""
    text = '<td dir="auto" style="text-align: start; white-space: normal">{}<mark>{}</mark>{}</td>'
    lines = (
        "".join(f"<td>{escape(cell)}</td>" for cell in cells) + text.format(*map(escape, parts))
        for cells, *parts in rows
    )
    top = "".join(f"<th>{escape(name)}</th>" for name in header)
    return f"<table>\n<tr>{top}</tr>\n" + "".join(f"<tr>{line}</tr>\n" for line in lines) + "</table>"


def bars(fractions: Mapping[str, float]) -> str:
    bar = '<td>{:.2f}</td><td><div style="width: {:.0f}px; height: 1em; background: {}"></div></td>'
    return _rows([], {name: [bar.format(value, 400 * value, _COLOURS[0])] for name, value in fractions.items()})


def heat_map(corner: str, names: Sequence[str], counts: Sequence[Sequence[int]]) -> str:
    """Each count is shaded by its fraction of its row's total: blue on the diagonal, and red off it."""

    def cell(count: int, total: int, is_diagonal: bool) -> str:
        shade = f"{_COLOURS[not is_diagonal]}{round(160 * (count / max(total, 1)) ** 0.5):02x}"
        return f'<td style="background: {shade}">{count:,}</td>' if count else "<td></td>"

    rows = ([cell(count, sum(row), i == j) for j, count in enumerate(row)] for i, row in enumerate(counts))
    return _rows([corner, *names], dict(zip(names, rows, strict=True)))
