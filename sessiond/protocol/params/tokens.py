"""The parameters of token/*."""

from sessiond.protocol.params.base import Name, OfIdentity, Params


class TokenCreate(OfIdentity):
    """Who a new token is for."""

    app: Name
    """Its requests reach only the threads of this app and identity."""
    admin: bool = False
    """It also opens `/rpc`, where it can do all that the socket can, for any identity."""


class OfToken(Params):
    """Parameters that name a token."""

    token_id: Name
