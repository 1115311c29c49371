"""The `browse` command."""

import sys
from typing import Any

import anyio
import click

from sessiond.cli.chat.approval_prompt import from_terminal
from sessiond.cli.chat.turn_display import show_turn
from sessiond.cli.chat.turn_printer import TurnPrinter
from sessiond.cli.options import identity_option
from sessiond.cli.render.output import emit_json, gist, say
from sessiond.client import browsing
from sessiond.client.aio import AsyncClient
from sessiond.core.errors import InvalidParams, SessiondError, error_record
from sessiond.core.sites import Sites
from sessiond.platform.processes import termination_as_interrupt
from sessiond.protocol import events

_TITLE_CHARS, _LINE_CHARS = 80, 300


@click.command()
@click.argument("url")
@click.option("--goal", required=True, help="What to find out or do, with any values to type.")
@click.option(
    "--allow",
    multiple=True,
    metavar="SITE",
    help="Another site that it may visit: example.com, *.example.com or *.",
)
@click.option("--model", metavar="PROVIDER/ID", help="The model that picks each step.")
@click.option("--agent", default=browsing.AGENT, show_default=True)
@identity_option
@click.option("--json", is_flag=True, expose_value=False, hidden=True)
def browse(
    url: str, goal: str, allow: tuple[str, ...], model: str | None, agent: str, identity: str
) -> None:
    """Reach a goal on the web site at URL, and print the outcome as one JSON object."""
    if not goal.strip():
        raise click.UsageError("--goal is empty. Say what to find out or do.")
    try:
        Sites(url, allow)
    except InvalidParams as error:
        raise click.UsageError(str(error)) from None

    printer = _StepPrinter()
    outcome: dict[str, Any] = {
        "status": "failed",
        "answer": "",
        "url": url,
        "thread_id": None,
        "steps": printer.journey.steps,
        "usage": None,
        "warnings": [],
        "error": None,
    }

    async def run() -> None:
        async with AsyncClient(start=True) as host:
            browsing.check_agent(agent, await host.list_agents(app="cli"))
            thread = await host.create_thread(
                agent=agent,
                app="cli",
                model=model,
                identity=identity,
                title=gist(goal, _TITLE_CHARS),
                memory=False,
            )
            outcome["thread_id"] = thread.id
            say(f"Thread {thread.id} opens {url}")
            read = from_terminal if sys.stdin.isatty() else None
            turn = thread.send(browsing.errand(goal, url, allow))
            ended = await show_turn(host, turn, read, printer=printer)
        outcome.update(
            status=ended.status,
            answer=ended.text,
            usage=ended.usage.model_dump(exclude={"prompt_cost_ratio"}),
            warnings=ended.warnings,
            error=ended.error and ended.error.model_dump(mode="json"),
        )

    try:
        with termination_as_interrupt():  # A caller's timeout must not leave a browser clicking.
            anyio.run(run)
    except KeyboardInterrupt:
        outcome["status"] = "cancelled"
        raise
    except SessiondError as error:
        outcome["error"] = error_record(error)
        raise
    finally:  # One object, however it ends.
        emit_json(outcome | {"url": printer.journey.url or url})
    sys.exit(outcome["status"] != "completed")


class _StepPrinter(TurnPrinter):
    """Prints a line on stderr for each step, and for each new address."""

    def __init__(self) -> None:
        super().__init__(quiet=True)
        self.journey = browsing.Journey()

    def show(self, event: events.Event) -> None:
        journey = self.journey
        steps, views, url = len(journey.steps), len(journey.visited), journey.url
        journey.observe(event)
        if len(journey.steps) > steps:
            say(f"{len(journey.steps)}. {gist(journey.steps[-1], _LINE_CHARS)}")
        if url and journey.url != url:
            say(f"   {gist(journey.url or '', _LINE_CHARS)}")
        if len(journey.visited) > views and journey.note:
            say(f"   {gist(journey.note, _LINE_CHARS)}")
