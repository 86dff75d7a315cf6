"""Builds each command from the API functions that it calls, so that their keywords are listed only once."""

import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Annotated, Any, get_origin

import typer
from typer.core import TyperCommand

from elmo_cli.cli.options import OPTIONS
from elmo_cli.errors import ElmoError, is_out_of_memory, printable

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
_PYTHON_ONLY = ("progress", "workers")
_WAYS_TO_SAVE_MEMORY = {"batch_size": "lower --batch-size", "accumulate": "add --accumulate 2"}


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a repeated option that holds one value. By itself, the parser would keep the last in silence."""
        _, extra, given = self.make_parser(ctx).parse_args(list(args))
        for option in given if not ctx.resilient_parsing else ():
            is_switch = getattr(option, "is_flag", False) and not option.secondary_opts
            if given.count(option) > 1 and not (option.multiple or is_switch):
                ctx.fail(f"{'/'.join(option.opts + option.secondary_opts)} is given more than once. Give it once.")
        if extra and not ctx.resilient_parsing:
            ctx.fail(f"Unexpected argument: {printable(' '.join(extra))}")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            ways = [way for option, way in _WAYS_TO_SAVE_MEMORY.items() if option in ctx.params]
            raise ElmoError(f"Memory ran out. {', or '.join(['Close other programs', *ways])}.") from None


def command(name: str, *calls: Callable[..., Any], **more: Any) -> Callable[[Callable[..., None]], None]:
    """Register a function whose `Annotated` parameters are the command's arguments. It gets the options as keywords.

    The options are `out` and the keyword-only parameters of `calls`, `more` with their defaults, and `--json`.
    """
    defaults = {
        key: None if parameter.default == () else parameter.default
        for call in calls
        for key, parameter in inspect.signature(call).parameters.items()
        if (key == "out" or parameter.kind is Parameter.KEYWORD_ONLY) and key not in _PYTHON_ONLY
    }
    options = [
        Parameter(key, Parameter.KEYWORD_ONLY, default=default, annotation=OPTIONS.get(f"{name}.{key}") or OPTIONS[key])
        for key, default in (more | defaults | {"as_json": False}).items()
    ]
    options.sort(key=lambda option: option.default is not Parameter.empty)  # the required ones first

    def register(function: Any) -> None:
        parameters = inspect.signature(function).parameters.values()
        arguments = [p for p in parameters if get_origin(p.annotation) is Annotated]
        function.__signature__ = inspect.Signature(arguments + options)
        function.__annotations__ = {p.name: p.annotation for p in arguments + options}
        purpose = function.__doc__.split("\n\n")[0]  # without short_help, the list of commands cuts this off
        app.command(name, cls=_Command, short_help=purpose)(function)

    return register
