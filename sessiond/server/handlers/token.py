"""token/*: the keys to the HTTP listener."""

import secrets
from typing import Any

from sessiond.core.clock import to_datetime
from sessiond.core.errors import NotFound
from sessiond.core.ids import new_id
from sessiond.protocol import params, results
from sessiond.server.methods import Methods, Peer
from sessiond.store.queries import tokens

methods = Methods()


@methods.add("token/create")
async def create(peer: Peer, request: params.TokenCreate) -> results.NewToken:
    """Make a token for the HTTP listener. Only this answer holds its secret."""
    secret = f"sk-sessiond-{secrets.token_urlsafe(32)}"
    token = tokens.Token(
        new_id("tok"), request.app, request.identity, request.admin, peer.host.clock.now()
    )
    await peer.host.database.write(tokens.add, token, secret)
    return results.NewToken(**_shown(token), token=secret)


@methods.add("token/list", repeatable=True, read_only=True, query=True)
async def list_tokens(peer: Peer, request: params.Params) -> results.Tokens:
    """List the tokens, without their secrets."""
    found = await peer.host.database.read(tokens.every)
    return results.Tokens(tokens=[results.TokenInfo(**_shown(token)) for token in found])


@methods.add("token/revoke", raises=["not_found"])
async def revoke(peer: Peer, request: params.OfToken) -> None:
    """End a token. Its threads stay, and a WebSocket that it opened closes within a second."""
    if not await peer.host.database.write(tokens.remove, request.token_id):
        raise NotFound("There is no token with that id.", "Use a `token_id` from token/list.")


def _shown(token: tokens.Token) -> dict[str, Any]:
    return token._asdict() | {"token_id": token.id, "created_at": to_datetime(token.created_at)}
