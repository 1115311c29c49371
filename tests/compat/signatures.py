"""The facts of a module's exports: classes with their members, and functions with their types."""

import dataclasses
import inspect
import types
import typing

from pydantic import BaseModel

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def of_module(path, module):
    own = (n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__)
    facts = {path: {}}
    for name in getattr(module, "__all__", None) or [name for name in own if name[0] != "_"]:
        facts |= of_value(f"{path} {name}", getattr(module, name))
    return facts


def of_value(path, value):
    if inspect.ismodule(value):
        return of_module(path, value)
    if inspect.isclass(value):
        return _of_class(path, value)
    if inspect.isroutine(value):
        return _of_function(path, value)
    return {path: {}}


def _of_class(path, kind):
    ours = [base for base in kind.__mro__ if base.__module__ == kind.__module__ or _is_ours(base)]
    bases = [base.__name__ for base in kind.__mro__[1:] if base in ours or base is Exception]
    facts = {path: {"values": sorted(name for name in bases if name[0] != "_")}}
    is_protocol = typing.Protocol in kind.__bases__
    for name in {name for base in ours for name in vars(base)} - {"model_config"}:
        member = getattr(kind, name, None)
        is_special = name in ("__init__", "__call__", "__enter__", "__aenter__", "__iter__")
        if name[0] != "_" or (is_special and inspect.isfunction(member) and not is_protocol):
            facts |= of_value(f"{path} {name}", member)
            if is_protocol:  # Users write these methods, so a new one breaks them.
                facts[f"{path} {name}"] |= {"input": True, "required": True}
    if issubclass(kind, BaseModel):
        fields = {name: field.annotation for name, field in kind.model_fields.items()}
    else:
        declared = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        fields = {field.name: field.type for field in declared}
    return facts | {f"{path} {name}": {"types": _names(hint)} for name, hint in fields.items()}


def _is_ours(kind):
    return kind.__module__.partition(".")[0] == "sessiond"


def _of_function(path, function):
    signature = inspect.signature(function)
    is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    facts = {path: {"fixed": {"async": is_async}}}
    facts[f"{path} ->"] = {"types": _names(signature.return_annotation)}
    for position, given in enumerate(p for p in signature.parameters.values() if p.name != "self"):
        stars = {given.VAR_POSITIONAL: "*", given.VAR_KEYWORD: "**"}.get(given.kind)
        fact = {"input": True, "types": _names(given.annotation)}
        if given.default is given.empty and not stars:
            fact["required"] = True
        if given.kind in _POSITIONAL:
            fact["fixed"] = {"position": position}
        step = f"#{position}" if given.kind is given.POSITIONAL_ONLY else stars or given.name
        facts[f"{path} {step}"] = fact
    return facts


def _names(hint):
    """The members of a union, spelt alike by every version of Python and wherever they live."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(hint, str | typing.ForwardRef):
        return sorted(getattr(hint, "__forward_arg__", hint).split(" | "))
    if isinstance(hint, list):
        return [f"[{', '.join(map(_spelt, hint))}]"]
    if origin in (typing.Union, types.UnionType):
        return sorted({name for member in arguments for name in _names(member)})
    if origin is typing.Literal:
        return sorted(map(repr, arguments))
    if origin is typing.Annotated:
        return _names(arguments[0])
    if origin:
        return [f"{origin.__name__}[{', '.join(map(_spelt, arguments))}]"]
    if hint in (typing.Any, inspect.Parameter.empty):
        return ["any"]
    return ["None" if hint is types.NoneType else getattr(hint, "__name__", repr(hint))]


def _spelt(hint):
    return " | ".join(_names(hint))
