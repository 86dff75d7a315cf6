"""Checks a public function's arguments against its type hints, so that a wrong one is an ElmoError that names it."""

import difflib
import functools
import inspect
import numbers
import os
import reprlib
from collections.abc import Callable, Iterable, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, ForwardRef, Literal, NamedTuple, ParamSpec, TypeVar, Union, get_args, get_origin

from elmo_cli.errors import ElmoError

P = ParamSpec("P")
R = TypeVar("R")
_WORDS = {bool: "True or False", int: "a whole number", float: "a number", str: "a string", NoneType: "None"}


class Rule(NamedTuple):
    """In `Annotated[type, Rule(...)]`: how an error describes a right value, and a further condition on it."""

    description: str
    holds: Callable[[Any], bool] = lambda _value: True

    def __repr__(self) -> str:
        return repr(self.description)


PathLike = Annotated[str | os.PathLike[str], Rule("a path", lambda path: "\0" not in os.fspath(path))]
Count = Annotated[int, Rule("a whole number, 1 or more", lambda number: number >= 1)]


def _accept(hint: Any, value: Any) -> Any:
    """`value`, with NumPy's scalars made Python's and a `Sequence` made a list. Raises TypeError if it does not fit."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        for part in [NoneType] if value is None and NoneType in parts else parts:
            try:
                return _accept(part, value)
            except TypeError:
                continue
    elif origin is Annotated:
        if parts[1].holds(value := _accept(parts[0], value)):
            return value
    elif origin is Literal:
        if isinstance(value, str) and value in parts:
            return str(value)
    elif origin in (Iterable, Sequence):  # an Iterable may be a stream, so its items are checked where they are read
        is_iterable = hasattr(value, "__iter__") or hasattr(value, "__getitem__")
        is_wrong = isinstance(value, str | bytes | numbers.Number) or (origin is Sequence and isinstance(value, dict))
        if is_iterable and not is_wrong:
            return value if origin is Iterable else [_accept(parts[0], item) for item in value]
    elif isinstance(hint, ForwardRef):  # known by its name, since importing it would load torch
        if any(kind.__name__ == hint.__forward_arg__.split(".")[-1] for kind in type(value).__mro__):
            return value
    elif hint in (bool, int, float):
        number = value.item() if getattr(value, "ndim", None) == 0 else value
        if hint is bool and isinstance(number, int | None) and number in (0, 1, None):
            return bool(number)
        if hint is not bool and isinstance(number, int | hint) and not isinstance(number, bool):
            return number
    elif hint is Any or isinstance(value, origin or hint):
        return value
    raise TypeError


def _describe(hint: Any) -> str:
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return " or ".join(map(_describe, parts))
    if origin is Literal:
        return f"one of {', '.join(map(repr, parts))}"
    if origin in (Iterable, Sequence):
        return f"a list in which each item is {_describe(parts[0])}"
    return parts[1].description if origin is Annotated else _WORDS.get(hint) or f"an instance of {hint.__name__}"


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Raise ElmoError for an argument that is missing, unknown, or not what its type hint says."""
    signature, name = inspect.signature(function), function.__qualname__.removesuffix(".__init__").split(".")[-1]
    hints = {key: p.annotation for key, p in signature.parameters.items() if p.annotation is not p.empty}
    takes_any_keyword = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            unknown = "" if takes_any_keyword else next((key for key in kwargs if key not in hints), "")
            close = "".join(f" Did you mean {key}?" for key in difflib.get_close_matches(unknown, hints, 1))
            problem = f"there is no argument {unknown!r}" if unknown else error
            raise ElmoError(f"{name}: {problem}.{close} It takes: {', '.join(hints)}.") from None
        for key, value in bound.arguments.items():
            try:
                bound.arguments[key] = _accept(hints.get(key, Any), value)
            except TypeError:
                found = reprlib.repr(value)
                raise ElmoError(f"{name}: {key} must be {_describe(hints[key])}, but is {found}.") from None
        return function(*bound.args, **bound.kwargs)

    return call
