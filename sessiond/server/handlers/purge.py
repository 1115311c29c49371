"""thread/redact and identity/delete."""

from sessiond.protocol import purge
from sessiond.runtime.purge import purger
from sessiond.runtime.purge.data_folder import DataFolder
from sessiond.server.methods import Methods, Peer

methods = Methods()


@methods.add("thread/redact", raises=["not_found", "busy"])
async def redact(peer: Peer, request: purge.Redact) -> purge.Purged:
    """Remove a secret or a message for good, from all of the identity's threads and memories."""
    return await purger.redact(peer.host, DataFolder(peer.daemon.data_folder), request)


@methods.add("identity/delete", raises=["busy"])
async def delete_identity(peer: Peer, request: purge.DeleteIdentity) -> purge.Purged:
    """Remove all that an identity has, for good."""
    folder = DataFolder(peer.daemon.data_folder)
    return await purger.delete_identity(peer.host, folder, request)
