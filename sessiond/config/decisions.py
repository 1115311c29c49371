"""Works out a decision model from its name: `decision/API[/MODEL]`, or `decision/default`."""

from dataclasses import dataclass
from typing import get_args
from urllib.parse import urlsplit

from sessiond.config.models import Model, is_http_url, resolve_model
from sessiond.config.presets import DECISION
from sessiond.config.settings import DecisionApi, DecisionSettings, ProviderSettings, Settings
from sessiond.core import user_patterns
from sessiond.core.errors import InvalidParams

DEFAULT = f"{DECISION}/default"
AS_RERANKER = "decisions"

_HOSTED = "https://api.typesafe.ai/v1/systemone"
_BY_HOST = {
    "api.typesafe.ai": ("jev-1.13.0", "TYPESAFE_API_KEY"),
    "openrouter.ai": ("typesafe/jev-1.13", "OPENROUTER_API_KEY"),
}


@dataclass(frozen=True)
class Decider:
    """A resolved decision model: its name, its API and its settings."""

    name: str
    api: str
    settings: DecisionSettings
    model: Model | None = None
    """What it calls. A baseline calls nothing."""


def resolve_decider(settings: Settings, name: str | None = None) -> Decider:
    """Resolve the name of a decision model, or the default one, against the settings."""
    table = settings.decisions
    provider, api, model_id = [*(name or DEFAULT).split("/", 2), "", ""][:3]
    if provider != DECISION or api not in ("default", *get_args(DecisionApi)):
        raise InvalidParams(
            f"{name!r} is not a decision model.",
            f"Write {DEFAULT}, decision/systemone, decision/chat/PROVIDER/ID, decision/rule or "
            "decision/random.",
        )
    if api == "default":
        if table.api is None:
            raise InvalidParams("No decision model is configured.", "Set `api` under [decisions].")
        api = table.api
    if api in ("rule", "random"):
        _check_rules(table)
        return Decider(f"{DECISION}/{api}", api, table)
    # The table's address and key are for its own api, and no other is sent there.
    own = table if table.api == api else DecisionSettings()
    if api == "chat" and (model_id or not own.url):
        model = resolve_model(settings, model_id or own.model or "")
        if model.provider == DECISION:
            raise InvalidParams(f"{model.name!r} is not a chat model.", "Name one.")
        return Decider(f"{DECISION}/chat/{model.name}", api, table, model)
    url = own.url or _HOSTED
    if not is_http_url(url):
        raise InvalidParams("decisions.url is not an address.", f'Give one such as "{_HOSTED}".')
    usual_id, usual_key = _BY_HOST.get(urlsplit(url).hostname or "", ("jev-1.13.0", None))
    profile = ProviderSettings(
        base_url=url,
        api_key_env=own.api_key_env or usual_key,
        input_price=own.input_price,
        output_price=0,
    )
    model = Model(DECISION, model_id or own.model or usual_id, profile)
    return Decider(f"{DECISION}/{api}/{model.id}", api, table, model)


def check_decisions(settings: Settings) -> None:
    """Check the decision settings now, since a mistake would later look like an outage."""
    if settings.decisions.api:
        resolve_decider(settings)
    for name, rail in settings.rails:
        if rail.tools:
            resolve_decider(settings, rail.model)
        if rail.ask_at > rail.deny_at:
            raise InvalidParams(f"rails.{name}.ask_at is above its deny_at.", "Lower it.")


def deciders_in_use(settings: Settings) -> list[Decider]:
    """List the decision models of [decisions], the rails and the config file's agents."""
    names: list[str | None] = [None] if settings.decisions.api else []
    names += [rail.model for _, rail in settings.rails if rail.tools]
    names += [
        a.model for a in settings.agents.values() if (a.model or "").startswith(f"{DECISION}/")
    ]
    return list({(found := resolve_decider(settings, name)).name: found for name in names}.values())


def _check_rules(table: DecisionSettings) -> None:
    for pattern in table.rules:
        try:
            user_patterns.compiled(f"(?i){pattern}")
        except ValueError as error:
            raise InvalidParams(
                f"The rule {pattern!r} is not a regular expression: {error}.", "Mend it."
            ) from None
