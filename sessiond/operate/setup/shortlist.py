"""Orders a provider's models for someone who has to pick one. No I/O."""

from sessiond.protocol.results import ModelInfo

Offered = dict[str, ModelInfo]
"""By the id at the provider, the newest first."""

_ROOMY_WINDOW = 100_000
_MUCH_CHEAPER = 1 / 3


def for_chat(offered: Offered) -> list[str]:
    """List every id. Those with tools, a known window and a price for output come first.

    A provider's list also has models for speech, pictures and embeddings, which lack those.
    """
    return sorted(
        offered,
        key=lambda name: (
            not offered[name].tools,
            not has_window(offered[name]),
            not offered[name].output_price,
            _is_variant(offered, name),
        ),
    )


def cheaper(offered: Offered, model_id: str) -> list[str]:
    """List the models that cost less than one, and have room to summarize its threads.

    First come those of the same maker, and among them those that cost much less.
    """
    if not (model := offered.get(model_id)) or not (ceiling := _price(model)):
        return []
    maker, room = model_id.rpartition("/")[0], min(model.context_window, _ROOMY_WINDOW)
    shares = {
        name: price / ceiling
        for name, each in offered.items()
        if (price := _price(each)) and price < ceiling
        if has_window(each) and each.context_window >= room and not _is_variant(offered, name)
    }
    return sorted(
        shares, key=lambda name: (name.rpartition("/")[0] != maker, shares[name] > _MUCH_CHEAPER)
    )


def has_window(model: ModelInfo) -> bool:
    return model.sources["context_window"] != "default"


def _is_variant(offered: Offered, name: str) -> bool:
    """Whether an id is another's with a suffix for how it is served, such as `:batch`."""
    return name.rpartition(":")[0] in offered


def _price(model: ModelInfo) -> float | None:
    """Price a summary, which reads about ten tokens for each that it writes."""
    if not model.input_price or not model.output_price:
        return None
    return 10 * model.input_price + model.output_price
