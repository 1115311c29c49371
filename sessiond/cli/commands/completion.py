"""completion"""

import click
from click.shell_completion import get_completion_class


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
