"""Models, and calls that belong to no thread."""

from typing import Any

from sessiond.protocol.results.base import Result
from sessiond.protocol.results.usage import Usage


class ModelPrices(Result):
    """Prices in US dollars per million tokens. Null means unknown."""

    input_price: float | None = None
    cached_price: float | None = None
    cache_write_price: float | None = None
    output_price: float | None = None


class PriceTier(ModelPrices):
    """The prices of a whole request, once its input is longer than `above_tokens`."""

    above_tokens: int


class ModelInfo(ModelPrices):
    """What is known of a model, and from where."""

    model: str
    """As `provider/id`."""
    context_window: int
    """A guess, if its source is `default`."""
    output_limit: int | None
    price_tiers: list[PriceTier]
    cache_ttl_s: float
    tools: bool
    images: bool
    pdfs: bool
    thinks: bool
    """Whether it is known to reason unasked."""
    in_use: bool
    """Whether the config file's agents call it."""
    sources: dict[str, str]
    """For each field, and for `prices`: `config`, `server`, `package` or `default`."""


class ProviderProblem(Result):
    """Why a provider's server gave no list of models."""

    provider: str
    kind: str
    message: str
    hint: str


class Models(Result):
    """The models that are on offer. A provider with a problem shows what was known before."""

    models: list[ModelInfo]
    problems: list[ProviderProblem]


class Completion(Result):
    """The answer to a call that belongs to no thread."""

    text: str
    output: Any
    """With an `output_schema`, the parsed answer. Otherwise null."""
    reasoning: str | None
    model: str
    usage: Usage
    warnings: list[str]
    cut_off: bool
    """Whether it ends at the model's limit on output."""
