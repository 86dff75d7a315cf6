"""The commands. Each calls the API and prints what it returns; `options.py` describes their options."""

import ctypes
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from elmo_cli import api
from elmo_cli.api import Elmo, Task, show_progress
from elmo_cli.cli import predicted, results
from elmo_cli.cli.display import say, show
from elmo_cli.cli.info import info_lines
from elmo_cli.cli.learned import learned
from elmo_cli.cli.parsing import command
from elmo_cli.errors import ElmoError, counted

Model = Annotated[Path, Argument(help="A model's folder, or hf://owner/name.")]
_SOURCES = "Text files, folders, data sets, hf://owner/name, - for standard input"
_SETTINGS = dict.fromkeys(["minutes", "steps", "epochs", "seed", "unit", "vocab_size", "batch_size", "accumulate"])
_M_ARENA_MAX = -8  # in glibc's malloc.h


def _hardware(options: dict[str, Any]) -> dict[str, Any]:
    """Take the keywords of `load` out of `options`."""
    return {key: options.pop(key) for key in ("backend", "precision", "device", "threads")}


def _keep_to_one_heap() -> None:
    """glibc gives threads heaps of their own, each of which would grow to what a long input's largest chunk needs.

    It must come before the first thread, and holds for the whole process, so the API does not do it.
    """
    if sys.platform == "linux":
        with suppress(AttributeError):  # musl
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


@command("learn", Task.learn, seed=None)
def learn(labelled: Annotated[list[Path], Argument(help="Labelled files.")], as_json: bool, **options: Any) -> None:
    """Go from labelled examples to a task in one step: train and then fit, in the minutes that you give.

    Example: elmo learn train.conll --corpus corpus.txt --out tagger
    """
    summary = Task.learn(labelled, workers=options["threads"], progress=True, **options).summary
    show(summary, as_json, *learned(summary, labelled, options))


@command("tokenize", api.tokenize, threads=None)
def tokenize(corpus: Annotated[list[Path], Argument(help=f"{_SOURCES}.")], as_json: bool, **options: Any) -> None:
    """Turn raw text into token data, to train on more than once. If it is stopped, the same command continues it.

    Example: elmo tokenize corpus.txt --out data
    """
    result = api.tokenize(corpus, workers=options.pop("threads"), progress=True, **options)
    show(result, as_json, *results.token_data(result, options["out"]))


@command("train", Elmo.train, **_SETTINGS)
def train(
    corpus: Annotated[list[Path], Argument(help=f"{_SOURCES}, or token data.")], as_json: bool, **options: Any
) -> None:
    """Train a forward and a backward language model. What you leave unset is planned for you.

    Example: elmo train corpus.txt --out model --minutes 10
    """
    summary = Elmo.train(corpus, workers=options["threads"], progress=True, **options).summary
    show(summary, as_json, *results.training(summary, corpus, options))


@command("eval", Elmo.evaluate, Task.evaluate, Elmo.load)
def evaluate(
    model: Annotated[Path, Argument(help="A model's or a task's folder.")],
    corpus: Annotated[list[Path], Argument(help="Text, token data or - for standard input; for a task, examples.")],
    as_json: bool,
    **options: Any,
) -> None:
    """Measure a model's perplexity on text, or a task's score on labelled examples.

    Example: elmo eval model test.txt
    """
    with show_progress() as progress:
        if isinstance(loaded := api.load(model, **_hardware(options)), Task):
            if options.pop("per_line"):
                raise ElmoError(f"--per-line scores a language model, and {model} is a task. Use elmo predict.")
            del options["context"]
        elif options.pop("doubtful") != "auto":
            raise ElmoError(f"--doubtful is for a task, and {model} is a language model. Leave it out.")
        elif given := [key.replace("_", "-") for key in ("gold_words", "errors") if options.pop(key)]:
            raise ElmoError(f"--{given[0]} is for a task, and {model} is a language model. Leave it out.")
        result = loaded.evaluate(corpus, progress=progress, **options)
    show(result, as_json, *(results.task_scores if isinstance(loaded, Task) else results.perplexities)(result))


