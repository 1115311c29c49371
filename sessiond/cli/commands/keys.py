"""keys set, list and remove. They go through the daemon or, if none runs, straight to the file."""

import sys
from typing import TYPE_CHECKING

import click

from sessiond.cli.options import is_listening, json_option, piped_text
from sessiond.cli.render.output import emit, emit_json, emit_table, fitted, say
from sessiond.config.paths import Paths

if TYPE_CHECKING:
    from sessiond.protocol.results import ProviderInfo, Providers


@click.group()
def keys() -> None:
    """Set, list and remove providers' keys. A running daemon uses the change at once."""


@keys.command("set", context_settings={"allow_extra_args": True})
@click.argument("provider")
@json_option
def set_key(provider: str, as_json: bool) -> None:
    """Store PROVIDER's key. It is asked for unseen, or read from standard input."""
    if click.get_current_context().args:  # click's own error would print it.
        raise click.UsageError(
            "A key is not taken as an argument, where your shell's history would keep it. "
            "Leave it out to be asked for it, or pipe it in."
        )
    listed = _listed()
    if not any(each.provider == provider and each.needs_key for each in listed.providers):
        _save(provider, "")  # It is refused with the reason, before anything is asked for.
    now = _save(provider, read_key(f"Key for {provider}"))
    if as_json:
        emit_json(now)
    else:
        emit(f"Saved as {now.key_variable} in {listed.key_file}.")


@keys.command("list")
@json_option
def list_keys(as_json: bool) -> None:
    """List the providers, and where each one's key comes from. No key is shown."""
    listed = _listed()
    if as_json:
        emit_json(listed)
        return
    emit_table(
        ("provider", "in use", "variable", "key"),
        (
            (each.provider, "yes" if each.in_use else None, each.key_variable, _state(each))
            for each in listed.providers
        ),
    )
    say(f"The file is {listed.key_file}.")
    for warning in listed.warnings:
        say(f"warning: {warning}", dim=False)


@keys.command()
@click.argument("provider")
@json_option
def remove(provider: str, as_json: bool) -> None:
    """Remove PROVIDER's key from the file."""
    listed = _listed()
    was_kept = any(e.provider == provider and e.key_source == "file" for e in listed.providers)
    now = _save(provider, None)
    if as_json:
        emit_json(now)
    elif was_kept:
        emit(f"Removed {now.key_variable} from {listed.key_file}.")
    else:
        emit(f"{now.key_variable} is not in {listed.key_file}.")
    if now.key_source == "environment":
        say(f"{now.key_variable} is set in the environment, so that key is used.", dim=False)


def read_key(question: str, if_empty: str | None = None) -> str:
    """Ask for a key without showing it or, if standard input is no terminal, read it there."""
    if not sys.stdin.isatty():
        return piped_text().read()
    question += f" (hidden; {if_empty})" if if_empty else " (hidden)"
    question = fitted(question, sys.stderr)
    return str(click.prompt(question, "", hide_input=True, show_default=False, err=True))


def _state(info: "ProviderInfo") -> str:
    if not info.needs_key:
        return "not needed"
    return info.problem or (f"from the {info.key_source}" if info.has_key else "not set")


def _listed() -> "Providers":
    paths = Paths.from_environment()
    if is_listening(paths.socket):
        from sessiond.client.sync import Client

        with Client(paths.socket) as host:
            return host.list_providers()
    from sessiond.config import provider_keys
    from sessiond.config.keys import Keys
    from sessiond.config.load import load_settings

    return provider_keys.describe_all(load_settings(paths.config), Keys.read(paths.keys))


def _save(provider: str, key: str | None) -> "ProviderInfo":
    paths = Paths.from_environment()
    if is_listening(paths.socket):
        from sessiond.client.sync import Client

        with Client(paths.socket) as host:
            return host.remove_key(provider) if key is None else host.set_key(provider, key)
    from sessiond.config import provider_keys
    from sessiond.config.keys import Keys
    from sessiond.config.load import load_settings

    settings, kept = load_settings(paths.config), Keys(paths.keys)
    kept.save(provider_keys.variable_of(settings, provider), key)
    return provider_keys.describe(settings, kept, provider)
