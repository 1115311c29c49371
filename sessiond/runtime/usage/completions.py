"""Makes model calls that belong to no thread, under the day's cap and on an identity's account."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import takewhile

from sessiond.config.models import Model, resolve_model
from sessiond.config.presets import DECISION
from sessiond.core import outputs, workers
from sessiond.core.branches import Branch
from sessiond.core.clock import Clock
from sessiond.core.errors import InvalidParams
from sessiond.core.generations import LAYOUT, Generation, Prefix
from sessiond.core.messages import Message, total_tokens
from sessiond.core.toolsets import Toolset
from sessiond.core.turns import EMPTY_REPLY
from sessiond.core.usage import ModelCall, Usage
from sessiond.prompt import omissions, wording
from sessiond.prompt.content import text_only
from sessiond.prompt.request import RequestBuilder
from sessiond.prompt.sizes import sized
from sessiond.prompt.tokens import TokenCounter
from sessiond.protocol import params, results
from sessiond.protocol.options import Chosen, nearest
from sessiond.providers.catalogue.lookup import Catalogue
from sessiond.providers.gateway import Gateway
from sessiond.providers.types import Reply, RequestParts
from sessiond.runtime.config import Config, checked_options
from sessiond.runtime.state.new_messages import appended_messages
from sessiond.runtime.usage.spending import UsageMeter


class Completer:
    """Answers `model/complete`. It stores nothing but the usage."""

    def __init__(
        self,
        *,
        config: Config,
        clock: Clock,
        counter: TokenCounter,
        catalogue: Catalogue,
        gateway: Gateway,
        meter: UsageMeter,
    ) -> None:
        self._config = config
        self._clock = clock
        self._counter = counter
        self._catalogue = catalogue
        self._gateway = gateway
        self._meter = meter

    async def complete(self, wanted: params.ModelComplete) -> results.Completion:
        """Make the call, and one more if the answer does not fit its output schema."""
        options, model = nearest(await checked_options(wanted.options)), await self._model(wanted)
        now, schema = self._clock.now(), options.get("output_schema")
        messages = await workers.run(appended_messages, wanted.messages, now)
        ask = partial(self._ask, wanted.identity, model, options)
        replies = [reply := await ask(messages)]
        if schema is not None:
            misfit = partial(workers.run, partial(outputs.misfit, schema=schema))
            if (problem := await misfit(reply.text)) and not reply.refused:
                answer = Message("", "assistant", "model", reply.text, now)
                correction = Message(
                    "", "user", "daemon", wording.wrong_shape(problem, schema), now
                )
                replies.append(reply := await ask([*messages, answer, correction]))
                problem = await misfit(reply.text)
            if problem:
                raise outputs.refused() if reply.refused else outputs.invalid(problem)
        return results.Completion(
            text=reply.text,
            output=None if schema is None else outputs.parsed(reply.text),
            reasoning=(reply.reasoning and reply.reasoning.text) or None,
            model=model.name,
            usage=results.Usage(**asdict(Usage.total([each.usage for each in replies]))),
            warnings=reply.all_warnings or ([] if reply.text.strip() else [EMPTY_REPLY]),
            cut_off=reply.cut_off,
        )

    async def _model(self, wanted: params.ModelComplete) -> Model:
        name = wanted.model or self._config.agents.resolve("default").model.name
        model = resolve_model(self._config.settings, name)
        if model.provider == DECISION:
            raise InvalidParams(
                f"{name} is a decision model.", "Name a chat model, or use `decide`."
            )
        await self._catalogue.prepare(model)
        return self._catalogue.adapted(model)

    async def _ask(
        self, identity: str, model: Model, options: Chosen, messages: Sequence[Message]
    ) -> Reply:
        def record(usage: Usage) -> ModelCall:
            return ModelCall(
                purpose="completion",
                model=model.name,
                usage=usage,
                finished_at=self._clock.now(),
                identity=identity,
            )

        request, warnings = await workers.run(_request, model, messages, options)
        tokens = total_tokens(await sized(messages, self._counter))
        ask = partial(self._gateway.complete, model, request)
        reply = await self._meter.metered(model, tokens, ask, record)
        return replace(reply, warnings=(*warnings, *reply.warnings))


def _request(
    model: Model, given: Sequence[Message], options: Chosen
) -> tuple[RequestParts, list[str]]:
    """Encode messages as a thread's would be, so that any order of them makes a valid request.

    Also return a warning for each attachment that it leaves out.
    """
    # They are not stored, so a warning names each by its place.
    messages = [replace(each, id=str(number)) for number, each in enumerate(given, 1)]
    leading = takewhile(lambda each: each.role == "system", messages)
    system = [text_only(each, LAYOUT) for each in leading]
    stable = "\n\n".join(each.text for each, _ in system)
    prefix = Prefix(model.name, Toolset(), {"stable": stable}, layout=LAYOUT)
    generation = Generation(0, "start", 0, prefix, Branch(()))
    # It has no tools, and without them some providers refuse past calls, so those go as text.
    plain = replace(model, profile=model.profile.model_copy(update={"tools": False}))
    builder = RequestBuilder(plain, generation)
    builder.extend(messages[len(system) :], {})
    request = replace(builder.parts(generation, "", options), cache_key=None)
    omitted = {each.id: left_out for each, left_out in system} | builder.dialogue.omitted
    notices = omissions.notices(messages, omitted, model.name, has_moved=False)
    return request, [notice.text for notice in notices]
