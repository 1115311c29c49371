"""Finds every regular expression in sessiond's source, and how each one is used."""

import ast
import re
from collections import defaultdict
from importlib import import_module
from typing import NamedTuple

from tests.support.daemons import ROOT

_ANCHORED = {"match", "fullmatch"}
_FLAGS_AT = {"compile": 1, "search": 2, "match": 2, "fullmatch": 2, "findall": 2, "finditer": 2}
_FLAGS_AT |= {"split": 3, "sub": 4, "subn": 4}


class Use(NamedTuple):
    """A pattern, and the method by which it is run: "match", "fullmatch" or "findall"."""

    where: str
    pattern: re.Pattern
    method: str


def uses(local_values):
    """List the patterns that modules hold, and those that are written inside functions.

    One that is built from a local name needs that name's value, by module, in `local_values`.
    """
    modules = {}
    for path in sorted((ROOT / "sessiond").rglob("*.py")):
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        if ".windows." in name:  # It cannot be imported here.
            continue
        if re.search(r"\bre\b|\bcues\b", source := path.read_text()):
            modules[name] = (vars(import_module(name)), list(ast.walk(ast.parse(source))))
    methods, found = _methods(modules), {}
    for name, (names, nodes) in modules.items():
        for key, value in names.items():
            for pattern in _held_in(value):
                for method in methods[pattern] or ["findall"]:
                    found.setdefault((pattern, method), f"{name}.{key}")
        for call in _calls_in_functions(nodes):
            method = call.func.attr if call.func.attr in _ANCHORED else "findall"
            for values in local_values.get(name, [{}]):
                found.setdefault((_compiled(call, names | values), method), f"{name}:{call.lineno}")
    return [Use(where, *key) for key, where in found.items()]


def _held_in(value, depth=3):
    if isinstance(value, re.Pattern):
        yield value
    elif isinstance(value, type) and value.__module__.startswith("sessiond"):
        yield from _held_in(dict(vars(value)), depth)
    elif depth and isinstance(value, dict | list | tuple | set | frozenset):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _held_in(item, depth - 1)


def _methods(modules):
    """Map each pattern to the methods called on it. One that is passed on counts as searched."""
    methods = defaultdict(set)
    for names, nodes in modules.values():
        called = {id(node.value): node.attr for node in nodes if isinstance(node, ast.Attribute)}
        for node in nodes:
            value = None
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                value = names.get(node.id)
            elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                value = getattr(names.get(node.value.id), "__dict__", {}).get(node.attr)
            if isinstance(value, re.Pattern) and (method := called.get(id(node))) != "pattern":
                methods[value].add(method if method in _ANCHORED else "findall")
    return defaultdict(list, {pattern: sorted(each) for pattern, each in methods.items()})


def _calls_in_functions(nodes):
    for function in nodes:
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            for node in ast.walk(function):
                match node:
                    case ast.Call(ast.Attribute(ast.Name("re"), name)) if name in _FLAGS_AT:
                        yield node


def _compiled(call, names):
    flags = call.args[_FLAGS_AT[call.func.attr] :]
    flags += [keyword.value for keyword in call.keywords if keyword.arg == "flags"]
    try:
        return re.compile(*(eval(ast.unparse(node), names) for node in [call.args[0], *flags]))
    except NameError as error:
        raise AssertionError(
            f"{names['__name__']}:{call.lineno} builds a pattern as it runs ({error}). Compile it "
            "at the top of the module, or give the test an example of that name's value."
        ) from None
