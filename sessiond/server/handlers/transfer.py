"""transfer/*: conversations from other programs, and sessiond's own export in both directions."""

from sessiond.protocol import transfer
from sessiond.runtime.transfer import export as exporting
from sessiond.runtime.transfer import import_foreign as importing
from sessiond.runtime.transfer import restore as restoring
from sessiond.server.methods import Methods, Peer

methods = Methods()


@methods.add("transfer/import", raises=["not_found"], repeatable=True)
async def add_conversations(peer: Peer, wanted: transfer.Import) -> transfer.Transferred:
    """Add conversations from another program. Messages that are known are passed over."""
    return transfer.Transferred(threads=await importing.add_conversations(peer.host, wanted))


@methods.add("transfer/export", raises=["not_found"], repeatable=True)
async def export(peer: Peer, wanted: transfer.Export) -> transfer.Exported:
    """Read a page of an export's records. It writes nothing."""
    return await exporting.page(peer.host.services.database, peer.host.keeper.backend, wanted)


@methods.add("transfer/restore", raises=["not_found"], repeatable=True)
async def restore(peer: Peer, wanted: transfer.Restore) -> transfer.Transferred:
    """Load an export's records, into `identity` alone whatever the header says."""
    return await restoring.restore(peer.host, wanted)
