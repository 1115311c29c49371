"""Writes what the Python client must know of each method. A client loads no server code."""

from sessiond.protocol.json_schema import Schema

_HEADING = '"""What each RPC method declares. `make generate` writes this file: do not edit it."""'


def module(protocol: Schema) -> str:
    parts = [_HEADING]
    for constant, mark in ("REPEATABLE", "x-repeatable"), ("REFUSES_REPEAT", "x-refuses-repeat"):
        names = "".join(f'    "{each["name"]}",\n' for each in protocol["methods"] if each[mark])
        parts.append(f"{constant} = {{\n{names}}}")
    return "\n\n".join(parts) + "\n"
