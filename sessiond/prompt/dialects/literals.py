"""A call's arguments as Python or TypeScript literals. They are parsed, and never evaluated."""

import ast
import keyword
import re
import warnings
from typing import Any

import pyjson5

from sessiond.core import jsontext

_JSON_WORDS = {"true": True, "false": False, "null": None}
_MAX_DEPTH = 60
_MAX_CHARS_OUTSIDE_STRINGS = 100_000
"""Python's parser holds the GIL, and takes twenty times as long over these as over a string's."""
_STRING = re.compile(r"""#[^\n]*|(\"\"\"|'''|["'])(?:\\.|(?!\1)[^\\])*+\1?""", re.DOTALL)
_ONLY_LITERALS = "use only literals: strings, numbers, True, False, None, lists and dicts"


class BadCall(Exception):
    """A call's text could not be parsed. The message is worded for the model."""


def identifier(name: str) -> str:
    """A parameter's name as a Python keyword argument."""
    plain = re.sub(r"\W|^(?=\d)|^$", "_", name, flags=re.ASCII)
    return f"{plain}_" if keyword.iskeyword(plain) else plain


def write_python(arguments: dict[str, Any]) -> str:
    return ", ".join(f"{identifier(name)}={_python(value)}" for name, value in arguments.items())


def write_script(arguments: dict[str, Any]) -> str:
    return jsontext.dumps(arguments) if arguments else ""


def read_python(text: str, parameters: list[str]) -> dict[str, Any]:
    _check_cost(text)
    try:
        with warnings.catch_warnings(action="ignore"):  # Such as of an unknown escape.
            call = ast.parse(f"f({text}\n)", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        why = error.msg if isinstance(error, SyntaxError) else "they nest too deeply"
        raise BadCall(f"the arguments are not valid Python: {why}") from None
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
        raise BadCall("a block holds one call and nothing else")
    given = [_value(node, 0) for node in call.args]
    lone = given[0] if len(given) == 1 and not call.keywords else None
    if isinstance(lone, dict) and lone.keys() <= set(parameters):  # The other dialect's form.
        return lone
    if len(given) > len(parameters):
        raise BadCall("name each argument, as in key=value")
    pairs = list(zip(parameters, given, strict=False))
    own_names = {identifier(name): name for name in parameters} | {
        name: name for name in parameters
    }
    for each in call.keywords:
        value = _value(each.value, 0)
        if each.arg is not None:
            pairs.append((own_names.get(each.arg, each.arg), value))
        elif isinstance(value, dict):
            pairs += value.items()
        else:
            raise BadCall("** takes a dict")
    if len(dict(pairs)) < len(pairs):
        raise BadCall("an argument is given twice")
    return dict(pairs)


def read_script(text: str, parameters: list[str]) -> dict[str, Any]:
    try:
        value = pyjson5.decode(text.strip().removesuffix(",") or "{}", maxdepth=_MAX_DEPTH)
    except (pyjson5.Json5Exception, ValueError):
        value = None
    if not isinstance(value, dict):
        raise BadCall(
            'pass one object of literals, as in {key: "value"}, with no expressions or backticks '
            "and with \\n for a new line"
        )
    return value


def _check_cost(text: str) -> None:
    """Refuse what Python would be slow to parse: many values, or an f-string."""
    outside = len(text)
    for string in _STRING.finditer(text):
        outside -= len(string[0]) - 1
        prefix = text[max(0, string.start() - 2) : string.start()].lower()
        if string[1] and prefix.endswith(("f", "fr")):
            raise BadCall(_ONLY_LITERALS)
    if outside > _MAX_CHARS_OUTSIDE_STRINGS:
        raise BadCall("the arguments hold too many values")


def _python(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_python, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_python(k)}: {_python(v)}' for k, v in value.items())}}}"
    return jsontext.dumps(value) if isinstance(value, str) else repr(value)


def _value(node: ast.expr | None, depth: int) -> Any:
    if depth > _MAX_DEPTH:
        raise BadCall("the arguments nest too deeply")
    match node:
        case ast.Constant(value=None | bool() | int() | float() | str() as value):
            return value
        case ast.Name(id=name) if name in _JSON_WORDS:
            return _JSON_WORDS[name]
        case ast.UnaryOp(ast.USub(), ast.Constant(value=int() | float() as number)):
            return -number
        case ast.List(items) | ast.Tuple(items):
            return [_value(item, depth + 1) for item in items]
        case ast.Dict(keys, values):
            names = [_value(key, depth + 1) for key in keys]
            if all(isinstance(name, str) for name in names):
                return {n: _value(v, depth + 1) for n, v in zip(names, values, strict=True)}
    raise BadCall(_ONLY_LITERALS)