@command("embed", Elmo.embed_file, Elmo.load, all=False, top=False, average=False)
def embed(
    model: Model,
    sentences: Annotated[Path, Argument(help="A file with a sentence on each line, a data set, or - for stdin.")],
    as_json: bool,
    **options: Any,
) -> None:
    """Write every layer's vector for every word.

    Example: elmo embed model sentences.txt --out vectors.npy
    """
    chosen = [] if options["layers"] == "all" else [options["layers"]]
    chosen += [name for name in ("all", "top", "average") if options.pop(name)]
    if len(chosen) > 1:
        raise ElmoError(f"The layers are chosen twice, as {' and as '.join(chosen)}. Give only one.")
    options |= {"layers": chosen[0] if chosen else "all", "device": api.process_device(options["device"])}
    with show_progress() as progress:
        options["mix"] = options["mix"] and Task.load(options["mix"], backend=options["backend"])
        result = Elmo.load(model, **_hardware(options)).embed_file(sentences, progress=progress, **options)
    shape = f", of shape {tuple(result['shape'])}" if options["out"].suffix == ".npy" else ""
    counts = f"{counted(result['words'], 'word')} on {counted(result['lines'], 'line')}"
    show(result, as_json, f"Wrote {options['out']}{shape}: {counts}, {results.speed(result)}.")


@command("fit", Task.fit, head=None, seed=None, epochs=None, batch_size=None)
def fit(
    model: Model,
    train: Annotated[list[Path], Argument(help="Labelled files, or - for standard input.")],
    as_json: bool,
    **options: Any,
) -> None:
    """Learn a task from labelled examples: its own mix of the layers, and a head on top.

    Example: elmo fit model train.conll --task tag --out tagger
    """
    summary = Task.fit(model, train, progress=True, **options).summary
    show(summary, as_json, *results.fitting(summary, options["out"], options["dev"]))


@command("predict", Task.predict_file, Task.load)
def predict(
    task: Annotated[Path, Argument(help="A task's folder.")],
    file: Annotated[Path, Argument(help="Raw text, a format that the task is fitted from, a folder, or - for stdin.")],
    as_json: bool,
    **options: Any,
) -> None:
    """Label new text with a fitted task. Prints a JSON line for each input, unless there is an --out.

    Example: elmo predict tagger sentences.txt --out entities.jsonl
    """
    out = None if str(out := options.pop("out")) == "-" else out
    _keep_to_one_heap()
    # A live display would be torn by predictions on the same screen.
    with show_progress() if out or not sys.stdout.isatty() else nullcontext(False) as progress:
        target: Any = out or (None if as_json else sys.stdout.buffer)
        result = Task.load(task, **_hardware(options)).predict_file(file, target, progress=progress, **options)
    if out or as_json:
        show(result, as_json, *(predicted.filled if options["fill"] else predicted.written)(result, out))
    if failed := result.get("failed"):
        raise ElmoError(f"{counted(len(failed), 'file')} failed (first: {failed[0]['file']}). Mend them, and repeat.")


@command("suggest", Task.suggest, Task.load)
def suggest(
    task: Annotated[Path, Argument(help="A task's folder.")],
    pool: Annotated[Path, Argument(help="Unlabelled text, in any format that predict reads.")],
    as_json: bool,
    **options: Any,
) -> None:
    """Choose the examples that are most worth labelling next, and write them with their predictions.

    Example: elmo suggest tagger pool.txt --count 100 --out next.jsonl
    """
    out = None if str(out := options.pop("out")) == "-" else out
    with show_progress() as progress:
        target: Any = out or (None if as_json else sys.stdout.buffer)
        result = Task.load(task, **_hardware(options)).suggest(pool, target, progress=progress, **options)
    chosen = f"{result['examples']:,} of {counted(result['pool'], 'text')}, with {counted(result['words'], 'word')}"
    if out or as_json:
        show(result, as_json, f"Wrote {chosen}, to {out} as {result['format']}.")


