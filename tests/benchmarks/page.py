"""Writes the tables of docs/benchmarks.md from results/: python tests/benchmarks/page.py

What stands between `<!-- NAME -->` and `<!-- end -->` is generated, and the rest of the page is written by hand.
A result has a `commit` if run.py wrote it. Otherwise it has `reported_at`, the commits that gave its figures.
What is not known is null.
"""

import json
import re
from pathlib import Path

import data

from elmo_cli import pictures

RESULTS = Path(__file__).with_name("results")
PAGE = Path(__file__).parents[2] / "docs/benchmarks.md"
CURVES = "minutes-english", "minutes-120", "minutes-igbo"
INSTRUCTIONS = {"avx2": "AVX2", "": "the CPU's best"}


def table(rows):
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines = [headings, ["---"] * len(headings), *([row.get(heading, "") for heading in headings] for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def result_path(name, isa):
    return RESULTS / ".".join(filter(None, [name, isa, "json"]))


def caption(command, result):
    machine = f"{result['cores']} cores, {result['cpu'] or 'unknown CPU'}"
    when = f"measured at {result['commit']}" if result["commit"] else f"reported at {', '.join(result['reported_at'])}"
    return " ".join([f"*`{command}`; {machine}; {when}.*", *result.get("notes", [])])


def section(names):
    """Several cases' rows make one table, if their first headings agree."""
    if names == "data":
        sources = data.SOURCES.items()
        return table([{"path": f"`{path}`", "what": what, "made by": authors} for path, (what, authors, _) in sources])
    rows, captions = [], []
    for name in names.split():
        command, recorded = f"make bench NAME={name}", [isa for isa in INSTRUCTIONS if result_path(name, isa).exists()]
        for isa in recorded:
            result = json.loads(result_path(name, isa).read_text("utf-8"))
            rows += [row | {"instructions": INSTRUCTIONS[isa]} if recorded != [""] else row for row in result["rows"]]
            captions.append(caption(f"{command} ISA={isa}" if isa else command, result))
        if not recorded:
            captions.append(f"*`{command}` has no recorded run.*")
    tables = {}
    for row in rows:
        tables.setdefault(next(iter(row)), []).append(row)
    return "\n\n".join([*map(table, tables.values()), "\n".join(captions)])


def text():
    def generated(match):
        return f"<!-- {match[1]} -->\n{section(match[1])}\n<!-- end -->"

    return re.sub(r"<!-- ([\w -]+) -->\n.*?<!-- end -->", generated, PAGE.read_text("utf-8"), flags=re.S)


def curves():
    """Each task's mean dev score against the minutes of pretraining, over its score at the fewest."""
    series = {}
    for path in filter(Path.exists, (result_path(name, "") for name in CURVES)):
        for row in json.loads(path.read_text("utf-8"))["rows"]:
            minutes = float(next(iter(row.values())))
            for heading, cell in row.items():
                if heading.endswith((", F1", ", accuracy")):
                    series.setdefault(heading.partition(",")[0], []).append((minutes, float(cell.split()[0])))
    return {name: [(x, y - points[0][1]) for x, y in points] for name, points in series.items() if points[1:]}


def write():
    PAGE.write_text(text(), "utf-8", newline="\n")
    if series := curves():
        picture = pictures.lines(series, "minutes of pretraining", "gain in dev score")
        PAGE.with_name("minutes.svg").write_text(picture, "utf-8", newline="\n")


if __name__ == "__main__":
    write()
