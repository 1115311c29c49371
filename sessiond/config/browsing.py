"""The built-in browser agent, and the two models that it works with."""

from string import ascii_uppercase

from sessiond.config.decisions import DEFAULT, Decider
from sessiond.config.models import Model, resolve_model
from sessiond.config.presets import DECISION
from sessiond.config.settings import DEFAULT_MODEL, AgentSettings, Settings
from sessiond.core.decisions import MAX_OPTIONS
from sessiond.core.errors import ConfigError

BROWSER = "browser"
"""The name of the agent, and of its tools in `builtin_tools`."""


def built_in_agent(settings: Settings) -> AgentSettings:
    """Define the agent `browser`, for where the user has no agent of that name."""
    return AgentSettings(
        model=DEFAULT if settings.decisions.api else None,
        description="Uses one web site in a browser. Put the full address to start at in the goal.",
        builtin_tools=["browser"],
    )


def as_decision_model(name: str) -> str:
    """Name a chat model as one that answers multiple-choice questions."""
    return name if name.startswith(f"{DECISION}/") else f"{DECISION}/chat/{name}"


def max_options(settings: Settings, decider: Decider) -> int:
    """Count the options that one offer may hold. A chat model is given one letter for each."""
    usual = len(ascii_uppercase) if decider.api == "chat" else MAX_OPTIONS
    return settings.browser.max_options or usual


def resolve_writer(settings: Settings) -> Model:
    """Resolve the chat model that writes typed values and the answer."""
    default = settings.agents.get("default") or AgentSettings()
    model = resolve_model(settings, settings.browser.writer or default.model or DEFAULT_MODEL)
    if model.provider == DECISION:
        raise ConfigError(
            f"{model.name} is a decision model, and cannot write for the browser.",
            "Name a chat model as `writer` under [browser].",
        )
    return model
