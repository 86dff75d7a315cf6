"""What `elmo info` prints: a short line for each thing that is known about a folder."""

from collections.abc import Callable, Iterator
from typing import Any

from elmo_cli.api import duration
from elmo_cli.cli.results import Result, mix
from elmo_cli.errors import counted


def _counts(counts: Result, nouns: str = "document line word token") -> str:
    return ", ".join(counted(counts[f"{noun}s"], noun) for noun in nouns.split())


def _names(names: list[Any]) -> str:
    shown = ", ".join(map(str, names[:20]))
    return f"{shown}, and {len(names) - 20:,} more" if len(names) > 20 else shown


def _perplexity(model: Result) -> str:
    unit = "character" if "valid_character_perplexity" in model else "word"
    value = model["valid_character_perplexity" if unit == "character" else "valid_perplexity"]
    return f"{'too large' if value is None else f'{value:,.5g}'} per {unit}, on the validation text (lower is better)"


def _hash(model: Result) -> str:
    if of_files := model["corpus"].get("sha256"):
        return f"{of_files}, of its files"
    return f"{model['checksums']['train']}, of its token ids"


_RUN: dict[str, Callable[[Result], str]] = {
    "Machine": lambda r: (
        f"{counted(r['threads'], 'thread')} of {r['cpu']}" + ("" if r["device"] == "cpu" else f", and {r['device']}")
    ),
    "Software": lambda r: ", ".join(f"{name} {r['versions'][name]}" for name in ("elmo", "python", "torch")),
}
_MODEL: dict[str, Callable[[Result], str]] = {
    "Model": lambda m: f"{m['parameters']:,} parameters, {counted(m['layers'] - 1, 'LSTM layer')} in each direction",
    "Vectors": lambda m: f"{m['layers']} per word, each of {m['dimension']:,} numbers",
    "For tasks": lambda m: m["config"]["vector_size"] and f"static vectors of {2 * m['config']['vector_size']} numbers",
    "Encoder": lambda m: m["encoder"],
    "Vocabulary": lambda m: counted(m["vocab_size"], m["config"]["unit"]),
    "Imported": lambda m: m["imported"] and f"published weights; each line starts from the {m['start_state']} state",
    "Adapted from": lambda m: m["adapted_from"],
    "Corpus": lambda m: f"{_names(m['corpus']['sources'])}: {_counts(m['corpus'], 'line word')}",
    "SHA-256": _hash,
    "Training": lambda m: f"{_counts(m, 'step token')}, in {duration(m['seconds'])}",
    "Unfinished": lambda m: "" if m["finished"] else "repeat its elmo train command with --resume",
    "Perplexity": _perplexity,
    **_RUN,
}
_TASK: dict[str, Callable[[Result], str]] = {
    "Task": lambda t: f"{t['task']}, with a {t['settings']['head']} head",
    "Labels": lambda t: _names(t["schema"]["labels"]),
    "Fitted on": lambda t: counted(t["train_examples"], "example"),
    "Dictionary": lambda t: t["has_dictionary"] and "a list of terms, kept as hashes",
    "Unfinished": lambda t: t["stopped"] and "repeat its elmo fit command with --resume",
    "Score": lambda t: (
        f"{t['metric']} {t['score']:.2f}, {'cross-validated' if 'folds' in t else 'on the dev examples'}"
    ),
    "Mix": mix,
    "Precision": lambda t: "{precision}; rounding of weights: {rounding}".format(**t["stored"]),
    "Model": lambda t: _MODEL["Model"](t["model"]),
    **_RUN,
}
_DATA: dict[str, Callable[[Result], str]] = {
    "Token data": lambda d: f"a vocabulary of {counted(d['vocab_size'], d['unit'])}",
    "Training": lambda d: f"{_counts(d['train'])} ({d['tokens_a_word']:.2f} per word)",
    "Validation": lambda d: _counts(d["valid"]),
    "Lines": lambda d: f"{counted(d['duplicate_lines'], 'duplicate')}; the longest has {d['longest_line']:,} tokens",
}


def info_lines(described: Result) -> Iterator[str]:
    for name, line in {"model": _MODEL, "task": _TASK, "data": _DATA}[described["kind"]].items():
        try:
            text = line(described)
        except KeyError:  # it does not apply to this folder, or an older release did not record it
            continue
        except (TypeError, ValueError, OverflowError, AttributeError):
            text = "damaged; --json shows what is stored"
        if text:
            yield f"{name:<14}{text}"
    yield f"{'On disk':<14}{described['bytes'] / 1e6:,.2f} MB"
    yield "Add --json for every setting and score."
