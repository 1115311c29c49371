"""agent/*."""

from contextlib import suppress
from dataclasses import replace

from sessiond.core.branches import Branch
from sessiond.core.errors import SessiondError
from sessiond.core.generations import Generation
from sessiond.core.scopes import Viewer
from sessiond.prompt.lint import lint
from sessiond.prompt.sizes import segment_texts
from sessiond.protocol import params, results
from sessiond.providers.formats.registry import wire_of
from sessiond.runtime.turns.next_generation import prefix_for
from sessiond.server.methods import Methods, Peer

methods = Methods()


@methods.add("agent/define", repeatable=True)
async def define(peer: Peer, request: params.AgentDefine) -> results.AgentInfo:
    """Define an agent for an app, in place of any earlier one of that name."""
    await peer.host.reloader.define(request.app, request.name, request.definition)
    return _info(peer, request.name, request.app)


@methods.add("agent/delete", raises=["not_found"])
async def delete(peer: Peer, request: params.AgentDelete) -> None:
    """Remove an app's agent. Its threads stay readable."""
    await peer.host.reloader.define(request.app, request.name, None)


@methods.add("agent/list", repeatable=True, read_only=True, query=True)
async def list_agents(peer: Peer, request: params.OfApp) -> results.Agents:
    """List the config file's agents, and an app's own."""
    app = request.app or ""
    names = peer.host.config.agents.names(app)
    return results.Agents(agents=[_info(peer, name, app) for name in names])


@methods.add("agent/prompt", raises=["not_found"], repeatable=True, read_only=True, query=True)
async def prompt(peer: Peer, request: params.AgentPrompt) -> results.Prompt:
    """Show the prefix that a new thread would get."""
    host = peer.host
    agent = host.config.agents.resolve(request.name, request.model, request.app or "")
    if agent.decider:
        said = "A decision model has no prompt: it is sent only the newest offer."
        return results.Prompt(
            model=agent.decider.name, tool_dialect="native", segments=[], warnings=[said]
        )
    await host.catalogue.load(agent.model)
    agent = host.config.adapted(agent)
    await host.counter.settled()
    warnings: list[str] = []
    listings = await host.planner.mcp_tools(agent, {}, True, warnings.append)
    prefix = await prefix_for(agent, host.factory.toolset(request.tools), listings, use_memory=True)
    head = Generation(0, "start", host.clock.now(), prefix, Branch(()))
    head = replace(
        head, block=await host.retriever.fresh_block(Viewer.in_scope(request.identity, None), agent)
    )
    texts = segment_texts(head)
    if prefix.dialect == "native" and "tools" in texts:
        texts["tools"] = wire_of(agent.model).encode_tools(prefix.tools.advertised).decode()
    counts = await host.counter.count(list(texts.values()))
    return results.Prompt(
        model=agent.model.name,
        tool_dialect=prefix.dialect,
        warnings=warnings,
        segments=[
            results.PromptSegment(name=name, text=text, bytes=len(text.encode()), tokens=tokens)
            for (name, text), tokens in zip(texts.items(), counts, strict=True)
        ],
    )


@methods.add("agent/lint", raises=["not_found"], repeatable=True, read_only=True)
async def check(peer: Peer, request: params.OfAgent) -> results.Findings:
    """Find an agent's policies that are vague, unactionable or inferable."""
    agent = peer.host.config.agents.resolve(request.name, None, request.app or "")
    found = [results.Finding(kind=k, subject=s, advice=a) for k, s, a in lint(agent)]
    return results.Findings(warnings=found)


def _info(peer: Peer, name: str, app: str) -> results.AgentInfo:
    host = peer.host
    defined = host.config.agents.by_app.get(app, {}).get(name)
    own = defined or host.config.settings.agents.get(name)
    model = (own and own.model) or ""
    with suppress(SessiondError):  # Its provider may have left the config file.
        model = host.config.agents.resolve(name, None, app).model.name
    return results.AgentInfo(
        name=name,
        app=app if defined else None,
        model=model,
        definition=own.model_dump(exclude_unset=True) if own else {},
    )
