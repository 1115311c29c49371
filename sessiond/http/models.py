"""The names that `model` may have: agents, and providers' models."""

from typing import NamedTuple

from sessiond.config.models import resolve_model
from sessiond.config.resolve import providers_in_use
from sessiond.core.errors import InvalidParams
from sessiond.core.jsontext import Json
from sessiond.core.suggestions import did_you_mean
from sessiond.http import errors
from sessiond.http.caller import Caller


class Target(NamedTuple):
    """What a thread is to run as."""

    agent: str
    model: str | None


async def resolve(call: Caller, app: str, name: str) -> Target:
    """Read a name as an agent's, as `provider/id`, or as the id of a model that is on offer."""
    config = call.host.config
    if name in config.agents.names(app):
        return Target(name, None)
    try:
        return Target("default", resolve_model(config.settings, name).name)
    except InvalidParams:
        pass
    for provider, ids in providers_in_use(config.settings).items():
        if name in ids:
            return Target("default", f"{provider}/{name}")
    offered = await _offered(call)
    if found := next((each for each in offered if each.partition("/")[2] == name), None):
        return Target("default", found)
    raise errors.refusal(
        404,
        "model_not_found",
        f"There is no agent or model {name[:80]!r}.",
        f"{did_you_mean(name, [*config.agents.names(app), *offered], str)}Use `default`, or a name "
        "from /v1/models, or add an agent of that name to the config file.",
        "model",
    )


async def describe_all(call: Caller, app: str) -> list[Json]:
    names = [*call.host.config.agents.names(app), *await _offered(call)]
    return [describe(call, name) for name in names]


def describe(call: Caller, name: str) -> Json:
    owner = name.partition("/")[0] if "/" in name else "sessiond"
    return {
        "id": name,
        "object": "model",
        "created": call.host.started_at // 1000,
        "owned_by": owner,
    }


async def _offered(call: Caller) -> list[str]:
    return [each["model"] for each in (await call("model/list"))["models"]]
