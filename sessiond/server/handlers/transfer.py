"""transfer/*: conversations from other programs, and sessiond's own export in both directions."""

from sessiond.protocol import transfer
from sessiond.runtime import exporting, importing, restoring
from sessiond.server.methods import Methods, Peer

methods = Methods()


@methods.add("transfer/import")
async def add_conversations(peer: Peer, wanted: transfer.Import) -> transfer.Transferred:
    return transfer.Transferred(threads=await importing.add_conversations(peer.host, wanted))


@methods.add("transfer/export")
async def export(peer: Peer, wanted: transfer.Export) -> transfer.Exported:
    return await exporting.page(peer.host.services.database, peer.host.keeper.backend, wanted)


@methods.add("transfer/restore")
async def restore(peer: Peer, wanted: transfer.Restore) -> transfer.Transferred:
    return await restoring.restore(peer.host, wanted)
