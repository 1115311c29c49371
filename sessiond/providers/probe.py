"""Asks a provider for its list of models, which shows that it answers and costs nothing."""

import anyio
import httpx

from sessiond.config.settings import ProviderSettings
from sessiond.core import workers
from sessiond.core.clock import Clock
from sessiond.core.errors import ProviderUnavailable
from sessiond.core.secrets import without_key
from sessiond.providers import errors, network
from sessiond.providers.catalogue.listing import newest_first
from sessiond.providers.formats import registry

_NO_SUCH_PAGE = (404, 405, 501)


async def model_ids(profile: ProviderSettings, key: str | None, timeout_s: float) -> list[str]:
    """List a provider's model ids, the newest first, or raise `ProviderError`.

    The list is empty if the server answers, but not with a list.
    """
    url, page = registry.base_url(profile), httpx.URL(registry.WIRES[profile.api].models_page)
    async with await workers.run(network.new_client, url, None, profile.transport) as client:
        try:
            with anyio.fail_after(timeout_s):
                headers = registry.headers(profile, key)
                response = await client.get(page, params=page.params, headers=headers)
        except (httpx.HTTPError, TimeoutError) as error:
            host = client.base_url.netloc.decode()
            raise network.explained(host, error) or ProviderUnavailable(
                f"Nothing answers at {host} ({type(error).__name__}).",
                "Start the server, or check its base_url, the network and any proxy.",
            ) from None
    if response.is_success or response.status_code in _NO_SUCH_PAGE:
        return newest_first(response.text)
    said = response.text
    for secret in (key, *profile.headers.values()):
        said = without_key(said, secret)
    raise errors.from_response(response.status_code, said, None, Clock().now())
