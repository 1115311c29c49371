"""The steps of a setup. Each takes its answer from a flag or, in a terminal, asks for it."""

from collections.abc import Callable

import anyio
import click

from sessiond.cli.render.output import dollars, gist, say
from sessiond.cli.setup import questions
from sessiond.config.resolve import resolve_agent
from sessiond.core.errors import ProviderError
from sessiond.operate.setup import shortlist
from sessiond.operate.setup.draft import Draft

NOTHING_SAVED = "Nothing was changed."


class Steps:
    """Completes a draft and tries it. After a failure, only what was wrong is asked again."""

    def __init__(self, draft: Draft, may_ask: bool) -> None:
        self.reply: str | None = None
        self._draft = draft
        self._may_ask = may_ask
        self._offered: shortlist.Offered | None = None

    def pick_model(self) -> None:
        draft, offered = self._draft, self._listed()
        now = resolve_agent(draft.before, "default").model
        default = draft.model or (now.id if now.provider == draft.provider else None)
        if len(offered) == 1 and not default:
            default = next(iter(offered))
        question = "Name of your deployment" if draft.preset == "azure" else "Model"
        say("")
        draft.model = questions.model(question, offered, shortlist.for_chat(offered), default)

    def pick_summarizer(self, is_again: bool = False) -> None:
        draft, offered = self._draft, self._listed()
        others = [each for each in shortlist.for_chat(offered) if each != draft.model]
        if not others and not is_again:
            return
        cheaper = shortlist.cheaper(offered, draft.model)
        default = cheaper[0] if cheaper and not is_again else questions.NO_SUMMARIZER
        say("\nA cheaper model can write the summaries and memories. `same` uses no other.", False)
        picked = questions.model("Summarizer", offered, cheaper or others, default)
        draft.summarizer = "" if picked.lower() == questions.NO_SUMMARIZER else picked

    def test(self) -> None:
        """Have the model answer, and the summarizer too."""
        from sessiond.operate.setup import calls

        draft = self._draft

        def of_model() -> None:
            say(f"\nAsking {draft.model} to say hello…")
            reply = anyio.run(calls.greet, draft, draft.model)
            self.reply = reply.text.strip()
            say(f"  {gist(self.reply, 300) or '(no text)'}", dim=False)
            if reply.usage.cost:
                say(f"  That cost {dollars(reply.usage.cost)}.")

        def of_summarizer() -> None:
            if draft.summarizer not in ("", draft.model):
                anyio.run(calls.greet, draft, draft.summarizer)
                say(f"{draft.summarizer} answers too.")

        self._mending(of_model, "model")
        self._mending(of_summarizer, "summarizer")

    def _listed(self) -> shortlist.Offered:
        from sessiond.operate.setup import calls

        draft = self._draft

        def fetch() -> None:
            say(f"Asking {draft.provider} for its models…")
            self._offered = anyio.run(calls.offered, draft)
            if not self._offered:
                say("It lists none. Load one there, or type the id of one that it has.", dim=False)

        # Azure lists the models that could be deployed, but is called by a deployment's name.
        if self._offered is None and draft.preset != "azure":
            self._mending(fetch, "skip")
        return self._offered or {}

    def _mending(self, step: Callable[[], None], own_remedy: str) -> None:
        """Run a step until it works, asking after each failure what to change."""
        while True:
            try:
                return step()
            except ProviderError as error:
                if not self._may_ask:
                    hint = f"{self._hint(error)} {NOTHING_SAVED}"
                    raise ProviderError(error.message, hint) from None
                say(f"{error.message} {self._hint(error)}", dim=False)
                choices = ("retry", "key", "address", own_remedy, "quit")
                remedy = questions.remedy(choices, _likely_remedy(error, own_remedy))
            if remedy == "skip":
                self._offered = {}
                return None
            self._apply(remedy)

    def _apply(self, remedy: str) -> None:
        match remedy:
            case "key":
                questions.key(self._draft)
            case "address":
                self._offered = None
                questions.address(self._draft)
            case "model":
                self.pick_model()
            case "summarizer":
                self.pick_summarizer(is_again=True)
            case "quit":
                raise click.Abort

    def _hint(self, error: ProviderError) -> str:
        from sessiond.providers.errors import TRY_LATER

        if not _is_about_the_key(error):
            is_for_a_turn = error.hint == TRY_LATER
            return "Check that the server is up, and its address." if is_for_a_turn else error.hint
        if self._may_ask:
            return "Check the key." if self._draft.needs_key else "This server wants a key."
        return "Pipe in a key that it accepts, with --key-stdin."


def _likely_remedy(error: ProviderError, own_remedy: str) -> str:
    if _is_about_the_key(error):
        return "key"
    return own_remedy if not error.retryable and "model" in error.hint else "retry"


def _is_about_the_key(error: ProviderError) -> bool:
    """Go by the hint, since providers refuse a key with several statuses."""
    return "key" in error.hint
