"""Makes click's help and its usage errors wrap between words."""

import io
from collections.abc import Iterable

import click

from sessiond.cli.render.output import say
from sessiond.core.suggestions import near_names

_FIRM_HYPHEN = "\u2011"


class _Formatter(click.HelpFormatter):
    """Hides hyphens from click's wrapping, which would end a line inside `--dry-run`."""

    def write_usage(self, prog: str, args: str = "", prefix: str | None = None) -> None:
        super().write_usage(prog, _firm(args), prefix)

    def write_text(self, text: str) -> None:
        super().write_text(_firm(text))

    def write_dl(
        self, rows: Iterable[tuple[str, str]], col_max: int = 30, col_spacing: int = 2
    ) -> None:
        super().write_dl([(term, _firm(text)) for term, text in rows], col_max, col_spacing)

    def getvalue(self) -> str:
        return super().getvalue().replace(_FIRM_HYPHEN, "-")


class _Context(click.Context):
    """A context whose help keeps words whole."""

    formatter_class = _Formatter


def keep_words_whole(command: click.Command) -> None:
    """Have a command, and those under it that are loaded, use this module's formatter."""
    command.context_class = _Context
    for each in command.commands.values() if isinstance(command, click.Group) else ():
        keep_words_whole(each)


def say_error(error: click.ClickException) -> None:
    """Print one of click's errors, wrapped and defused. Only near names are suggested."""
    if typed := getattr(error, "option_name", None) or getattr(error, "command_name", None):
        vars(error)["possibilities"] = near_names(typed, vars(error).get("possibilities") or ())
    error.show(text := io.StringIO())
    say(text.getvalue().removesuffix("\n"), dim=False)


def _firm(text: str) -> str:
    return text.replace("-", _FIRM_HYPHEN)
