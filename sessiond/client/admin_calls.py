"""The client's methods for agents, tokens, usage and the daemon's settings."""

from datetime import datetime
from typing import Literal

from sessiond.client import restarting
from sessiond.client.functions import Tools
from sessiond.client.session import Session
from sessiond.core.jsontext import Json
from sessiond.protocol import results
from sessiond.protocol.purge import Purged


class AdminCalls:
    """The methods of `AsyncClient` for agents, tokens, usage and the daemon's settings."""

    _session: Session

    async def define_agent(self, app: str, name: str, definition: Json) -> results.AgentInfo:
        """Define an app's agent, replacing any earlier definition.

        `definition` has the keys of an [agents.NAME] table.
        """
        wanted = {"app": app, "name": name, "definition": definition}
        return await self._session.get(results.AgentInfo, "agent/define", **wanted)

    async def delete_agent(self, app: str, name: str) -> None:
        await self._session.get(results.Result, "agent/delete", app=app, name=name)

    async def list_agents(self, *, app: str | None = None) -> list[results.AgentInfo]:
        return (await self._session.get(results.Agents, "agent/list", app=app)).agents

    async def agent_prompt(
        self,
        name: str = "default",
        *,
        app: str | None = None,
        identity: str = "default",
        model: str | None = None,
        tools: Tools | None = None,
    ) -> results.Prompt:
        schemas, _ = self._session.toolbox.describe(tools)
        wanted = {"name": name, "app": app, "identity": identity, "model": model, "tools": schemas}
        return await self._session.get(results.Prompt, "agent/prompt", **wanted)

    async def lint_agent(
        self, name: str = "default", *, app: str | None = None
    ) -> list[results.Finding]:
        return (
            await self._session.get(results.Findings, "agent/lint", name=name, app=app)
        ).warnings

    async def list_mcp_servers(self, *, start: bool = False) -> list[results.McpServer]:
        return (await self._session.get(results.McpServers, "mcp/list", start=start)).servers

    async def reload(self) -> list[str]:
        """Read the config file again. Returns the changed settings that need a restart."""
        return (await self._session.get(results.Reloaded, "daemon/reload")).needs_restart

    async def restart_daemon(
        self, *, if_older: bool = False, wait_s: float = 60.0, interrupt: bool = False
    ) -> bool:
        """Replace the running daemon by one of this version. Returns whether that was done.

        Every app's running turns get `wait_s` to end. Then it raises `Busy`, unless it may
        `interrupt` them. With `if_older`, only a daemon older than this client is replaced.
        """
        return await restarting.restart(self._session.paths, if_older, wait_s, interrupt)

    async def list_providers(self) -> results.Providers:
        """List the providers, and whether each has a key. No key is ever sent back."""
        return await self._session.get(results.Providers, "provider/list")

    async def set_key(self, provider: str, key: str) -> results.ProviderInfo:
        """Store a provider's key in the daemon's `env` file. The next model call uses it."""
        wanted = {"provider": provider, "key": key}
        return await self._session.get(results.ProviderInfo, "provider/set_key", **wanted)

    async def remove_key(self, provider: str) -> results.ProviderInfo:
        """Remove a provider's key from that file. One in the environment then applies."""
        wanted = {"provider": provider}
        return await self._session.get(results.ProviderInfo, "provider/remove_key", **wanted)

    async def create_token(
        self, app: str, *, identity: str = "default", admin: bool = False
    ) -> results.NewToken:
        """Make a token for the HTTP listener. Only this answer holds its secret.

        It reaches the threads of that app and identity. With `admin` it also opens `/rpc`.
        """
        wanted = {"app": app, "identity": identity, "admin": admin}
        return await self._session.get(results.NewToken, "token/create", **wanted)

    async def list_tokens(self) -> list[results.TokenInfo]:
        """List the tokens, the oldest first, without their secrets."""
        return (await self._session.get(results.Tokens, "token/list")).tokens

    async def revoke_token(self, token_id: str) -> None:
        """End a token. Its threads stay."""
        await self._session.get(results.Result, "token/revoke", token_id=token_id)

    async def listen(self) -> str:
        """Open the HTTP listener unless it is open, and return its URL."""
        return (await self._session.get(results.Listening, "daemon/listen")).http_url

    async def delete_identity(self, identity: str, *, dry_run: bool = False) -> Purged:
        """Remove an identity's threads and memories for good, and wipe their bytes."""
        wanted = {"identity": identity, "dry_run": dry_run}
        return await self._session.get(Purged, "identity/delete", **wanted)

    async def usage(
        self,
        *,
        by: Literal["day", "model", "thread", "purpose", "total"] = "day",
        identity: str = "default",
        all_identities: bool = False,
        thread_id: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> list[results.UsageTotal]:
        found = await self._session.get(
            results.UsageTotals,
            "usage/summary",
            by=by,
            identity=identity,
            all_identities=all_identities,
            thread_id=thread_id,
            since=since and since.isoformat(),
            until=until and until.isoformat(),
        )
        return found.totals

    async def model_calls(
        self,
        *,
        identity: str = "default",
        all_identities: bool = False,
        thread_id: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
    ) -> list[results.ModelCall]:
        """List the recorded model calls, the newest first."""
        return await self._session.all(
            results.ModelCalls,
            lambda page: page.calls,
            "usage/calls",
            limit,
            identity=identity,
            all_identities=all_identities,
            thread_id=thread_id,
            since=since and since.isoformat(),
            until=until and until.isoformat(),
        )
