"""A group of commands that imports each one's module only when it is used."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import click

from sessiond.cli.render.help_pages import keep_words_whole


class LazyGroup(click.Group):
    """A click group that imports a command's module when the command is first used."""

    def __init__(self, *args: Any, places: Mapping[str, str], **options: Any) -> None:
        """Take each command's `module:attribute` under `sessiond.cli` from `places`."""
        super().__init__(*args, **options)
        self._places = places
        keep_words_whole(self)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *self._places})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # For a name that is not known, click suggests the nearest of those that are loaded.
        known = cmd_name in self.list_commands(ctx)
        for name in {cmd_name} if known else self._places.keys():
            if name not in self.commands:
                module, _, attribute = self._places[name].partition(":")
                self.add_command(getattr(import_module(f"sessiond.cli.{module}"), attribute), name)
                keep_words_whole(self.commands[name])
        return self.commands.get(cmd_name)
