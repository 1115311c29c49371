"""Public ids: random, so that they reveal nothing and their first characters differ."""

import secrets
from typing import Literal


def new_id(kind: Literal["thr", "msg", "turn", "call", "mem", "tok", "resp"]) -> str:
    return f"{kind}_{secrets.token_hex(8)}"
