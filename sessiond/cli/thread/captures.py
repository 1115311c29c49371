"""The `thread captures` command."""

import sys

import click

from sessiond.cli.options import inspecting, json_option
from sessiond.cli.render.output import counted, emit, emit_json, gist, say, short_id
from sessiond.cli.thread.group import find_thread, thread_argument
from sessiond.core.errors import NotFound
from sessiond.core.text import printable
from sessiond.protocol.results import Capture

_number = click.IntRange(min=1)


@click.command()
@thread_argument
@click.option("--request", type=_number, metavar="N", help="Print only this one's exact request.")
@click.option("--response", type=_number, metavar="N", help="Print only this one's raw reply.")
@json_option
def captures(thread_id: str | None, as_json: bool, **bodies: int | None) -> None:
    """Show a thread's last requests, and where each first differs from the one before.

    Turn it on with `sessiond thread set --capture`.
    """
    with inspecting() as host:
        thread = find_thread(host, thread_id)
        found, is_on = thread.captures(), thread.get().capture
    if wanted := {name: number for name, number in bodies.items() if number}:
        if max(wanted.values()) > len(found):
            raise NotFound(f"It has {counted(len(found), 'capture')}.", "List them first.")
        for name, number in wanted.items():
            body = getattr(found[number - 1], name)
            sys.stdout.buffer.write(
                (f"{printable(body)}\n" if sys.stdout.isatty() else body).encode()
            )
    elif as_json:
        emit_json({"captures": found})
    elif not found:
        turn_on = f"Turn it on with `sessiond thread set {short_id(thread.id)} --capture`."
        say(f"Nothing has been captured. {'Take a turn first.' if is_on else turn_on}")
    else:
        for number, capture in enumerate(found, 1):
            _emit(number, capture)


def _emit(number: int, capture: Capture) -> None:
    outcome = f"HTTP {capture.status}" if capture.status else "no reply"
    emit(
        f"{number}. {capture.sent_at.astimezone():%H:%M:%S} {capture.model}, generation "
        f"{capture.generation}: sent {counted(capture.request_bytes, 'byte')}, {outcome}",
        bold=True,
    )
    if (differs := capture.difference) is None:
        if number > 1:
            emit(f"   It is the same as {number - 1}.")
    elif differs.only_adds:
        emit(f"   It only adds to {number - 1}, from {differs.path}.")
    else:
        emit(f"   It first differs from {number - 1} at {differs.path}:")
        for sign, text, colour in (("-", differs.before, "red"), ("+", differs.after, "green")):
            if text is not None:
                emit(f"   {sign} {gist(text, 200)}", indent=5, fg=colour)
    if capture.status and capture.status >= 300:
        emit(f"   {gist(capture.response, 200)}", indent=3)