@command("serve", api.serve, Task.load)
def serve(
    folder: Annotated[Path, Argument(metavar="TASK|MODEL", help="A task's or a model's folder.")],
    as_json: bool,
    **options: Any,
) -> None:
    """Answer HTTP requests: predictions, OpenAI-style embeddings, Label Studio's suggestions, and a page to try.

    Example: elmo serve tagger --port 8000
    """
    api.serve(folder, lambda url: show({"url": url}, as_json, f"Serving {folder} at {url} until Ctrl-C."), **options)


@command("import", api.import_published)
def import_published(
    options_file: Annotated[Path, Argument(metavar="OPTIONS.json", help="The model's options, or its folder.")],
    weights: Annotated[Path | None, Argument(metavar="WEIGHTS.hdf5", help="Its weights.")] = None,
    as_json: bool = False,
    **options: Any,
) -> None:
    """Turn a published ELMo model into a model folder.

    Example: elmo import options.json weights.hdf5 --out model
    """
    with show_progress():
        result = api.import_published(options_file, weights, **options)
    size = "{parameters:,} parameters, and {layers} vectors of {dimension} numbers per word".format_map(result)
    show(result, as_json, f"Wrote {options['out']}: {size}. Each line starts from the {result['start_state']} state.")


@command("export", Elmo.export, Task.export)
def export(
    folder: Annotated[Path, Argument(metavar="TASK|MODEL", help="A folder, or hf://owner/name.")],
    out: Path,
    name: str | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Write a task as a package for pip that needs no torch, or a model as an ONNX graph.

    Example: elmo export tagger --out my_tagger
    """
    with show_progress():
        if api.info(folder)["kind"] == "task":
            result = Task.load(folder).export(out, name=name, overwrite=overwrite)
        elif name is None:
            result = Elmo.load(folder, backend="reference").export(out, overwrite=overwrite)
        else:
            raise ElmoError(f"{folder} is not a task, and only a task's package has a name. Leave out --name.")
    show(result, as_json, *results.exported(result, out))


@command("info")
def info(
    folder: Annotated[Path, Argument(metavar="MODEL|TASK|DATA", help="A folder, or hf://owner/name.")], as_json: bool
) -> None:
    """Describe a model, a task or token data, and warn of problems in the data.

    Example: elmo info model
    """
    with show_progress():
        result = api.info(folder)
    show(result, as_json, *info_lines(result))
    for warning in result["warnings"] if result["kind"] == "data" and "train" in result else ():
        say(f"Warning: {warning}", "yellow")


@command("neighbors", Elmo.neighbors, Elmo.load)
def neighbors(
    model: Model,
    corpus: Annotated[Path, Argument(help="The text to search: a file, a folder, a data set, token data, or -.")],
    query: Annotated[str, Argument(help="A sentence with one word in square brackets; or with none, to find lines.")],
    as_json: bool,
    **options: Any,
) -> None:
    """Find the uses in a corpus that are nearest to a word in its context, layer by layer, or the most similar lines.

    Example: elmo neighbors model corpus.txt "a [bank] loan"
    """
    with show_progress() as progress:
        result = Elmo.load(model, **_hardware(options)).neighbors(corpus, query, progress=progress, **options)
    show(result, as_json, *results.neighbors(result, name_files=corpus.is_dir()))


@command("sample", Elmo.sample, Elmo.load, prompt="")
def sample(model: Model, as_json: bool, **options: Any) -> None:
    """Generate text from a model, to see what it has learned.

    Example: elmo sample model --prompt "The bank" --temperature 0.7
    """
    result = Elmo.load(model, **_hardware(options)).sample(**options)
    unfinished = "{} …" if result["direction"] == "forward" else "… {}"
    show(result, as_json, *(s["text"] if s["ended"] else unfinished.format(s["text"]) for s in result["samples"]))
