"""The `search` command."""

import re
import sys
from collections.abc import Collection, Iterator, Sequence

import click

from sessiond.cli.options import inspecting, json_option, scope_filter_option
from sessiond.cli.render import describe
from sessiond.cli.render.output import (
    counted,
    emit_json,
    emit_table,
    gist,
    say,
    screen_width,
    short_id,
    styled,
)
from sessiond.cli.render.wrapping import wrapped
from sessiond.cli.thread.group import complete_thread, find_thread
from sessiond.core import languages, scripts, search_query, words
from sessiond.core.passages import best_passage
from sessiond.core.text import printable
from sessiond.platform import timezone
from sessiond.protocol.results import HistoryHit

_PASSAGE_CHARS = 280
_PIECE = re.compile(f"[{scripts.UNSPACED}]|{scripts.LETTER}+")


@click.command()
@click.argument("text", nargs=-1, required=True)
@click.option("--identity", help="Whose history.  [default: default, or that of --thread]")
@click.option("--thread", metavar="THREAD", shell_complete=complete_thread, help="Only this one.")
@click.option("--limit", type=click.IntRange(1, 2**30), default=20, show_default=True)
@scope_filter_option
@json_option
def search(
    text: Sequence[str],
    identity: str | None,
    thread: str | None,
    limit: int,
    scope: str | None,
    as_json: bool,
) -> None:
    """Find messages by their words, compacted or not. The best matches come first.

    The last word may be unfinished. To find a phrase, give it in double quotes: '"red kayak"'.
    """
    query = " ".join(text)
    with inspecting() as host:
        thread_id = None if thread is None else find_thread(host, thread).id
        hits = host.search_history(
            query,
            identity=identity,
            thread_id=thread_id,
            limit=limit + 1,
            scope=scope,
            all_scopes=not scope,
        )
        unindexed = host.status().pending_index
    wanted, shown = search_query.parse(query), hits[:limit]
    if as_json:
        emit_json({"hits": shown})
    elif sys.stdout.isatty():
        for hit in shown:
            _emit_hit(hit, wanted.terms)
    else:
        rows = [(h.thread_id, h.id, h.created_at, h.role, h.title, h.text) for h in shown]
        emit_table(("thread", "message", "when", "role", "title", "passage"), rows)
    if wanted.is_empty:
        say("Nothing was searched for: very common words and punctuation are not indexed.")
    elif not hits:
        say("No messages match.")
    elif len(hits) > limit:
        say(f"There are more than {limit:,}; raise --limit to see them.")
    if unindexed:
        newest = counted(unindexed, "new message")
        say(f"The index lacks {newest}; a running daemon adds them.")


def _emit_hit(hit: HistoryHit, terms: Collection[str]) -> None:
    title = gist(hit.title or "(untitled)", 40)
    when = f"{timezone.local(hit.created_at):%Y-%m-%d}"
    describe.emit_heading(
        f"{short_id(hit.thread_id)} · {title} · {hit.role} · {when} · {short_id(hit.id)}"
    )
    passage = printable(best_passage(hit.text, terms, _PASSAGE_CHARS)[1])
    for line in wrapped(passage, screen_width() - 3):
        pieces = marked(line, terms)
        print("   " + "".join(styled(t, bold=True, fg="red") if hot else t for t, hot in pieces))


def marked(text: str, terms: Collection[str]) -> Iterator[tuple[str, bool]]:
    """Split the text into pieces, each with whether the index would match it to a term."""
    end, names = 0, languages.guess(text)
    for piece in _PIECE.finditer(text):
        start, forms = piece.start(), list[str]()
        if scripts.is_unspaced(piece[0]):  # Such a script is indexed in pairs.
            forms += [text[max(0, start - 1) : start + 1], text[start : start + 2]]
        if words.matching(piece[0], terms, names) or any(form in terms for form in forms):
            yield text[end:start], False
            yield piece[0], True
            end = piece.end()
    yield text[end:], False
