"""completion and schema, which describe the commands and the protocol to other programs."""

import click
from click.shell_completion import get_completion_class

from sessiond.cli.render.output import emit_json


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, flags and thread ids.

    \b
    bash  eval "$(sessiond completion bash)"
    zsh   eval "$(sessiond completion zsh)"
    fish  sessiond completion fish | source
    """
    completer = get_completion_class(shell)
    assert completer
    print(completer(context.find_root().command, {}, "sessiond", "_SESSIOND_COMPLETE").source())


@click.command()
def schema() -> None:
    """Print the RPC protocol as an OpenRPC document."""
    from sessiond.server.handlers import METHODS
    from sessiond.server.openrpc import document

    emit_json(document(METHODS))
