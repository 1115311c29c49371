"""Prints the events of a turn. A kind of event that is not named here prints nothing."""

import sys
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from sessiond.bridges.progress import remark
from sessiond.cli.render import describe
from sessiond.cli.render.output import has_style, say
from sessiond.core.text import printable
from sessiond.protocol import events, results

if TYPE_CHECKING:
    from rich.progress import Progress

    from sessiond.cli.render.streaming import StreamedText

_REASONING_MARGIN = "┊ "


class TurnPrinter:
    """Prints a turn's reply, reasoning, remarks and model-loading progress.

    A terminal gets Markdown as it streams. A pipe gets each message's own text once it is whole,
    since text there cannot be taken back after a retry.
    """

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._live = sys.stdout.isatty() and not quiet
        self._reply: StreamedText | None = None
        self._reasoning: StreamedText | None = None
        self._bar: Progress | None = None
        self._stage = ""
        self._closing = ExitStack()

    def show(self, event: events.Event) -> None:
        match event:
            case events.ModelLoading():
                self._show_loading(event)
            case events.TextDelta() if self._live:
                self._write_reply(event.text)
            case events.ReasoningDelta() if self._live and sys.stderr.isatty():
                self._write_reasoning(event.text)
            case events.TextReset():
                was_shown = self._reply is not None
                self._end_message()
                if was_shown:
                    say("(that reply was dropped)")
            case events.MessageAdded(message=message) if message.role == "assistant":
                self._finish(message)
            case events.MessageAdded(message=message) if (
                message.role == "tool" and not message.withheld
            ):
                self._name_extras(message)
            case events.ApprovalRequested():
                self.pause()
            case events.ApprovalResolved() if event.outcome != "cancelled":  # The turn will say so.
                self._remark(event.outcome)
            case _ if said := remark(event):
                self._remark(said)

    def pause(self) -> None:
        """Leave the cursor at the start of a clean line."""
        self._closing.close()
        self._bar = None
        for text in filter(None, (self._reasoning, self._reply)):
            text.flush()

    def _finish(self, message: results.Message) -> None:
        self._end_message()
        if message.text and not self._live and not self._quiet:
            print(printable(message.text).removesuffix("\n"), flush=True)
        self._name_extras(message)
        if message.attachments:
            say(f"To save it: sessiond attachment {message.attachments[0].attachment_id} -o FILE")
        for call in message.tool_calls:
            say(f"(using {call.name})")

    def _name_extras(self, message: results.Message) -> None:
        for line in describe.extras(message):
            self.pause()
            say(line, indent=4)

    def _end_message(self) -> None:
        self.pause()
        self._reply = self._reasoning = None

    def _write_reply(self, text: str) -> None:
        if self._bar or self._reasoning:
            self.pause()
        if self._reasoning:
            self._reasoning = None
            say("")
        if self._reply is None:
            from sessiond.cli.markdown.blocks import MarkdownReader
            from sessiond.cli.render.streaming import StreamedText

            reader = partial(MarkdownReader, styles=has_style(sys.stdout))
            self._reply = StreamedText(sys.stdout, reader)
        self._reply.write(text)

    def _write_reasoning(self, text: str) -> None:
        if self._reasoning is None and not (text := text.lstrip()):
            return
        if self._bar or self._reasoning is None:
            self.pause()
        if self._reasoning is None:
            from sessiond.cli.markdown.inline import DIM
            from sessiond.cli.render.streaming import PlainReader, StreamedText

            reader = partial(PlainReader, margin=_REASONING_MARGIN, style=DIM)
            self._reasoning = StreamedText(sys.stderr, reader)
        self._reasoning.write(text)

    def _remark(self, text: str) -> None:
        self.pause()
        say(f"({text})")

    def _show_loading(self, event: events.ModelLoading) -> None:
        label = remark(event) or ""
        if not sys.stderr.isatty():
            if event.stage != self._stage:
                say(f"({label})")
            self._stage = event.stage
            return
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        if self._bar is None or event.stage != self._stage:
            self.pause()
            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._bar, self._stage = self._closing.enter_context(bar), event.stage
            self._bar.add_task(escape(label), total=None)
        self._bar.update(self._bar.task_ids[0], completed=event.done, total=event.total or None)
