"""Looks up hosted models' windows and prices in the genai-prices package, which ships its data."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from sessiond.config.models import Model
from sessiond.core.clock import to_datetime
from sessiond.providers.catalogue.listing import Facts, valid
from sessiond.providers.formats.request_base import has_long_ttl

if TYPE_CHECKING:  # Importing it takes a third of a second, which a local model has no use for.
    from genai_prices.types import ModelInfo

_PRICES = {
    "input_price": "input_mtok",
    "cached_price": "cache_read_mtok",
    "cache_write_price": "cache_write_mtok",
    "output_price": "output_mtok",
}


def may_know(model: Model) -> bool:
    """Whether a model is hosted by someone whom the package may know."""
    named = model.profile.catalogue_id
    return model.profile.base_url.startswith("https://") if named is None else bool(named)


def find(model: Model) -> "ModelInfo | None":
    """Look a model up. The first call is slow, so make it in a worker thread."""
    from genai_prices.data_snapshot import get_snapshot

    provider, url = model.profile.catalogue_id, model.profile.base_url
    for model_id in (model.id, model.id.removesuffix(":nitro").removesuffix(":floor")):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(model_id, None, provider, url)[1]
    return None


def model_ids(model: Model) -> list[str]:
    """List the current models of a model's provider. Call it in a worker thread."""
    from genai_prices.data_snapshot import get_snapshot

    with suppress(LookupError):
        known = get_snapshot().find_provider(
            None, model.profile.catalogue_id, model.profile.base_url
        )
        return [each.id for each in known.models if not each.deprecated]
    return []


def facts(info: "ModelInfo", model: Model, now: int) -> Facts:
    """Return a model's window, and its prices at an instant: some change with the hour."""
    prices, fields = info.get_prices(to_datetime(now)), dict(_PRICES)
    if has_long_ttl(model) and model.profile.cache_marks:
        fields["cache_write_price"] = "cache_write_1h_mtok"
    found: Facts = valid(context_window=info.context_window)
    tiers: dict[str, dict[str, Any]] = {}
    for ours, theirs in fields.items():
        if (price := getattr(prices, theirs, None)) is not None:
            found[ours] = float(getattr(price, "base", price))
            for tier in getattr(price, "tiers", ()):
                tiers.setdefault(str(tier.start), {})[ours] = float(tier.price)
    return found | ({"price_tiers": tiers} if tiers else {})
