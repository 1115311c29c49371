"""Answers what is known of a model, from the first source that knows.

The order is the user's config, the server, the genai-prices package, then the preset or the
default. What a call has shown, such as a smaller window, counts as the server's until a reload.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal

from sessiond.config.models import Model, layered
from sessiond.config.presets import DECISION, LOCAL
from sessiond.config.settings import ModelSettings, PriceTable
from sessiond.core import workers
from sessiond.core.clock import Clock
from sessiond.core.usage import Prices, Usage
from sessiond.providers.catalogue import package
from sessiond.providers.catalogue.listing import Facts
from sessiond.providers.catalogue.server_lists import ServerLists
from sessiond.providers.formats.request_base import has_long_ttl

Source = Literal["config", "server", "package", "default"]

FACTS = ("context_window", "output_limit", "cache_ttl_s", "tools", "images", "pdfs", "thinks")
_PRICE_KEYS = (*PriceTable.model_fields, "price_tiers")
_SMALLEST_WINDOW = 256
_PRICES_STAND_MS = 60_000


@dataclass(frozen=True)
class Description:
    """A model with all that is known of it in its profile, and the source of each fact."""

    model: Model
    sources: dict[str, Source]
    """By the names in `FACTS`."""


class Catalogue:
    """Knows models' windows, prices and abilities. `prepare` a model before asking about it."""

    def __init__(self, lists: ServerLists, clock: Clock) -> None:
        self._lists = lists
        self._clock = clock
        self._packaged: dict[str, Any] = {}
        """The package's entry for each model that was looked up, or None."""
        self._prepared: set[str] = set()
        self._learned: dict[str, Facts] = {}
        self._changes = 0
        self._described: dict[str, tuple[Model, int, Description]] = {}
        self._priced: dict[str, tuple[object, tuple[ModelSettings, Source]]] = {}

    @property
    def version(self) -> int:
        """A number that rises whenever an answer may have changed."""
        return self._changes + self._lists.version

    def forget(self) -> None:
        """Forget what calls have shown, and ask each server again."""
        self._prepared.clear()
        self._learned.clear()
        self._packaged.clear()
        self._lists.forget()
        self._changes += 1

    async def load(self, model: Model) -> None:
        """Read what this machine has on a model. No server is asked."""
        if model.name not in self._packaged:
            info = None
            if model.provider not in (LOCAL, DECISION):
                await self._lists.load(model)
                if package.may_know(model):
                    info = await workers.run(package.find, model)
            self._packaged[model.name] = info
            self._changes += info is not None

    async def prepare(self, model: Model) -> None:
        """Load a model, and ask its server if that could add anything. It waits 2 s at most."""
        await self.load(model)
        profile = model.profile
        says_more = (
            profile.server or profile.catalogue_id or "context_window" not in model.configured
        )
        if profile.list_models and says_more and model.provider not in (LOCAL, DECISION):
            await self._lists.refresh_if_due(model)
        self._prepared.add(model.name)

    def was_prepared(self, model: Model) -> bool:
        """Whether its server has had the chance to say what a model takes."""
        return model.name in self._prepared

    async def offered(self, model: Model, refresh: bool, timeout_s: float) -> list[str]:
        """List the ids that a model's provider offers. Raises if its server must answer and fails.

        It must if no list is stored, or with `refresh`.
        """
        await self._lists.load(model)
        if _may_list(model):
            if refresh or model.profile.server or not self._lists.of(model):
                await self._lists.refresh(model, timeout_s)
            else:
                await self._lists.refresh_if_due(model)
        return await self.remembered(model)

    async def remembered(self, model: Model) -> list[str]:
        """List the ids that a model's server last gave or, failing that, the package's."""
        if (listed := self._lists.of(model)) and _may_list(model):
            return list(listed)
        if package.may_know(model):
            return await workers.run(package.model_ids, model)
        return []

    def learn(self, model: Model, **facts: Any) -> None:
        """Take note of what a call has shown."""
        self._learned.setdefault(model.name, {}).update(facts)
        self._changes += 1

    def learn_window(self, model: Model, tokens: int) -> None:
        """Take note that a model's window is no larger than this, whatever the config says."""
        self.learn(model, at_most=max(_SMALLEST_WINDOW, tokens))

    def adapted(self, model: Model) -> Model:
        """Return a model with its window and abilities filled in. An unknown window stays None."""
        return self.describe(model).model

    def context_window(self, model: Model) -> int:
        """Return a model's window, or a guess at it."""
        return self.adapted(model).context_window

    def is_window_known(self, model: Model) -> bool:
        return self.adapted(model).profile.context_window is not None

    def describe(self, model: Model) -> Description:
        given, version, found = self._described.get(model.name) or (None, None, None)
        if found is None or version != self.version or not (model is given or model is found.model):
            found = self._describe(model)
            self._described[model.name] = (model, self.version, found)
        return found

    def price_table(self, model: Model) -> tuple[ModelSettings, Source]:
        """Return a model's prices and their source. One source gives them all, so that they fit."""
        now = self._clock.now()
        basis = (self.describe(model), now // _PRICES_STAND_MS)
        if (known := self._priced.get(model.name)) and known[0] == basis:
            return known[1]
        own = model.profile.model_dump(include=set(_PRICE_KEYS), exclude_defaults=True)
        sources: dict[Source, Facts] = {
            "config": own,
            "server": self._listed(model),
            "package": self._from_package(model),
        }
        whole = (
            name for name, each in sources.items() if {"input_price", "output_price"} <= {*each}
        )
        partial = (name for name, each in sources.items() if "input_price" in each)
        source = next(whole, None) or next(partial, "default")
        chosen = {
            key: value for key, value in sources.get(source, {}).items() if key in _PRICE_KEYS
        }
        found = (ModelSettings.model_validate(chosen | own), source)
        self._priced[model.name] = (basis, found)
        return found

    def prices(self, model: Model, input_tokens: int | None = 0) -> Prices | None:
        """Return the prices of a request of this size, if they are known."""
        table = self.price_table(model)[0]
        for above in sorted(table.price_tiers, key=int):
            if (input_tokens or 0) > int(above):
                table = layered(table, table.price_tiers[above])
        fresh, cached, written = table.input_price, table.cached_price, table.cache_write_price
        if fresh is None or table.output_price is None:
            return None
        if written is None:
            written = fresh * (2 if has_long_ttl(model) else 1.25)
        return Prices(fresh, fresh if cached is None else cached, written, table.output_price)

    def priced(self, model: Model, usage: Usage) -> Usage:
        """Add its cost to a usage, unless the provider has reported one."""
        if usage.cost is None and (prices := self.prices(model, usage.input_tokens)):
            return replace(usage, cost=prices.of(usage))
        return usage

    def _describe(self, model: Model) -> Description:
        profile, learned = model.profile, self._learned.get(model.name, {})
        said: dict[Source, Facts] = {
            "server": self._listed(model) | learned,
            "package": self._from_package(model),
        }
        facts: Facts = {}
        sources: dict[str, Source] = dict.fromkeys(FACTS, "default")
        for name in FACTS:
            if name in model.configured:
                sources[name] = "config"
            elif source := next((each for each in said if name in said[each]), None):
                facts[name], sources[name] = said[source][name], source
        window = facts.get("context_window", profile.context_window)
        if window is None and "default_context_window" in model.configured:
            window, sources["context_window"] = profile.default_context_window, "config"
        if "at_most" in learned and (window is None or learned["at_most"] < window):
            window, sources["context_window"] = learned["at_most"], "server"
        facts["context_window"] = window
        if any(getattr(profile, name) != value for name, value in facts.items()):
            model = replace(model, profile=profile.model_copy(update=facts))
        return Description(model, sources)

    def _listed(self, model: Model) -> Facts:
        return self._lists.facts(model) if _may_list(model) else {}

    def _from_package(self, model: Model) -> Facts:
        info = self._packaged.get(model.name)
        return package.facts(info, model, self._clock.now()) if info else {}


def _may_list(model: Model) -> bool:
    """Whether the user allows asking for a list. A preset's "no" only spares a turn the wait."""
    return model.profile.list_models or "list_models" not in model.configured
