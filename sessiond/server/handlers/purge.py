"""thread/redact and identity/delete."""

from sessiond.protocol import purge
from sessiond.server.methods import Methods, Peer, Route

methods = Methods()


@methods.add("thread/redact", raises=["not_found", "busy"], route=Route.HERE)
async def redact(peer: Peer, request: purge.Redact) -> purge.Purged:
    """Remove a secret or a message for good, from all of the identity's threads and memories."""
    return await peer.host.purger.redact(request)


@methods.add("identity/delete", raises=["busy"])
async def delete_identity(peer: Peer, request: purge.DeleteIdentity) -> purge.Purged:
    """Remove all that an identity has, for good."""
    return await peer.host.purger.delete_identity(request)
