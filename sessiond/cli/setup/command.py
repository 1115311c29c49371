"""The `setup` command."""

import sys

import click

from sessiond.cli.commands.keys import read_key
from sessiond.cli.options import is_listening, json_option
from sessiond.cli.render.output import emit, emit_json, say
from sessiond.cli.setup import questions
from sessiond.cli.setup.steps import NOTHING_SAVED, Steps
from sessiond.client.sync import Client
from sessiond.config.paths import Paths
from sessiond.config.resolve import agent_names, resolve_agent
from sessiond.core.errors import SessiondError
from sessiond.operate.setup.draft import Draft


@click.command(context_settings={"allow_extra_args": True})
@click.option("--provider", metavar="NAME", help="A preset or, with --base-url, a name of yours.")
@click.option("--base-url", metavar="URL", help="Its address. Azure needs one.")
@click.option("--key-stdin", is_flag=True, help="Read its key from standard input.")
@click.option("--model", metavar="ID", help="Its id at the provider; or, alone, as provider/id.")
@click.option("--summarizer", metavar="ID", help="A cheaper model of that provider, or `same`.")
@click.option(
    "--embedder", metavar="NAME", help="For recall by meaning, such as `local`; or `none`."
)
@click.option("--no-test", is_flag=True, help="Save without asking the models for a reply.")
@json_option
def setup(
    provider: str | None,
    base_url: str | None,
    key_stdin: bool,
    model: str | None,
    summarizer: str | None,
    embedder: str | None,
    no_test: bool,
    as_json: bool,
) -> None:
    """Connect a hosted or a local model, and make it the default.

    In a terminal, it asks for what the flags leave out. Nothing is saved until the model has
    answered, and a running daemon then uses it at once.
    """
    if click.get_current_context().args:  # click's own error would print what may be a key.
        raise click.UsageError("It takes only flags. A key is asked for, or read with --key-stdin.")
    paths, may_ask = Paths.from_environment(), sys.stdin.isatty()
    if model and not provider and "/" in model:
        provider, _, model = model.partition("/")
    if not may_ask and not (provider and model):
        raise click.UsageError("With no terminal to ask in, give --provider and --model.")
    try:
        draft = Draft(paths, provider, bool(base_url)) if provider else questions.provider(paths)
        is_own_server = not draft.base_url
        if base_url:
            draft.set_base_url(base_url)
        elif is_own_server and may_ask:
            questions.address(draft)
        elif is_own_server:
            raise click.UsageError(f"{draft.provider} needs your resource's address as --base-url.")
        if key_stdin:
            draft.set_key(read_key(f"Key for {draft.provider}"))
        elif may_ask and (draft.needs_key or is_own_server):
            questions.key(draft)

        if embedder is not None:
            draft.set_embedder("" if embedder == "none" else embedder)
        elif may_ask:
            draft.suggest_embedder()

        steps = Steps(draft, may_ask)
        draft.model = (model or "").strip()
        if not draft.model:
            steps.pick_model()
        if summarizer is None and may_ask:
            steps.pick_summarizer()
        elif summarizer != questions.NO_SUMMARIZER:
            draft.summarizer = (summarizer or "").strip()
        if no_test:
            draft.key()
        else:
            steps.test()
    except click.Abort:
        say(f"\n{NOTHING_SAVED}", dim=False)
        sys.exit(1)
    draft.save()
    _report(draft, steps.reply, as_json)


def _report(draft: Draft, reply: str | None, as_json: bool) -> None:
    model = f"{draft.provider}/{draft.model}"
    summarizer = f"{draft.provider}/{draft.summarizer or draft.model}"
    warnings, is_running = _overridden(draft, model), is_listening(draft.paths.socket)
    if is_running:
        warnings += _reload(draft)
    if as_json:
        files = {
            "config": str(draft.paths.config),
            "key_file": draft.new_key and str(draft.keys.file),
        }
        chosen = {"model": model, "summarizer": summarizer, "reply": reply}
        emit_json(chosen | files | {"warnings": warnings})
        return
    say("")
    emit(f"Saved {model} as the default model, in {draft.paths.config}.")
    if summarizer != model:
        emit(f"{summarizer} writes its summaries and memories.")
    if draft.embedder:
        emit(f'Recall goes by meaning too, with embedder = "{draft.embedder}". "" turns that off.')
    if draft.new_key:
        emit(f"The key is in {draft.keys.file}, which only you can read.")
    elif draft.needs_key and draft.keys.source(draft.variable) == "environment":
        say(
            f"The key is only in this shell's {draft.variable}. For a service or an editor, store "
            f"it with `sessiond keys set {draft.provider}`."
        )
    for warning in warnings:
        say(f"warning: {warning}", dim=False)
    if not warnings:
        say(f"{'The running daemon has it too. ' if is_running else ''}Try `sessiond chat`.", False)


def _overridden(draft: Draft, model: str) -> list[str]:
    """Warn of the settings that stand in the way of what was just saved."""
    settings, found = draft.settings(), []
    if (default := resolve_agent(settings, "default").model.name) != model:
        found.append(f"SESSIOND_AGENTS__DEFAULT__MODEL names {default}, and wins. Unset it.")
    for name in agent_names(settings):
        old, new = (resolve_agent(each, name).summarizer for each in (draft.before, settings))
        is_chosen = new.id in (draft.model, draft.summarizer)
        if old.id == new.id and old.provider != new.provider and not is_chosen:
            found.append(
                f"Agent {name!r} would now summarize with {new.name}. To keep {old.name}, set "
                f'summarizer_provider = "{old.provider}" beside its summarizer_model.'
            )
    return found


def _reload(draft: Draft) -> list[str]:
    """Have the running daemon read the files again, and warn if it is no better for that."""
    restart = "Run `sessiond restart`."
    try:
        with Client(draft.paths.socket) as host:
            host.reload()
            default, providers = host.status().default_model, host.list_providers().providers
    except SessiondError as error:
        return [f"The running daemon did not take the change: {error.message} {restart}"]
    if default != resolve_agent(draft.settings(), "default").model.name:
        return [f"The daemon was started with other settings, and still uses {default}. {restart}"]
    if any(p.provider == draft.provider and p.needs_key and not p.has_key for p in providers):
        return [f"The running daemon has no key. Run `sessiond keys set {draft.provider}`."]
    return []
