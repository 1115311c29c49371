"""Takes the four snapshots of the public interface. Run it to record them."""

import argparse
import json
import sys
import typing
from pathlib import Path

import sessiond
from sessiond import plugins, testing
from sessiond.cli import root
from sessiond.config.settings import Settings
from sessiond.core import errors
from sessiond.protocol import events, rpc
from sessiond.protocol.results import Result
from sessiond.server.handlers import METHODS
from tests.compat import commands, facts, models, signatures

FOLDER = Path(__file__).with_name("snapshots")
IF_MEANT = "If that is meant, record it with `make snapshots ARGS=--breaking`."


def _rpc():
    found = {"protocol": {"fixed": {"version": rpc.PROTOCOL}}}
    for name, method in METHODS.items():
        result = typing.get_type_hints(method.handler)["return"]
        result = Result if result is type(None) else result
        found[name] = {}
        found |= models.of_type(f"{name} params", method.params, is_input=True)
        found |= models.of_type(f"{name} result", result, is_input=False)
    for name, event in events._BY_TYPE.items():
        found |= models.of_type(f"event {name}", event, is_input=False)
        found[f"event {name}"]["fixed"] = {"durable": event.durable}
    for error in vars(errors).values():
        if isinstance(error, type) and issubclass(error, errors.SessiondError):
            fixed = {"code": error.code, "retryable": error.retryable}
            found[f"error {error.kind}"] = {"fixed": fixed}
    return found


def _python():
    exported = signatures.of_module("sessiond", sessiond)
    exported |= signatures.of_module("sessiond.testing", testing)
    return exported | signatures.of_module("sessiond.plugins", plugins)


SURFACES = {
    "rpc": _rpc,
    "cli": lambda: commands.of_command("sessiond", root),
    "settings": lambda: models.of_type("settings", Settings, is_input=True),
    "python": _python,
}


def recorded(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--breaking", action="store_true", help="record breaking changes too")
    now = {name: take() for name, take in SURFACES.items()}
    if not parser.parse_args().breaking:
        broken = [line for name in now for line in facts.breaks(recorded(name), now[name])]
        if broken:
            sys.exit("\n".join(["Nothing was recorded. These break users:", *broken, IF_MEANT]))
    for name, found in now.items():
        (FOLDER / f"{name}.json").write_text(facts.written(found))
        print(f"Recorded {len(found):,} facts of {name}.")


if __name__ == "__main__":
    main()
