"""thread/redact and identity/delete."""

from sessiond.protocol import purge
from sessiond.runtime.purge import purger as purging
from sessiond.runtime.purge.data_folder import DataFolder
from sessiond.server.methods import Methods, Peer

methods = Methods()


@methods.add("thread/redact", raises=["not_found", "busy"])
async def redact(peer: Peer, wanted: purge.Redact) -> purge.Purged:
    """Remove a secret or a message for good, from all of the identity's threads and memories."""
    return await purging.redact(peer.host, DataFolder(peer.daemon.data_folder), wanted)


@methods.add("identity/delete", raises=["busy"])
async def delete_identity(peer: Peer, wanted: purge.DeleteIdentity) -> purge.Purged:
    """Remove all that an identity has, for good."""
    folder = DataFolder(peer.daemon.data_folder)
    return await purging.delete_identity(peer.host, folder, wanted)
