"""tool/*, approval/* and mcp/*."""

from contextlib import suppress
from typing import Any

import anyio

from sessiond.core.errors import SessiondError
from sessiond.protocol import params, results
from sessiond.server.methods import Methods, Peer, Route

methods = Methods()

_EMBEDDER_PATIENCE_S = 120.0


async def _undo_claim(peer: Peer, request: params.OfCall, result: dict[str, Any]) -> None:
    if result["claimed"]:
        with suppress(SessiondError):  # Then the call times out.
            await peer.daemon.methods["tool/unclaim"].handler(peer, request)


@methods.add("tool/claim", raises=["not_found"], refuses_repeat=True, urgent=True, undo=_undo_claim)
async def claim(peer: Peer, request: params.OfCall) -> results.Claim:
    """Take an app's tool call. Every subscriber sees it, so claim it before you run it."""
    return results.Claim(claimed=await peer.host.turns.claim(request.call_id))


@methods.add("tool/unclaim", raises=["not_found"], urgent=True)
async def unclaim(peer: Peer, request: params.OfCall) -> None:
    """Give back a call that you claimed and have not begun to run. It is offered again."""
    await peer.host.turns.unclaim(request.call_id)


@methods.add("tool/respond", raises=["not_found", "conflict"], refuses_repeat=True, urgent=True)
async def respond(peer: Peer, request: params.ToolRespond) -> None:
    """Give a tool call its result. It is a `conflict` if the call already has one."""
    await peer.host.turns.respond(request)


@methods.add("tool/progress", raises=["not_found", "conflict"], repeatable=True, urgent=True)
async def progress(peer: Peer, request: params.ToolReport) -> None:
    """Say that a call is still running. Subscribers are told, and its timeout starts again.

    It is a `conflict` if the call is over, and the tool can then stop.
    """
    await peer.host.turns.report(request)


@methods.add("tool/search", raises=["not_found"], repeatable=True)
async def search(peer: Peer, request: params.ToolSearch) -> results.FoundTools:
    """Rank a thread's tools for a query."""
    async with peer.host.cache.open(request.thread_id) as live:
        agent = peer.host.config.agent(live.thread)
        tools = (await peer.host.planner.wanted_prefix(live, agent)).tools
    limit = peer.page_size(request.limit)
    decisions = peer.host.decisions.paid_by(live.thread)
    names = await peer.host.finder.find(
        tools, agent, decisions, _EMBEDDER_PATIENCE_S, request.query, limit
    )
    return results.FoundTools(
        tools=[
            results.FoundTool(
                name=name,
                description=tools.mark(name, "function").get("description") or "",
                parameters=tools.parameters(name),
            )
            for name in names
        ]
    )


@methods.add("approval/respond", raises=["not_found", "conflict"], refuses_repeat=True, urgent=True)
async def decide(peer: Peer, request: params.ApprovalRespond) -> None:
    """Allow or deny a call. It is a `conflict` if the approval was already settled."""
    await peer.host.turns.decide(request)


@methods.add("approval/revoke", raises=["not_found"], repeatable=True)
async def revoke(peer: Peer, request: params.ApprovalRevoke) -> results.AllowedTools:
    """Take back an approval that was given with `always`. `thread/get` lists them."""
    return results.AllowedTools(allowed_tools=await peer.host.turns.revoke(request))


@methods.add("approval/list", repeatable=True, route=Route.EVERY_DAEMON, query=True)
async def list_approvals(peer: Peer, request: params.ApprovalList) -> results.Approvals:
    """List the approvals that wait for an answer."""
    return results.Approvals(
        approvals=[
            approval
            for thread, approval in peer.host.reader.approvals(None)
            if request.all_identities or thread.identity == request.identity
        ]
    )


@methods.add("mcp/list", repeatable=True)
async def list_servers(peer: Peer, request: params.McpList) -> results.McpServers:
    """List the configured MCP servers and their tools."""
    servers = list(peer.host.mcp.values())
    async with anyio.create_task_group() as tasks:
        for server in servers if request.start else ():
            await server.refresh()
            tasks.start_soon(server.discover, True)
    return results.McpServers(
        servers=[
            results.McpServer(
                name=server.name,
                state=server.state,
                tools=[tool["function"]["name"] for tool in server.tools or ()],
                error=server.error,
            )
            for server in servers
        ]
    )
