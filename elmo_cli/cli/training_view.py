"""What `elmo train` suggests doing next."""

import math
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from elmo_cli.pretrain.report import ADVICE, CURVES
from elmo_cli.text.read import STDIN, name_of


def _again(corpus: list[Path], flags: dict[str, Any]) -> Iterator[str]:
    yield from ("-" if path == STDIN else name_of(path) for path in corpus)
    for flag, given in flags.items():
        for value in given if isinstance(given, list) else [given]:
            if value is True:
                yield flag
            elif value is not None and value is not False:
                yield from (flag, name_of(value) if isinstance(value, Path) else str(value))


def advice_lines(summary: dict[str, Any], out: Path, corpus: list[Path], flags: dict[str, Any]) -> list[str]:
    """`flags` are those to give again, each with its value or a list of them."""
    verdict, model = summary.get("verdict"), shlex.quote(str(out))
    lines = [f"{ADVICE[verdict]} Curves: {out / CURVES}"] if verdict in ADVICE else []
    if verdict == "improving":
        budget = ["--out", f"{out}-longer", "--minutes", str(max(math.ceil(summary["seconds"] / 15), 2))]
        lines.append(f"To train for longer:  {shlex.join(['elmo', 'train', *_again(corpus, flags), *budget])}")
    return [
        *lines,
        f"To see what it learned:  elmo sample {model}",
        f"To fit it to your labels:  elmo fit {model} LABELLED_FILE --task tag --out tagger",
    ]
