"""Lists the models that providers offer, with what the catalogue knows of each."""

from collections.abc import Collection
from typing import Any

import anyio

from sessiond.config.models import Model, resolve_model, resolve_provider
from sessiond.config.presets import LOCAL
from sessiond.config.resolve import providers_in_use
from sessiond.config.settings import Settings
from sessiond.core.errors import ProviderError
from sessiond.protocol import results
from sessiond.providers.catalogue.lookup import FACTS, Catalogue

_PATIENCE_S = 10.0


async def list_models(
    settings: Settings, catalogue: Catalogue, providers: Collection[str], refresh: bool
) -> results.Models:
    """List each provider's models: those that its server offers, and those in the settings."""
    in_use = providers_in_use(settings)
    found: dict[str, list[results.ModelInfo]] = {name: [] for name in providers}
    problems: list[results.ProviderProblem] = []

    async def of_provider(name: str) -> None:
        used = in_use.get(name, [])
        some = resolve_model(settings, f"{name}/{next(iter(used), '*')}")
        try:
            listed = [] if name == LOCAL else await catalogue.offered(some, refresh, _PATIENCE_S)
        except ProviderError as error:
            listed = await catalogue.remembered(some)
            said = {"kind": error.kind, "message": error.message, "hint": error.hint}
            problems.append(results.ProviderProblem(provider=name, **said))
        tables = settings.providers[name].models if name in settings.providers else ()
        named = {*used, *(each for each in tables if "*" not in each)}
        for model_id in sorted({*named, *listed} - {f"{each}:latest" for each in named}):
            model = resolve_model(settings, f"{name}/{model_id}")
            await catalogue.load(model)
            found[name].append(_described(catalogue, model, model_id in used))

    for name in providers:
        resolve_provider(settings, name)  # Refuse an unknown one before any is asked.
    async with anyio.create_task_group() as tasks:
        for name in providers:
            tasks.start_soon(of_provider, name)
    models = [model for name in sorted(found) for model in found[name]]
    return results.Models(models=models, problems=sorted(problems, key=lambda each: each.provider))


def _described(catalogue: Catalogue, model: Model, in_use: bool) -> results.ModelInfo:
    def prices(input_tokens: int) -> dict[str, Any]:
        if (known := catalogue.prices(model, input_tokens)) is None:
            return {"input_price": table.input_price}  # An embedder has no other.
        return {f"{name}_price": price for name, price in known._asdict().items()}

    described, (table, source) = catalogue.describe(model), catalogue.price_table(model)
    facts: dict[str, Any] = {name: getattr(described.model.profile, name) for name in FACTS}
    facts["context_window"] = described.model.context_window
    return results.ModelInfo(
        model=model.name,
        **facts,
        **prices(0),
        price_tiers=[
            results.PriceTier(above_tokens=above, **prices(above + 1))
            for above in sorted(map(int, table.price_tiers))
        ],
        in_use=in_use,
        sources={**described.sources, "prices": source},
    )
