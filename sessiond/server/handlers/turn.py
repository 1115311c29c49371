"""turn/*."""

from sessiond.protocol import params, results
from sessiond.server.methods import Methods, Peer

methods = Methods()


@methods.add("turn/start")
async def start(peer: Peer, wanted: params.TurnStart) -> results.TurnAccepted:
    return await peer.host.turns.start(wanted)


@methods.add("turn/edit")
async def edit(peer: Peer, wanted: params.TurnEdit) -> results.TurnAccepted:
    return await peer.host.turns.start(wanted)


@methods.add("turn/regenerate")
async def regenerate(peer: Peer, wanted: params.TurnRegenerate) -> results.TurnAccepted:
    return await peer.host.turns.start(wanted)


@methods.add("turn/wait")
async def wait(peer: Peer, wanted: params.OfTurn) -> results.TurnResult:
    return await peer.host.turns.wait(wanted.turn_id)


@methods.add("turn/cancel")
async def cancel(peer: Peer, wanted: params.OfTurn) -> results.TurnStatus:
    return results.TurnStatus(status=(await peer.host.turns.cancel(wanted.turn_id)).status)
