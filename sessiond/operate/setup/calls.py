"""Tries a draft from this process, so that a running daemon never sees one that fails."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from sessiond.config.models import resolve_model, resolve_provider
from sessiond.core.clock import Clock
from sessiond.core.errors import ProviderUnavailable, sole
from sessiond.operate.setup.draft import Draft
from sessiond.protocol.results import ModelInfo
from sessiond.providers import probe
from sessiond.providers.catalogue.lookup import Catalogue
from sessiond.providers.catalogue.server_lists import ServerLists
from sessiond.providers.endpoints import Endpoints
from sessiond.providers.gateway import Gateway
from sessiond.providers.local.supervisor import LocalModels
from sessiond.providers.types import Listener, Prompt, Reply
from sessiond.runtime.usage.model_listing import list_models

_LIST_PATIENCE_S, _REPLY_PATIENCE_S = 10.0, 180.0
_GREETING = Prompt("You are a helpful assistant.", "Say hello in one short sentence.", 100)


async def offered(draft: Draft) -> dict[str, ModelInfo]:
    """Map the ids that the provider lists, the newest first, to what is known of each model."""
    settings, name = draft.settings(), draft.provider
    if name in settings.providers and not settings.providers[name].list_models:
        return {}
    ids = await probe.model_ids(resolve_provider(settings, name), draft.key(), _LIST_PATIENCE_S)
    async with _connected(draft) as (catalogue, _):
        listed = await list_models(settings, catalogue, [name], refresh=True)
    known = {each.model.partition("/")[2]: each for each in listed.models}
    short = (each if each in known else each.removesuffix(":latest") for each in ids)
    return {each: known[each] for each in short if each in known}


async def greet(draft: Draft, model_id: str) -> Reply:
    """Ask one of the provider's models for a short reply."""
    model = resolve_model(draft.settings(), f"{draft.provider}/{model_id}")
    async with _connected(draft) as (_, gateway):
        with anyio.move_on_after(_REPLY_PATIENCE_S):
            return await gateway.ask(model, _GREETING, Listener(), attempts=1)
    raise ProviderUnavailable(
        f"{model.name} gave no reply in {_REPLY_PATIENCE_S:g} s.", "Try again, or try another."
    )


@asynccontextmanager
async def _connected(draft: Draft) -> AsyncIterator[tuple[Catalogue, Gateway]]:
    clock, paths = Clock(), draft.paths
    try:
        async with anyio.create_task_group() as tasks:
            endpoints = Endpoints(LocalModels(tasks, paths.models, True), draft.keys)
            catalogue = Catalogue(ServerLists(paths.model_lists, endpoints, clock, tasks), clock)
            try:
                yield catalogue, Gateway(endpoints, catalogue, clock)
            finally:
                await endpoints.close()
            tasks.cancel_scope.cancel()
    except ExceptionGroup as group:
        raise sole(group) from None
