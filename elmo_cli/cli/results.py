"""The API's results as lines of text."""

import math
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from elmo_cli.api import duration
from elmo_cli.cli.display import table
from elmo_cli.errors import counted

Result = dict[str, Any]

_OTHER_SCORES = ("precision", "recall", "macro_f1", "exact_match", "predicate_f1", "mention_f1", "pearson", "rmse")
_MAX_LABELS = 60
_MAX_LINE = 200  # characters shown of a similar line
_READING_AND_HARDWARE = ("valid", "encoding", "text_column", "format", "backend", "precision", "device", "threads")


def speed(result: Result) -> str:
    return f"at {counted(round(result['words_per_second']), 'word')} per second"


def token_data(result: Result, out: Path) -> list[str]:
    names = [key for key in result if key not in ("unit", "vocab_size", "valid")]
    splits = {"train": result, "valid": result["valid"]}
    rows = [[split, *(f"{counts[name]:,}" for name in names)] for split, counts in splits.items() if counts]
    vocabulary = counted(result["vocab_size"], result["unit"])
    return [f"Wrote {out}, with a vocabulary of {vocabulary}.", *table([["", *names], *rows])]


def _arguments_to_resume(corpus: list[Path], options: Result) -> Iterator[str]:
    """Those of `elmo train` that a run does not keep. Its settings it does."""
    from elmo_cli.api.reports import STDIN, name_of

    yield from ("-" if path == STDIN else name_of(path) for path in corpus)
    for key in _READING_AND_HARDWARE:
        for value in options[key] if isinstance(options[key], list) else [options[key]]:
            if value is not None and (value != "auto" or key == "text_column") and (key, value) != ("device", "cpu"):
                yield f"--{key.replace('_', '-')}"
                yield "-" if value == STDIN else name_of(value) if isinstance(value, Path) else str(value)
    if options["header"] is not None:
        yield "--header" if options["header"] else "--no-header"


def training(summary: Result, corpus: list[Path], options: Result) -> Iterator[str]:
    from elmo_cli.api.reports import ADVICE, CURVES, outlook, summary_lines

    out, verdict = options["out"], summary.get("verdict")
    yield from summary_lines(summary, out)
    if verdict in ADVICE:
        yield f"{ADVICE[verdict]} Curves: {out / CURVES}"
    if verdict == "improving":
        yield outlook(summary["tokens"], summary["epochs"])
        budget = ["--out", str(out), "--resume", "--minutes", str(max(math.ceil(summary["seconds"] / 15), 2))]
        yield f"To train for longer:  elmo train {shlex.join([*_arguments_to_resume(corpus, options), *budget])}"
    yield f"To see what it learned:  elmo sample {shlex.quote(str(out))}"
    yield f"To fit it to your labels:  elmo fit {shlex.quote(str(out))} LABELLED_FILE --task tag --out tagger"


def perplexities(result: Result) -> list[str]:
    from elmo_cli.api.reports import score_table

    rows, notes = score_table(result)
    return [*table(rows), notes[0], *(_comparison(result) if "difference" in result else notes[1:])]


def _difference(result: Result, decimals: int) -> str:
    difference, low, high = (f"{x:+.{decimals}f}" for x in (result["difference"], *result["difference_interval"]))
    p_value = "< 0.001" if result["p_value"] < 0.0005 else f"= {result['p_value']:.3f}"
    return f"The difference is {difference}, from {low} to {high}; p {p_value}"


def _comparison(result: Result) -> Iterator[str]:
    other = f"The --against model has {result['other_score']:.4f} bits per byte."
    if not result["difference_interval"]:
        yield f"{other} The text cannot tell which is better: it has too few distinct lines."
        return
    yield f"{other} {_difference(result, 4)}."
    if result["p_value"] >= 0.05:
        yield "The text cannot tell which is better: the difference is within what chance gives."
    else:
        better = "first" if result["difference"] < 0 else "--against"
        yield f"The {better} model is better on this text, and that is unlikely to be chance."


