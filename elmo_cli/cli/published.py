from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from elmo_cli.cli import display, options
from elmo_cli.errors import ElmoError


class StartState(StrEnum):
    zero = "zero"
    warm = "warm"


def command(
    options_file: Annotated[Path, Argument(metavar="OPTIONS.json", help="The model's options, or its folder.")],
    out: Annotated[Path, Option("--out", "-o", metavar="MODEL", help="The folder to write.")],
    weights: Annotated[Path | None, Argument(metavar="WEIGHTS.hdf5", help="Its weights.")] = None,
    state: Annotated[StartState | None, Option(help="What every line starts from; zero by default.")] = None,
    warm_up: Annotated[Path | None, Option(metavar="FILE", help="A few lines to make the warm state from.")] = None,
    encoding: options.Encoding = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Turn a published ELMo model into a model folder.

    Example: elmo import options.json weights.hdf5 --out model
    """
    from elmo_cli.interop.published import files_of, import_model
    from elmo_cli.kernels.choose import choose_backend

    if warm_up and state == StartState.zero:
        raise ElmoError("--warm-up makes a warm state, and --state zero asks for none. Give only one of the two.")
    with display.status():
        backend = choose_backend() if state == StartState.warm or warm_up else None
        files = (options_file, weights) if weights else files_of(options_file)
        model = import_model(*files, out, backend, warm_up, encoding, overwrite)
    shape = model.network.shape
    result = {"layers": shape.layers + 1, "dimension": 2 * shape.width, "parameters": shape.parameters}
    display.show(
        result | {"start_state": shape.start_state},
        as_json,
        f"Wrote {out}: {shape.parameters:,} parameters, and {shape.layers + 1} vectors of {2 * shape.width} numbers a "
        f"word. Each line starts from the {shape.start_state} state.",
    )
