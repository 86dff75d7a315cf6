from pathlib import Path
from typing import Annotated

from typer import Option

from elmo_cli.cli import display, options


def command(
    model: options.Model,
    out: Annotated[Path, Option("--out", "-o", metavar="X.onnx", help="The file to write.")],
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Write a model as an ONNX graph, from ids to every layer's vectors.

    Example: elmo export model --out model.onnx
    """
    from elmo_cli import storage
    from elmo_cli.interop.export import export
    from elmo_cli.model.folder import load_model

    with display.status():
        result = export(load_model(model), out, overwrite, storage.own_files(model))
    display.show(
        result,
        as_json,
        f"Wrote {out} ({result['bytes'] / 1e6:,.1f} MB), from {' and '.join(result['inputs'])} to vectors. "
        "Elmo.load(MODEL).onnx_inputs(sentences) makes its inputs.",
    )
