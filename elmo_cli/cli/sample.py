from enum import StrEnum
from typing import Annotated

from typer import Option

from elmo_cli.cli import display, options


class Direction(StrEnum):
    forward = "forward"
    backward = "backward"


def command(
    model: options.Model,
    prompt: Annotated[str, Option(metavar="TEXT", help="How each line starts; or, backward, how it ends.")] = "",
    direction: Annotated[Direction, Option(help="Which of the two language models writes.")] = Direction.forward,
    lines: Annotated[int, Option("--lines", "-n", min=1, metavar="N", help="Lines to draw.")] = 5,
    tokens: Annotated[int, Option(min=1, metavar="N", help="Tokens to draw for a line, at most.")] = 80,
    temperature: Annotated[float, Option(metavar="T", help="0 is the likeliest text, and 1 the model's own.")] = 0.8,
    seed: Annotated[int, Option(min=0, metavar="N", help="The same seed gives the same text.")] = 0,
    threads: options.Threads = None,
    device: options.Device = "cpu",
    precision: options.Precision = options.PrecisionName.auto,
    backend: options.Backend = options.BackendName.auto,
    as_json: options.Json = False,
) -> None:
    """Draw text from a model, to see what it has learned.

    Example: elmo sample model --prompt "The bank" --temperature 0.7
    """
    from elmo_cli.embed.api import Elmo
    from elmo_cli.explore.sample import sample

    elmo = Elmo.load(model, backend=backend.value, precision=precision.value, device=device, threads=threads)
    drawn = sample(
        elmo.model,
        elmo.backend,
        prompt=prompt,
        direction=direction,
        count=lines,
        most_tokens=tokens,
        temperature=temperature,
        seed=seed,
    )
    cut = "{} …" if direction == Direction.forward else "… {}"
    shown = (line["text"] if line["ended"] else cut.format(line["text"]) for line in drawn)
    display.show({"direction": direction, "samples": drawn}, as_json, *map(display.printable, shown))
