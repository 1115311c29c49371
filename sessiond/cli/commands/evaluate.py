"""The `eval` command."""

import sys
from pathlib import Path
from statistics import mean
from typing import Any

import click

from sessiond.cli.options import json_option, read_text
from sessiond.cli.render.output import counted, emit, emit_json, emit_table, say
from sessiond.client.sync import Client
from sessiond.core.usage import known_sum
from sessiond.evals.cases import BrowseCase, GameCase, PromptCase, RailCase, read_cases
from sessiond.evals.running import Runner
from sessiond.evals.thresholds import by_threshold
from sessiond.platform.terminal import split

Results = list[dict[str, Any]]


@click.command("eval")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--agent", default="default", show_default=True)
@click.option("--app", help="The app whose agent it is.")
@click.option("--model", metavar="PROVIDER/ID", help="In place of the agent's or the rail's.")
@click.option("--environment", metavar="COMMAND", type=split, help="Plays the `seed` cases.")
@json_option
def evaluate(
    file: Path,
    agent: str,
    app: str | None,
    model: str | None,
    environment: list[str] | None,
    as_json: bool,
) -> None:
    """Run a FILE of cases. Fails if a prompt or a goal does, or if a model gave no answer."""
    cases = read_cases(read_text(file), str(file))
    if any(isinstance(case, GameCase) for case in cases) and not environment:
        raise click.UsageError("Cases with a `seed` need --environment.")
    prompts: Results = []
    rails: Results = []
    games: Results = []
    goals: Results = []
    with (
        Client(start=True) as host,
        click.progressbar(cases, file=sys.stderr, hidden=not sys.stderr.isatty()) as progress,
    ):
        runner = Runner(host, agent, app, model)
        for case in cases:
            runner.check(case)
        for case in progress:
            if isinstance(case, PromptCase):
                prompts.append(runner.prompt(case))
            elif isinstance(case, RailCase):
                rails.append(runner.rail(case))
            elif isinstance(case, BrowseCase):
                goals.append(runner.browse(case))
            else:
                games.append(runner.game(case, environment or ()))
    thresholds = by_threshold(rails)
    if as_json:
        found = {"prompts": prompts, "rails": rails, "thresholds": thresholds, "games": games}
        emit_json(found | {"goals": goals})
    else:
        _emit(prompts, thresholds, games)
        _emit_goals(goals)
    if outages := [result["outage"] for result in rails if result["probability"] is None]:
        say(f"{counted(len(outages), 'rail case')} got no answer ({outages[0]}), and are left out.")
    errors = [result["error"] for result in (*games, *goals) if result["error"]]
    for error in dict.fromkeys(errors):
        say(f"error: {error}")
    sys.exit(bool(outages or errors or not all(result["passed"] for result in (*prompts, *goals))))


def _emit(prompts: Results, thresholds: Results, games: Results) -> None:
    if prompts:
        emit_table(("case", "result"), [(r["name"], r["failures"] or "passed") for r in prompts])
        emit(f"{sum(r['passed'] for r in prompts)} of {len(prompts)} passed; {_cost(prompts)}")
    if thresholds:
        emit_table(list(thresholds[0]), [list(row.values()) for row in thresholds])
    if games:
        columns = ("name", "score", "steps", "seconds", "status")
        emit_table(("case", *columns[1:]), [[game[name] for name in columns] for game in games])
        means = (f"{name} {mean(game[name] for game in games):.2f}" for name in columns[1:4])
        emit(f"Means: {', '.join(means)}; {_cost(games)}")


def _emit_goals(goals: Results) -> None:
    if goals:
        columns = ("steps", "seconds", "tokens", "chat_tokens")
        rows = [[g["name"], *(g[c] for c in columns), g["failures"] or "passed"] for g in goals]
        emit_table(("case", *columns, "result"), rows)
        emit(f"{sum(goal['passed'] for goal in goals)} of {len(goals)} passed; {_cost(goals)}")


def _cost(results: Results) -> str:
    total = known_sum([result["cost"] for result in results])
    return "cost unknown" if total is None else f"${total:.4f} in all"
