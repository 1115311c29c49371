"""The `decide` command."""

from pathlib import Path

import click

from sessiond.cli.options import identity_option, piped_text, read_text
from sessiond.cli.render.output import emit_json
from sessiond.client.sync import Client


@click.command()
@click.option("--state", required=True, help="Text, @FILE, or @- for standard input.")
@click.option("--question", help="With neither options nor levels, a statement to judge.")
@click.option("--option", "options", multiple=True, metavar="KEY[=TEXT]", help="For a choice.")
@click.option("--level", "levels", multiple=True, help="For a score: the rubric, lowest first.")
@click.option("--model", metavar="decision/API[/ID]", help="Unset: the one under [decisions].")
@identity_option
@click.option("--json", is_flag=True, expose_value=False, hidden=True)
def decide(
    state: str,
    question: str | None,
    options: tuple[str, ...],
    levels: tuple[str, ...],
    model: str | None,
    identity: str,
) -> None:
    """Ask a decision model, and print its answer as one JSON object."""
    if not (question or options or levels):
        raise click.UsageError("Give --option or --level twice or more, or a --question to judge.")
    offered = {key: text or None for key, _, text in (each.partition("=") for each in options)}
    if len(offered) < len(options):
        raise click.UsageError("Two options have the same key.")
    if state.startswith("@"):
        state = piped_text().read() if state == "@-" else read_text(Path(state[1:]).expanduser())
    with Client(start=True) as host:
        decision = host.decide(
            state,
            question or "Which option fits best?",
            options=offered or None,
            levels=levels or None,
            model=model,
            identity=identity,
        )
    emit_json(decision)
