"""Who sees what within one identity. A scope is an app's name for a project.

A scoped thread sees its scope and what is unscoped, an isolated one sees only its scope, and an
unscoped one sees only what is unscoped.
"""

from typing import NamedTuple

Scopes = frozenset[str | None]
"""None stands for what is unscoped."""


class Viewer(NamedTuple):
    """An identity, and those of its scopes that are in sight."""

    identity: str
    scopes: Scopes | None = None
    """None: all of them."""

    @classmethod
    def in_scope(cls, identity: str, scope: str | None, isolated: bool = False) -> "Viewer":
        return cls(identity, frozenset({scope} if isolated else {scope, None}))

    def sees(self, scope: str | None) -> bool:
        return self.scopes is None or scope in self.scopes
