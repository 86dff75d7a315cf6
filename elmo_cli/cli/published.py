from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from elmo_cli.cli import display, options


class StartState(StrEnum):
    zero = "zero"
    warm = "warm"


def command(
    options_file: Annotated[Path, Argument(metavar="OPTIONS.json", help="The model's options.")],
    weights: Annotated[Path | None, Argument(metavar="WEIGHTS.hdf5", help="Its weights.")] = None,
    out: Annotated[Path, Option("--out", "-o", metavar="MODEL", help="The folder to write.")] = ...,  # type: ignore[assignment]
    state: Annotated[
        StartState, Option(help="What every line starts from; warm is one fixed state.")
    ] = StartState.zero,
    warm_up: Annotated[Path | None, Option(metavar="FILE", help="A few lines to make the warm state from.")] = None,
    encoding: options.Encoding = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Turn a published ELMo model into a model folder.

    Example: elmo import options.json weights.hdf5 --out model
    """
    from elmo_cli.interop.published import import_model
    from elmo_cli.kernels.choose import choose_backend

    with display.status():
        backend = choose_backend() if state == StartState.warm or warm_up else None
        # One argument is most likely a folder, which is then named for what it is.
        model = import_model(options_file, weights or options_file, out, backend, warm_up, encoding, overwrite)
    shape = model.network.shape
    result = {"layers": shape.layers + 1, "dimension": 2 * shape.width, "parameters": shape.parameters}
    display.show(
        result | {"start_state": shape.start_state},
        as_json,
        f"Wrote {out}: {shape.parameters:,} parameters, and {shape.layers + 1} vectors of {2 * shape.width} numbers a "
        f"word. Each line starts from the {shape.start_state} state.",
    )
