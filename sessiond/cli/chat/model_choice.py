"""Helps to name a model. A provider's list is advice, since many take models that they omit."""

from collections.abc import Sequence

from sessiond.cli.commands.models import price
from sessiond.cli.render.output import say
from sessiond.client.aio import AsyncClient
from sessiond.core.errors import InvalidParams
from sessiond.core.suggestions import near_names
from sessiond.protocol.results import ModelInfo

_HOW = "Write /model PROVIDER/ID. `sessiond models` lists them."


async def pick_model(host: AsyncClient, current: str, typed: str = "") -> str | None:
    """Have a model picked from all that are listed. Return None for Escape."""
    from sessiond.cli.chat.picker import Choice, pick

    found = await host.list_models()
    for problem in found.problems:
        say(f"{problem.provider} gave no list. {problem.message} {problem.hint}")
    models = sorted(found.models, key=lambda each: (each.model != current, not each.in_use))
    choices = [Choice(each.model, each.model, _facts(each, current)) for each in models]
    return await pick("Model", choices, typed, takes_as_typed=_is_full_name)


async def check_name(host: AsyncClient, name: str, current: str, can_ask: bool) -> str | None:
    """Return the model that was meant, or None if the person thought better of it.

    With nobody to ask, an unlisted name is used as it is, with a warning.
    """
    if not _is_full_name(name):
        return await _from_part(host, name, current, can_ask)
    from sessiond.providers.catalogue.listing import Listing, listed_id

    provider, _, model_id = name.partition("/")
    try:
        found = await host.list_models(provider)
    except InvalidParams:  # Setting the model will say what is wrong with its provider.
        near = _near(name, [each.model for each in (await host.list_models()).models])
        return (
            await _confirm(f"{provider!r} is not set up.", near, name) if near and can_ask else name
        )
    ids: Listing = {each.model.partition("/")[2]: {} for each in found.models}
    if listed_id(ids, model_id):
        return name
    near = [f"{provider}/{each}" for each in _near(model_id, list(ids))]
    doubt = f"{provider} does not list {model_id!r}."
    if found.problems:
        doubt = f"{provider} gave no list of models, so {model_id!r} could not be checked."
    if near and can_ask:
        return await _confirm(doubt, near, name)
    meant = f" Did you mean {near[0]}?" if near else ""
    say(f"warning: {doubt}{meant} It may work all the same.")
    return name


async def _from_part(host: AsyncClient, typed: str, current: str, can_ask: bool) -> str | None:
    """Deal with what is not a whole name, such as an id without its provider."""
    names = [each.model for each in (await host.list_models()).models]
    words = typed.casefold().split()
    holding = [name for name in names if all(word in name.casefold() for word in words)]
    if holding and can_ask:
        return await pick_model(host, current, typed)
    near = holding or _near(typed, names)
    hint = f"Did you mean {near[0]}?" if near else _HOW
    raise InvalidParams(f"{typed!r} is not a model name.", hint)


async def _confirm(doubt: str, near: Sequence[str], typed: str) -> str | None:
    from sessiond.cli.chat.picker import Choice, pick

    say(doubt, dim=False)
    choices = [*(Choice(name, name) for name in near), Choice(typed, typed, "use it as typed")]
    return await pick("Did you mean", choices)


def _near(typed: str, names: Sequence[str]) -> list[str]:
    """Compare the last parts of names, since a shared `vendor/` makes any two look alike."""
    by_end: dict[str, list[str]] = {}
    for name in names:
        by_end.setdefault(name.rpartition("/")[2], []).append(name)
    return [name for end in near_names(typed.rpartition("/")[2], by_end) for name in by_end[end]]


def _is_full_name(name: str) -> bool:
    provider, _, model_id = name.partition("/")
    return bool(provider and model_id)


def _facts(model: ModelInfo, current: str) -> str:
    facts = ["current"] if model.model == current else []
    if model.sources["context_window"] != "default":
        facts.append(f"{model.context_window:,} tokens")
    if model.input_price is not None and model.output_price is not None:
        facts.append(f"${price(model.input_price)}/${price(model.output_price)}")
    return "  ".join(facts)
