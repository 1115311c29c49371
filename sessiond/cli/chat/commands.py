"""The `chat` and `ask` commands."""

import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
import click

from sessiond.cli.chat.approval_prompt import from_terminal
from sessiond.cli.chat.attachments import content_of, read_file
from sessiond.cli.chat.repl import Chat
from sessiond.cli.chat.thread_choice import find_thread
from sessiond.cli.chat.turn_display import show_turn
from sessiond.cli.chat.turn_options import parse_options, read_schema
from sessiond.cli.options import identity_option, json_option, piped_text
from sessiond.cli.render.output import emit_json, say
from sessiond.client.aio import AsyncClient
from sessiond.client.thread import AsyncThread
from sessiond.core.errors import NotFound, SessiondError, error_record
from sessiond.core.text import title_of

_ONLY_WHEN_NEW = ("scope", "isolated", "instructions", "ephemeral")


def _thread_options(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        click.option(
            "--resume",
            "--thread",
            "resume",
            is_flag=False,
            flag_value="",
            metavar="[THREAD]",
            help="Go on with this thread, or with the last one.",
        ),
        click.option("--model", metavar="PROVIDER/ID", help="Such as ollama/llama3.2."),
        click.option(
            "--option",
            "turn_options",
            multiple=True,
            metavar="NAME=VALUE",
            callback=parse_options,
            help="For each turn, such as temperature=0.2 or reasoning_effort=low.",
        ),
        click.option("--agent", default="default", show_default=True),
        click.option("--scope", help="The project that a new thread is in."),
        click.option("--isolated", is_flag=True, help="A new thread sees only its scope."),
        click.option("--instructions", help="For a new thread, after the agent's."),
        click.option(
            "--no-learn",
            "learn",
            is_flag=True,
            callback=lambda context, option, given: not given,
            help="Learn no memories from a new thread.",
        ),
        click.option("--ephemeral", is_flag=True, help="Keep nothing: wipe the thread at the end."),
        identity_option,
    )
    for option in reversed(options):
        command = option(command)
    return command


async def _open(host: AsyncClient, resume: str | None, options: dict[str, Any]) -> AsyncThread:
    """Create a thread with `options`, or find the one to resume."""
    if resume is None:
        return await host.create_thread(**options)
    given = [name for name in _ONLY_WHEN_NEW if options[name]]
    if not options["learn"]:
        given.append("no-learn")
    if given:
        raise click.UsageError(
            f"--{given[0]} is for a new thread. `sessiond thread set` changes an old one."
        )
    thread = await find_thread(host, resume, options["identity"])
    if options["agent"] != "default" and (own := (await thread.get()).agent) != options["agent"]:
        say(f"--agent is for a new thread, so this one keeps {own!r}. `thread set` changes that.")
    if options["model"]:
        await thread.update(model=options["model"])
    return thread


@asynccontextmanager
async def _deleting_after(threads: Sequence[AsyncThread]) -> AsyncIterator[None]:
    """Delete the threads, however the block ends."""
    try:
        yield
    finally:
        with anyio.CancelScope(shield=True):
            for thread in threads:
                with suppress(NotFound):
                    await thread.delete()


@click.command()
@_thread_options
def chat(resume: str | None, turn_options: dict[str, Any], **options: Any) -> None:
    """Talk with a model, starting the daemon if need be. Piped input is read line by line."""
    options["app"] = "cli"

    async def run() -> bool:
        async with AsyncClient(start=True) as host:
            session = Chat(host, await _open(host, resume, options), options, turn_options)
            async with _deleting_after(session.temporary):
                await session.run()
            return session.failed

    sys.exit(anyio.run(run) and not sys.stdin.isatty())


@click.command()
@click.argument("words", metavar="[TEXT]...", nargs=-1)
@_thread_options
@click.option("--edit", is_flag=True, help="With --resume: replace the last message.")
@click.option("--regenerate", is_flag=True, help="With --resume: answer the last message again.")
@click.option("--steer", is_flag=True, help="With --resume: hand it to the turn that is running.")
@click.option(
    "--attach",
    multiple=True,
    type=click.Path(path_type=Path),
    help="An image, PDF, Word or text file.",
)
@click.option(
    "--schema",
    type=click.Path(path_type=Path),
    help="A file with a JSON Schema. The answer must fit it, and is printed as JSON.",
)
@json_option
def ask(
    words: tuple[str, ...],
    resume: str | None,
    edit: bool,
    regenerate: bool,
    steer: bool,
    attach: tuple[Path, ...],
    schema: Path | None,
    turn_options: dict[str, Any],
    as_json: bool,
    **options: Any,
) -> None:
    """Ask once and print the answer. With no TEXT, or for a "-" in it, read standard input."""
    if (edit or regenerate or steer) and resume is None:
        raise click.UsageError("--edit, --regenerate and --steer need --resume.")
    if edit + regenerate + steer > 1:
        raise click.UsageError("Give only one of --edit, --regenerate and --steer.")
    if regenerate and (words or attach):
        raise click.UsageError("--regenerate takes no text and no file.")
    if not words and not regenerate and not sys.stdin.isatty():
        words = ("-",)
    text = " ".join(f"\n{piped_text().read()}" if word == "-" else word for word in words).strip()
    if not text and not regenerate:
        raise click.UsageError("Give the text to send, or pipe it in.")
    if schema:
        turn_options["output_schema"] = read_schema(schema)
    wants_output, chosen = turn_options.get("output_schema") is not None, turn_options or None
    read = from_terminal if sys.stdin.isatty() else None
    known: dict[str, str | None] = {"thread_id": None}

    async def run() -> bool:
        content = content_of(text, [read_file(path).part for path in attach])
        async with AsyncClient(start=True) as host:
            thread = await _open(host, resume, options | {"app": "cli", "title": title_of(text)})
            if as_json:  # A caller that gives up waiting can still find the answer.
                say(f"(thread {thread.id})")
                known["thread_id"] = thread.id
            if regenerate:
                turn = thread.regenerate(options=chosen)
            elif edit:
                turn = thread.edit(content, options=chosen)
            else:
                turn = thread.send(content, on_busy="steer" if steer else "queue", options=chosen)
            async with _deleting_after([thread] if options["ephemeral"] else []):
                ended = await show_turn(host, turn, read, quiet=as_json or wants_output)
            if as_json:
                emit_json(ended.model_dump(mode="json", exclude={"type", "seq"}))
            elif wants_output and ended.status == "completed":
                emit_json(ended.output)
            return ended.status != "completed"

    try:
        sys.exit(anyio.run(run))
    except SessiondError as error:
        if as_json:  # One object, however it ends.
            why = error_record(error)
            emit_json(known | {"status": "failed", "text": "", "error": why})
        raise
