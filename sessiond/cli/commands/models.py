"""The `models` command."""

import sys

import click

from sessiond.cli.options import json_option
from sessiond.cli.render.output import amount, emit_json, emit_table, say
from sessiond.client.sync import Client
from sessiond.protocol.results import ModelInfo, ModelPrices

_ABILITIES = ("tools", "images", "pdfs", "thinks")


@click.command()
@click.argument("provider", required=False)
@click.option("--search", metavar="TEXT", default="", help="Only models with this in their name.")
@click.option("--refresh", is_flag=True, help="Ask each server now, even if its list is stored.")
@json_option
def models(provider: str | None, search: str, refresh: bool, as_json: bool) -> None:
    """List models with their windows, prices and abilities, and where each fact comes from.

    With no PROVIDER, it lists those that are set up. It starts the daemon if need be.
    """
    with Client(start=True) as host:
        found = host.list_models(provider, refresh=refresh)
    found.models = [each for each in found.models if search.casefold() in each.model.casefold()]
    if as_json:
        emit_json(found)
    elif found.models:
        headings = ("model", "window", "output", "$/M in", "cached", "out", "abilities", "sources")
        emit_table(headings, map(_row, found.models))
        _explain(found.models)
    elif not found.problems:
        say("No model matches." if search else "No model is listed. Try `sessiond setup`.")
    for problem in found.problems:
        say(f"{problem.provider} gave no list. {problem.message} {problem.hint}")
    sys.exit(bool(provider and found.problems))


def price(dollars: float | None) -> str | None:
    """Format a price per million tokens."""
    return None if dollars is None else f"{dollars:.2f}" if dollars >= 0.1 else f"{dollars:.3g}"


def _row(model: ModelInfo) -> list[object]:
    is_terminal = sys.stdout.isatty()
    more = "+" if model.price_tiers and is_terminal else ""
    return [
        model.model + (" *" if model.in_use and is_terminal else ""),
        amount(model.context_window),
        amount(model.output_limit),
        *(each and each + more for each in _prices(model)),
        [name for name in _ABILITIES if getattr(model, name)],
        _sources(model),
    ]


def _prices(of: ModelPrices) -> list[str | None]:
    return [price(each) for each in (of.input_price, of.cached_price, of.output_price)]


def _sources(model: ModelInfo) -> str:
    said = {"window": model.sources["context_window"]}
    if model.output_limit:
        said["output"] = model.sources["output_limit"]
    if model.input_price is not None:
        said["prices"] = model.sources["prices"]
    said |= {name: model.sources[name] for name in _ABILITIES if model.sources[name] != "default"}
    by_source: dict[str, list[str]] = {}
    for fact, source in said.items():
        by_source.setdefault(source, []).append(fact)
    return "; ".join(f"{source}: {', '.join(facts)}" for source, facts in by_source.items())


def _explain(shown: list[ModelInfo]) -> None:
    if not sys.stdout.isatty():
        return
    if any(each.in_use for each in shown):
        say("* An agent uses it.")
    if any(each.price_tiers for each in shown):
        say("+ Long requests cost more; --json has the tiers.")
    if any(each.sources["context_window"] == "default" for each in shown):
        say("A default window is a guess, and folds no thread. Unsourced abilities are assumed.")
