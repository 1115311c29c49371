"""model/*."""

from sessiond.config.provider_keys import with_stored_keys
from sessiond.config.resolve import providers_in_use
from sessiond.prompt.documents.extraction import with_text
from sessiond.protocol import params, results
from sessiond.runtime.usage.model_listing import list_models
from sessiond.server.methods import Methods, Peer

methods = Methods()


@methods.add("model/list", repeatable=True, read_only=True)
async def list_all(peer: Peer, request: params.ModelList) -> results.Models:
    """List providers' models, each with its window, prices and abilities, and their sources."""
    host = peer.host
    settings = host.config.settings
    set_up = {*providers_in_use(settings), *with_stored_keys(settings, host.keys)}
    providers = [request.provider] if request.provider else sorted(set_up)
    return await list_models(settings, host.catalogue, providers, request.refresh)


@methods.add("model/complete", raises=["provider_error"], long_wait=True)
async def complete(peer: Peer, request: params.ModelComplete) -> results.Completion:
    """Call a model once, with no thread, memory or tools. Only its usage is stored."""
    for message in request.messages:
        if isinstance(message.content, list):
            message.content = list(await with_text(message.content))
    return await peer.host.completer.complete(request)
