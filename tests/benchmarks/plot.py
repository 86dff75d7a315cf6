"""Draw docs/perplexity.svg from the runs that `make bench-ptb` left."""

import json
from math import log

from corpora import RUNS

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"]
MINUTES, PERPLEXITIES = [0.3, 1, 3, 10, 40], [70, 80, 100, 130, 170, 220]


def place(minutes, perplexity):
    across = log(minutes / MINUTES[0]) / log(MINUTES[-1] / MINUTES[0])
    up = log(perplexity / PERPLEXITIES[0]) / log(PERPLEXITIES[-1] / PERPLEXITIES[0])
    return round(60 + 500 * across), round(330 - 280 * up)


def line(points, colour, width=1):
    joined = " ".join("{},{}".format(*place(*point)) for point in points)
    return f'<polyline points="{joined}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def label(x, y, text, anchor="middle", colour="#333"):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{text}</text>'


parts = [label(320, 24, "Penn Treebank: validation perplexity during a run"), label(310, 372, "minutes of wall time")]
for minutes in MINUTES:
    parts += [
        line([(minutes, PERPLEXITIES[0]), (minutes, PERPLEXITIES[-1])], "#ddd"),
        label(place(minutes, 1)[0], 348, minutes),
    ]
for perplexity in PERPLEXITIES:
    parts.append(line([(MINUTES[0], perplexity), (MINUTES[-1], perplexity)], "#ddd"))
    parts.append(label(52, place(1, perplexity)[1] + 4, perplexity, "end"))
budgets = sorted((folder.name.removesuffix("-minutes") for folder in RUNS.glob("ptb/*-minutes")), key=float)
for index, (budget, colour) in enumerate(zip(budgets, COLOURS, strict=False)):
    rows = map(json.loads, (RUNS / f"ptb/{budget}-minutes/metrics.jsonl").read_text().splitlines())
    points = [(row["seconds"] / 60, row["valid_perplexity"]) for row in rows]
    parts.append(line([point for point in points if point[1] <= PERPLEXITIES[-1]], colour, 2))
    parts.append(label(450, 72 + 18 * index, f"--minutes {budget}", "start", colour))
head = '<svg xmlns="http://www.w3.org/2000/svg" width="600" height="385" font-family="sans-serif" font-size="13">'
(RUNS.parent / "docs/perplexity.svg").write_text(
    "\n".join([head, '<rect width="600" height="385" fill="white"/>', *parts, "</svg>\n"])
)
