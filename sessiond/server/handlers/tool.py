"""tool/*, approval/* and mcp/*."""

import anyio

from sessiond.protocol import params, results
from sessiond.runtime.threads import queries as reading
from sessiond.runtime.turns.next_generation import wanted_prefix
from sessiond.runtime.usage.decision_calls import Deciding
from sessiond.server.methods import Methods, Peer

methods = Methods()

_EMBEDDER_PATIENCE_S = 120.0


@methods.add("tool/claim", raises=["not_found"])
async def claim(peer: Peer, wanted: params.OfCall) -> results.Claim:
    """Take an app's tool call. Every subscriber sees it, so claim it before you run it."""
    return results.Claim(claimed=await peer.host.turns.claim(wanted.call_id))


@methods.add("tool/respond", raises=["not_found", "conflict"])
async def respond(peer: Peer, wanted: params.ToolRespond) -> None:
    """Give a tool call its result. It is a `conflict` if the call already has one."""
    await peer.host.turns.respond(wanted)


@methods.add("tool/search", raises=["not_found"], repeatable=True)
async def search(peer: Peer, wanted: params.ToolSearch) -> results.FoundTools:
    """Rank a thread's tools for a query."""
    async with peer.host.registry.open(wanted.thread_id) as live:
        agent = peer.host.services.agent(live.thread)
        tools = (await wanted_prefix(live, agent)).tools
    limit = peer.page_size(wanted.limit)
    deciding = Deciding(peer.host.services, live.thread)
    names = await peer.host.finder.find(
        tools, agent, deciding, _EMBEDDER_PATIENCE_S, wanted.query, limit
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


@methods.add("approval/respond", raises=["not_found", "conflict"])
async def decide(peer: Peer, wanted: params.ApprovalRespond) -> None:
    """Allow or deny a call. It is a `conflict` if the approval was already settled."""
    await peer.host.turns.decide(wanted)


@methods.add("approval/list", repeatable=True)
async def list_approvals(peer: Peer, wanted: params.ApprovalList) -> results.Approvals:
    """List the approvals that wait for an answer."""
    return results.Approvals(
        approvals=[
            approval
            for thread, approval in reading.approvals(peer.host.turns, None)
            if wanted.all_identities or thread.identity == wanted.identity
        ]
    )


@methods.add("mcp/list", repeatable=True)
async def list_servers(peer: Peer, wanted: params.McpList) -> results.McpServers:
    """List the configured MCP servers and their tools."""
    servers = list(peer.host.services.mcp.values())
    async with anyio.create_task_group() as tasks:
        for server in servers if wanted.start else ():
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