def _scores(result: Result) -> Iterator[str]:
    labels, rows = result["labels"], [["", "precision", "recall", "F1", "support"]]
    for label in sorted(sorted(labels, key=lambda label: -labels[label]["support"])[:_MAX_LABELS]):
        figures = (f"{labels[label][key]:.2f}" for key in ("precision", "recall", "f1"))
        rows.append([label, *figures, f"{labels[label]['support']:,}"])
    yield from table(rows) if labels else ()
    if len(labels) > _MAX_LABELS:
        yield f"--json also has {counted(len(labels) - _MAX_LABELS, 'rarer label')}."
    if scores := result.get("scores"):
        yield from table([["", *scores], ["F1", *(f"{score:.2f}" for score in scores.values())]])
    others = ", ".join(f"{key} {result[key]:.2f}" for key in _OTHER_SCORES if key in result)
    main = f"{result['metric']}: {result.get('dev_score', result['score']):.2f}"
    yield f"{main} ({others})" if others else main
    if folds := result.get("folds"):
        yield f"Cross-validated: {result['score']:.2f}, the mean of {', '.join(f'{score:.2f}' for score in folds)}."
    if "interval" in result:
        yield "95% interval: {:.2f} to {:.2f}.".format(*result["interval"])


def _evidence(result: Result) -> Iterator[str]:
    if "difference" in result:
        verdict = "unlikely to be chance" if result["p_value"] < 0.05 else "within what chance gives"
        yield f"The other task scores {result['other_score']:.2f}. {_difference(result, 2)}, {verdict}."
    if "errors" in result:
        yield f"Wrote {counted(result['errors'], 'mistake')}."


def task_scores(result: Result) -> list[str]:
    from elmo_cli.api.reports import in_words

    size = f"{in_words(result)}; {counted(result['words'], 'word')}."
    return [*_scores(result), *_evidence(result), size]


def mix(result: Result) -> str:
    weights = ", ".join(f"layer {depth} {weight:.2f}" for depth, weight in enumerate(result["mix"]))
    return f"{weights}; gamma {result['gamma']:.2f}" if weights else "none, since a baseline has no language models"


def fitting(summary: Result, out: Path, dev: Path | None) -> Iterator[str]:
    from elmo_cli.api.reports import in_words

    where = "held out of the training file" if summary["held_out"] else f"of {dev}"
    examples = f"the {in_words(summary, 'dev_')} {where}"
    if summary.get("early_stopping", True):
        examples += ", which also chose when to stop"
    yield f"Fitted {out} in {duration(summary['seconds'])}. On {examples}:"
    yield from _scores(summary)
    yield f"Mix: {mix(summary)}."
    if scores := summary.get("layer_scores"):
        names = ["the mix" if key == "mix" else f"layer {key} alone" for key in scores]
        yield from table(
            [["", summary["metric"]], *([n, f"{s:.2f}"] for n, s in zip(names, scores.values(), strict=True))]
        )
    if summary["mix"]:
        yield "To measure what pretraining adds, fit again with --baseline."
    yield f"Charts: {out / 'report.html'}"


def neighbors(result: Result, name_files: bool) -> Iterator[str]:
    def row(use: Result, text: str) -> str:
        place = ", ".join(filter(None, [use["file"] if name_files else "", use["line"] and f"line {use['line']:,}"]))
        return f"  {use['cosine']:.3f}  {text}  {place and f'({place})'}".rstrip()

    if "neighbors" in result:
        yield "Most similar lines"
        for line in result["neighbors"]:
            yield row(line, line["text"][:_MAX_LINE] + ("…" if line["text"][_MAX_LINE:] else ""))
    for layer in result.get("layers", ()):
        yield f"Layer {layer['layer']}{'' if layer['layer'] else ' (no context)'}"
        yield from (row(use, use["context"]) for use in layer["neighbors"])


def exported(result: Result, out: Path) -> list[str]:
    wrote = f"Wrote {out} ({result['bytes'] / 1e6:,.1f} MB)"
    if "name" not in result:
        inputs = " and ".join(result["inputs"])
        return [f"{wrote}, from {inputs} to vectors. Elmo.load(MODEL).onnx_inputs(sentences) makes its inputs."]
    path = str(out) if out.parts[1:] else f"./{out}"  # pip would look for a bare name on PyPI
    path, name = f'"{path}"' if " " in path else path, result["name"]
    return [f"{wrote}. To use it: pip install {path}", f'Then: import {name}; {name}.load().predict(["A text."])']
