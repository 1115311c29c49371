"""The `doctor` command."""

from dataclasses import replace
from pathlib import Path

import click

from sessiond.cli.commands.config import file_option
from sessiond.cli.options import json_option
from sessiond.cli.render.output import emit, emit_json
from sessiond.config.paths import Paths


@click.command()
@file_option
@json_option
def doctor(file: Path | None, as_json: bool) -> None:
    """Check the installation, and say how to mend what is wrong.

    It changes nothing and calls no model. Only an error, not a warning, makes it fail.
    """
    from sessiond.operate.doctor import examine

    paths = Paths.from_environment()
    findings = []
    for found in examine(replace(paths, config=file or paths.config)):
        findings.append(found)
        if not as_json:
            emit(f"{found.status:<8} {found.check}: {found.message}", indent=9)
            if found.hint:
                emit(f"{'':<8} {found.hint}")
    if as_json:
        emit_json([found._asdict() for found in findings])
    raise SystemExit(int(any(found.status == "error" for found in findings)))
