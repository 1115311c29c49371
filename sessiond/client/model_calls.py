"""The client's methods for models."""

from collections.abc import Sequence

from sessiond.client.options import Options, sendable, typed
from sessiond.client.session import Session
from sessiond.core.jsontext import Json
from sessiond.protocol import results


class ModelCalls:
    """The methods of `AsyncClient` for models."""

    _session: Session

    async def list_models(
        self, provider: str | None = None, *, refresh: bool = False
    ) -> results.Models:
        """List one provider's models, or those of each that is set up."""
        wanted = {"provider": provider, "refresh": refresh}
        return await self._session.get(results.Models, "model/list", **wanted)

    async def complete(
        self,
        messages: str | Sequence[Json],
        *,
        model: str | None = None,
        options: Options | None = None,
        identity: str = "default",
    ) -> results.Completion:
        """Call a model once, with no thread. A string is one message from the user."""
        given, output_type = sendable(options)
        done = await self._session.get(
            results.Completion,
            "model/complete",
            messages=[{"role": "user", "content": messages}]
            if isinstance(messages, str)
            else messages,
            model=model,
            options=given,
            identity=identity,
        )
        return typed(done, output_type)
