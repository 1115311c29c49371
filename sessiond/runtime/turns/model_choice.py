"""Which model a turn calls and with which options, and what it goes on with when that fails."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sessiond.config.resolve import Agent
from sessiond.core.errors import ProviderError
from sessiond.protocol.options import is_forced, nearest
from sessiond.providers.catalogue.lookup import Catalogue
from sessiond.runtime.config import Config
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.turns.state import TurnState


class ModelChoice:
    """Holds a running turn's agent and options. Every turn begins with its own model again."""

    agent: Agent
    """As it runs on the model of the moment."""

    def __init__(
        self,
        live: LiveThread,
        state: TurnState,
        warn: Callable[[str], None],
        *,
        config: Config,
        catalogue: Catalogue,
    ) -> None:
        self.options: dict[str, Any] = {}
        self.fallbacks: list[str] = []
        """The models that are left to go on with."""
        self._has_fallen_back = False
        self._live = live
        self._state = state
        self._warn = warn
        self._config = config
        self._catalogue = catalogue

    async def begin(self) -> Agent:
        """Settle the model and the options, which later changes to the thread do not affect."""
        record, thread = self._state.record, self._live.thread
        agent = await self._use(record.model)
        self.fallbacks = list(agent.fallbacks)
        self.options = nearest(agent.own.options.chosen(), thread.options, record.options)
        if agent.decider and self.options:
            self._warn(f"A decision model takes no options: {', '.join(self.options)}.")
        return agent

    def call_options(self, is_last: bool) -> dict[str, Any]:
        """Return the options of the next call. A forced tool binds only the first, as a rule."""
        options, tools = dict(self.options), self._live.head.prefix.tools
        choice = options.get("tool_choice")
        if is_last:
            options["tool_choice"] = "none"
        elif is_forced(choice) and self._state.model_calls and not self._state.record.app_driven:
            del options["tool_choice"]
        elif isinstance(choice, dict) and (name := choice["name"]):
            if name in tools and not tools.mark(name, "hidden"):
                options["tool_choice"] = {"name": tools.to_wire(name)}
            else:
                self._warn(
                    "tool_choice names a tool that the model is not shown, so it was left out."
                )
                del options["tool_choice"]
        return options

    async def go_on_after(self, error: ProviderError) -> bool:
        """Change to the next model, or to doing without native tools, if that can help.

        Only an outage or a rate limit leads to another model. A refusal is the provider's answer.
        """
        model = self.agent.model
        if error.details.get("unsupported") == "tools":
            if not model.profile.tools or "tools" in model.configured:
                return False
            self._catalogue.learn(model, tools=False)
            await self._use(model.name)
            return True
        # A fallback with no key, no credit or a wrong name must not hide those after it.
        is_unusable = self._has_fallen_back and type(error) is ProviderError
        if not (error.retryable or is_unusable) or not self.fallbacks:
            return False
        self._has_fallen_back = True
        name = self.fallbacks.pop(0)
        self._warn(f"{model.name} failed ({error.kind}), so the turn went on with {name}.")
        await self._use(name)
        return True

    async def _use(self, model: str | None) -> Agent:
        thread = self._live.thread
        self.agent = await self._config.prepared_agent(thread, model)
        context = self.agent.context
        if model and context.summarizer_model and not context.summarizer_provider:
            # That id is one of the thread's own provider.
            self.agent = replace(self.agent, summarizer=self._config.agent(thread).summarizer)
        return self.agent
