"""transfer/*: conversations from other programs, and sessiond's own export in both directions."""

from sessiond.protocol import transfer
from sessiond.runtime.transfer import export
from sessiond.server.methods import Methods, Peer

methods = Methods()


@methods.add("transfer/import", raises=["not_found"], repeatable=True, long_wait=True)
async def add_conversations(peer: Peer, request: transfer.Import) -> transfer.Transferred:
    """Add conversations from another program. Messages that are known are passed over."""
    return transfer.Transferred(threads=await peer.host.importer.add_conversations(request))


@methods.add("transfer/export", raises=["not_found"], repeatable=True, read_only=True, query=True)
async def export_page(peer: Peer, request: transfer.Export) -> transfer.Exported:
    """Read a page of an export's records. It writes nothing."""
    return await export.page(peer.host.database, peer.host.memory_service.backend, request)


@methods.add("transfer/restore", raises=["not_found"], repeatable=True, long_wait=True)
async def restore_records(peer: Peer, request: transfer.Restore) -> transfer.Transferred:
    """Load an export's records, into `identity` alone whatever the header says."""
    return await peer.host.restorer.restore(request)
