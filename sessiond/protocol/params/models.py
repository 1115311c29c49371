"""The parameters of model/*."""

from typing import Self

from pydantic import model_validator

from sessiond.protocol.chat_format import ChatMessage, Items
from sessiond.protocol.options import Options
from sessiond.protocol.params.base import Name, OfIdentity, Params


class ModelList(Params):
    """Whose models to list."""

    provider: Name | None = None
    """Unset: each provider that the config file or an agent names, or that has a stored key."""
    refresh: bool = False
    """Ask each server now, even if its list is stored."""


class ModelComplete(OfIdentity):
    """One model call that belongs to no thread. `identity` is whose usage it counts as."""

    messages: Items[ChatMessage]
    """Any system messages first, and the user's last."""
    model: Name | None = None
    """As `provider/id`. Unset: the default agent's."""
    options: Options | None = None

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if not self.messages or self.messages[-1].role not in ("user", "tool"):
            raise ValueError("`messages` must end with a user's message or a tool's result")
        return self
