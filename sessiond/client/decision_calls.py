"""The client's methods for decision models."""

from collections.abc import Mapping, Sequence
from typing import Literal

from sessiond.client.session import Session
from sessiond.protocol.decisions import Decision, State
from sessiond.protocol.results import Verdict


class DecisionCalls:
    """The methods of `AsyncClient` for decision models."""

    _session: Session

    async def decide(
        self,
        state: State,
        question: str,
        *,
        options: Mapping[str, str | None] | None = None,
        levels: Sequence[str] | None = None,
        model: str | None = None,
        identity: str = "default",
    ) -> Decision:
        """Ask a decision model a question about `state`.

        The answer is a choice with `options`, a score with `levels`, and otherwise whether
        `question` holds.
        """
        wanted = {"options": options, "levels": levels, "model": model, "identity": identity}
        return await self._session.get(Decision, "decide", state=state, question=question, **wanted)

    async def check_rail(
        self,
        rail: Literal["gate", "guard"],
        state: State,
        *,
        model: str | None = None,
        identity: str = "default",
    ) -> Verdict:
        wanted = {"rail": rail, "state": state, "model": model, "identity": identity}
        return await self._session.get(Verdict, "rail/check", **wanted)
