"""thread show, generations, turns, context and tree."""

from collections.abc import Iterator

import click

from sessiond.cli.options import inspecting, json_option
from sessiond.cli.render import describe
from sessiond.cli.render.output import counted, emit, emit_json, gist, short_id
from sessiond.cli.thread.group import Count, find_thread, thread_argument
from sessiond.client.sync import Client
from sessiond.core.errors import NotFound
from sessiond.protocol.results import ThreadInfo

full_option = click.option("--full", is_flag=True, help="Do not shorten tool calls and results.")


@click.command()
@thread_argument
@click.option("--generation", type=Count, help="What the model saw in this generation.")
@full_option
@json_option
def show(thread_id: str | None, generation: int | None, full: bool, as_json: bool) -> None:
    """Print a thread's messages."""
    with inspecting() as host:
        messages = find_thread(host, thread_id).read(generation=generation)
    if as_json:
        emit_json({"messages": messages})
    else:
        describe.emit_messages(messages, full)


@click.command()
@thread_argument
@json_option
def generations(thread_id: str | None, as_json: bool) -> None:
    """List a thread's generations, with a receipt for each compaction."""
    with inspecting() as host:
        found = find_thread(host, thread_id).generations()
    if as_json:
        emit_json({"generations": found})
    else:
        describe.emit_generations(found)


@click.command()
@thread_argument
@json_option
def turns(thread_id: str | None, as_json: bool) -> None:
    """List a thread's turns, with their times, cost and recall.

    "text ms" and "tool ms" are the times to the first text and the first tool call. "prompt" is
    the share of the cost that went on the fixed prefix: tools, instructions and memory block.
    """
    with inspecting() as host:
        found = find_thread(host, thread_id).turns()
    if as_json:
        emit_json({"turns": found})
    else:
        describe.emit_turns(found)


@click.command()
@thread_argument
@click.option("--request", is_flag=True, help="Print only the body that the provider would get.")
@json_option
def context(thread_id: str | None, request: bool, as_json: bool) -> None:
    """Show what fills the next request, and what sending it would cost."""
    with inspecting() as host:
        found = find_thread(host, thread_id).context()
    if request:
        emit_json(found.request)
    else:
        (emit_json if as_json else describe.emit_context)(found)


@click.command()
@thread_argument
@json_option
def tree(thread_id: str | None, as_json: bool) -> None:
    """Show the forks and sub-agents around a thread, from its oldest ancestor down."""
    with inspecting() as host:
        named = find_thread(host, thread_id).get()
        family = list(_descend(host, _ancestor(host, named)))
    if as_json:
        fields = set(ThreadInfo.model_fields)
        return emit_json(
            {"threads": [each.model_dump(mode="json", include=fields) for _, each in family]}
        )
    for lines, each in family:
        kind = "sub-agent, " if each.parent_id else "fork, " if each.forked_from else ""
        facts = f"{kind}{counted(each.message_count, 'message')}"
        if each.archived:
            facts += ", archived"
        title = gist(each.title or "(untitled)", 60)
        line = f"{lines}{short_id(each.thread_id)}  {title}  ({facts})"
        if each.thread_id == named.thread_id:
            emit(f"{line}  <", indent=len(lines) + 2, bold=True)
        else:
            emit(line, indent=len(lines) + 2)
    return None


def _ancestor(host: Client, thread: ThreadInfo) -> ThreadInfo:
    seen = {thread.thread_id}  # An imported file may claim anything, a circle included.
    while (above := thread.parent_id or thread.forked_from) and above not in seen:
        seen.add(above)
        try:
            found = host.thread(above).get()
        except NotFound:  # A fork outlives its source.
            break
        if found.identity != thread.identity:
            break
        thread = found
    return thread


def _descend(host: Client, root: ThreadInfo) -> Iterator[tuple[str, ThreadInfo]]:
    """Yield each thread before its children, with the tree lines that lead to it."""
    stack, seen = [("", "", root)], {root.thread_id}
    while stack:
        lines, indent, thread = stack.pop()
        yield lines, thread
        below = [
            *host.list_threads(identity=root.identity, parent_id=thread.thread_id),
            *host.list_threads(identity=root.identity, forked_from=thread.thread_id),
        ]
        children = {each.thread_id: each for each in below if each.thread_id not in seen}
        seen.update(children)
        newest_first = sorted(children.values(), key=lambda each: each.created_at, reverse=True)
        for number, child in enumerate(newest_first):
            twig, stem = ("├─ ", "│  ") if number else ("└─ ", "   ")
            stack.append((indent + twig, indent + stem, child))
