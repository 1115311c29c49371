"""The questions that `sessiond setup` asks in a terminal."""

import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

import click

from sessiond.cli.commands.keys import read_key
from sessiond.cli.commands.models import price
from sessiond.cli.render.output import amount, fitted, say, say_table
from sessiond.config import provider_keys
from sessiond.config.env_file import visible
from sessiond.config.load import load_settings
from sessiond.config.paths import Paths
from sessiond.config.presets import LOCAL, PRESETS
from sessiond.core.errors import InvalidParams
from sessiond.core.secrets import mask_secrets
from sessiond.operate.setup.draft import Draft
from sessiond.operate.setup.shortlist import Offered, for_chat, has_window
from sessiond.protocol.results import ModelInfo

T = TypeVar("T")

NO_SUMMARIZER = "same"
_OTHER = "other"
_PAGE = 12
_KEY_PAGES = {
    "openai": "https://platform.openai.com/api-keys",
    "anthropic": "https://console.anthropic.com/settings/keys",
    "openrouter": "https://openrouter.ai/keys",
    "deepseek": "https://platform.deepseek.com/api_keys",
    "gemini": "https://aistudio.google.com/apikey",
    "mistral": "https://console.mistral.ai",
    "groq": "https://console.groq.com/keys",
    "xai": "https://console.x.ai",
}


def provider(paths: Paths) -> Draft:
    settings = load_settings(paths.config)
    variables = provider_keys.variables(settings)
    kinds = {
        name: "hosted; needs a key" if variables[name] else "on this machine"
        for name in PRESETS
        if name != LOCAL
    }
    kinds |= {name: "in your config file" for name in settings.providers if name != LOCAL}
    kinds.setdefault(_OTHER, "any server that speaks OpenAI's API")
    say_table(("#", "provider", ""), ((n, *each) for n, each in enumerate(kinds.items(), 1)))

    def chosen() -> Draft:
        typed = _line("Provider")
        name = _numbered(typed, list(kinds)) or typed
        if name.lower() != _OTHER or _OTHER in variables:
            return Draft(paths, name)
        return _until_valid(lambda: Draft(paths, _line("A name for it", "custom"), is_new=True))

    return _until_valid(chosen)


def address(draft: Draft) -> None:
    example = "https://NAME.openai.azure.com" if draft.preset == "azure" else "http://HOST:PORT/v1"
    question = "Address" if draft.base_url else f"Address, such as {example}"
    _until_valid(lambda: draft.set_base_url(_line(question, draft.base_url or None)))


def key(draft: Draft) -> None:
    """Ask for a key. An empty answer keeps the one that there is, if any."""
    source, enter = draft.keys.source(draft.variable), None
    if not draft.needs_key:
        enter = "Enter for none"
    elif draft.new_key:
        enter = "Enter keeps the one you gave"
    elif source:
        enter = "Enter keeps the stored one" if source == "file" else f"Enter uses {draft.variable}"
    if not source and draft.preset in _KEY_PAGES:
        say(f"Keys are made at {_KEY_PAGES[draft.preset]}")

    def take() -> None:
        if (pasted := read_key(f"Key for {draft.provider}", enter)).strip() or not enter:
            draft.set_key(pasted)

    _until_valid(take)


def model(question: str, offered: Offered, shown: Sequence[str], default: str | None) -> str:
    """Have a model picked by its number or id. Other text searches all that are offered."""
    _show(offered, shown)
    searched = None
    while True:
        typed = _line(question, default)
        if mask_secrets(typed) != typed:
            say("That looks like a key, and not like a model.", dim=False)
        elif typed in (*offered, default, searched, NO_SUMMARIZER) or not offered:
            return typed
        elif picked := _numbered(typed, shown[:_PAGE]):
            return picked
        else:
            words, searched = typed.casefold().split(), typed
            if found := [
                name for name in for_chat(offered) if all(w in name.casefold() for w in words)
            ]:
                _show(offered, shown := found)
            else:
                say("No listed model matches. Type it again to use it as an id anyway.", dim=False)


def remedy(choices: Sequence[str], default: str) -> str:
    """Ask what to do after a failure. A choice's first letter is enough."""
    while True:
        typed = _line(f"What next? ({', '.join(choices)})", default).lower()
        if found := [each for each in choices if each.startswith(typed)]:
            return found[0]


def _show(offered: Offered, ids: Sequence[str]) -> None:
    if ids:
        rows = ((n, name, *_facts(offered[name])) for n, name in enumerate(ids[:_PAGE], 1))
        say_table(("#", "model", "window", "$/M in", "$/M out", ""), rows)
    if len(offered) > len(ids[:_PAGE]):
        say(f"Type a number, an id, or words to search all {len(offered):,}.")


def _facts(info: ModelInfo) -> list[str | None]:
    window = amount(info.context_window) if has_window(info) else None
    remark = "" if info.tools else "no tools"
    return [window, price(info.input_price), price(info.output_price), remark]


def _numbered(typed: str, names: Sequence[str]) -> str | None:
    return {str(number): name for number, name in enumerate(names, 1)}.get(typed)


def _line(question: str, default: str | None = None) -> str:
    asked = fitted(f"{question} [{default}]" if default else question, sys.stderr)
    while not (
        typed := visible(click.prompt(asked, default, show_default=False, err=True)).strip()
    ):
        pass
    return typed


def _until_valid(ask: Callable[[], T]) -> T:
    while True:
        try:
            return ask()
        except InvalidParams as error:
            say(str(error), dim=False)
