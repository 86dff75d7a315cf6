"""Making token data, importing a published model, and opening or describing any folder that elmo wrote."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from elmo_cli import ranks
from elmo_cli.api import inputs
from elmo_cli.api.elmo import Elmo
from elmo_cli.api.task import Task
from elmo_cli.api.types import Columns, Corpus, Format, StartState, Unit
from elmo_cli.arguments import Count, PathLike, checked
from elmo_cli.errors import ElmoError
from elmo_cli.training.progress import Progress


@checked
def tokenize(
    corpus: Corpus,
    out: PathLike,
    *,
    valid: Corpus | None = None,
    unit: Unit | None = None,
    vocab_size: Count | None = None,
    tokenizer: PathLike | None = None,
    format: Format = "auto",
    text_column: Columns = None,
    header: bool | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
    workers: Count | None = 1,
    progress: Progress | bool | None = False,
) -> dict[str, Any]:
    """Write token data to the folder `out`, and return what `elmo tokenize --json` prints.

    `corpus`, `valid` and `workers` are as in `Elmo.train`. `tokenizer` is a folder whose tokenizer is reused.

    >>> tokenize(["The cat rests", "a dog"], "data", unit="word")["vocab_size"]
    7
    """
    from elmo_cli.tokens import corpus as text

    given = inputs.corpus_of(corpus, valid, encoding, inputs.layout_of(format, text_column, None, header))
    with given as files, inputs.listener(progress) as listener:
        reused, workers = inputs.path_or_none(tokenizer), workers or ranks.allowed_cores()
        data = text.tokenize(files, Path(out), unit, vocab_size, reused, overwrite, workers, listener.update)
    counts = {name: asdict(split.counts) for name, split in data.splits.items()}
    vocabulary = {"unit": data.tokenizer.unit, "vocab_size": data.tokenizer.size}
    return {**vocabulary, **counts["train"], "valid": counts.get("valid")}


@checked
def import_published(
    options: PathLike,
    weights: PathLike | None = None,
    *,
    out: PathLike,
    state: StartState | None = None,
    warm_up: PathLike | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Convert a published model, as `elmo import --json` does. Without `weights`, `options` is the folder of both.

    >>> import_published("options.json", "weights.hdf5", out="imported")["start_state"]
    'zero'
    """
    from elmo_cli.interop.published import files_of, import_model

    if warm_up and state == "zero":
        raise ElmoError("--warm-up makes a warm state, and --state zero asks for none. Give only one of the two.")
    is_warm = state == "warm" or bool(warm_up)
    files = (Path(options), Path(weights)) if weights else files_of(Path(options))
    shape = import_model(*files, Path(out), is_warm, inputs.path_or_none(warm_up), encoding, overwrite).network.shape
    sizes = {"layers": shape.layers + 1, "dimension": 2 * shape.width, "parameters": shape.parameters}
    return sizes | {"start_state": shape.start_state}


@checked
def info(path: PathLike) -> dict[str, Any]:
    """Describe a model, a task or token data: what `elmo info --json` prints.

    >>> info("model")["parameters"]
    9420
    """
    from elmo_cli.explore.describe import describe

    return describe(Path(path))


@checked
def load(path: PathLike, **options: Any) -> Elmo | Task:
    """`Task.load` or `Elmo.load`, whichever suits the folder."""
    from elmo_cli import hub, storage

    return (Task if storage.kind_of(hub.local(Path(path))) == storage.TASK else Elmo).load(path, **options)
