"""thread/redact and identity/delete."""

from pathlib import Path

from sessiond.protocol import purge
from sessiond.runtime import purging
from sessiond.runtime.data_folder import DataFolder
from sessiond.server.methods import Methods, Peer

methods = Methods()


@methods.add("thread/redact")
async def redact(peer: Peer, wanted: purge.Redact) -> purge.Purged:
    return await purging.redact(peer.host, DataFolder(Path(peer.daemon.database_path)), wanted)


@methods.add("identity/delete")
async def delete_identity(peer: Peer, wanted: purge.DeleteIdentity) -> purge.Purged:
    folder = DataFolder(Path(peer.daemon.database_path))
    return await purging.delete_identity(peer.host, folder, wanted)
