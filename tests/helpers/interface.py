"""Describes the public Python names and the command line as JSON, so that two releases can be compared.

samples/interface.json holds `describe_commands()`, and `describe_name` of each name in the released manual.
"""

import inspect
import typing
from enum import Enum, EnumType
from importlib import import_module

import typer


def _plain(value):
    value = value.value if isinstance(value, Enum) else value
    return value if isinstance(value, bool | int | float | str | None) else repr(value)


def _parameters(function):
    return [
        {"name": p.name, "kind": p.kind.name} | ({} if p.default is p.empty else {"default": _plain(p.default)})
        for p in inspect.signature(function).parameters.values()
    ]


def describe_name(path):
    """A function's parameters, or each public method and property that a class of ours defines."""
    module, _, name = path.rpartition(".")
    found = getattr(import_module(module), name)
    if not inspect.isclass(found):
        return {"()": _parameters(found)}
    members = {key for base in found.__mro__ if base.__module__.startswith("elmo_cli") for key in vars(base)}
    described = {}
    for key in sorted(members):
        member = getattr(found, key)
        if key.startswith("_") and key not in ("__init__", "__call__"):
            continue
        if isinstance(member, property):
            described[key] = "property"
        elif inspect.isroutine(member) and member.__module__.startswith("elmo_cli"):
            described[key] = _parameters(member)
    return described


def _choices(annotation):
    if isinstance(annotation, EnumType):
        return [member.value for member in annotation]
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    return [choice for part in typing.get_args(annotation) for choice in _choices(part)]


def describe_commands():
    """Each command's arguments in order, and its options by each of their spellings."""
    program = typer.main.get_command(import_module("elmo_cli.cli.app").app)
    described = {}
    for name, command in {"": program, **program.commands}.items():
        arguments, options, annotations = [], {}, typing.get_type_hints(command.callback)
        for p in command.params:
            facts = {"required": p.required, "default": _plain(p.default), "repeats": p.multiple or p.nargs == -1}
            facts["choices"] = _choices(annotations.get(p.name))
            if p.param_type_name == "argument":
                arguments.append(facts)
            else:
                options |= dict.fromkeys([*p.opts, *p.secondary_opts], facts | {"takes_value": not p.is_flag})
        described[name] = {"arguments": arguments, "options": options}
    return described
