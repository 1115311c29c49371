"""Records spans through OpenTelemetry's API."""

from opentelemetry import trace
from opentelemetry.context import Context

from sessiond.core.version import __version__
from sessiond.tracing.spans import CONVERSATION, Attributes, Kind, Span, Value

_KINDS = {"internal": trace.SpanKind.INTERNAL, "client": trace.SpanKind.CLIENT}


class Recorder:
    """A `Tracer` on a provider, or with None on the process's own."""

    def __init__(self, provider: trace.TracerProvider | None) -> None:
        self._tracer = trace.get_tracer("sessiond", __version__, provider)

    def start(self, name: str, kind: Kind, parent: Span | None, attributes: Attributes) -> Span:
        """Start a span. It is of its parent's conversation, unless it names its own."""
        context, known = Context(), _known(attributes)
        if isinstance(parent, _Recorded):
            context = trace.set_span_in_context(parent.inner, context)
            known = _known({CONVERSATION: parent.conversation}) | known
        started = _Recorded(self._tracer.start_span(name, context, _KINDS[kind], known))
        started.conversation = known.get(CONVERSATION)
        return started


class _Recorded(Span):
    """An OpenTelemetry span."""

    def __init__(self, inner: trace.Span) -> None:
        self.inner = inner
        self.is_open = True
        self.conversation: Value | None = None

    def set(self, attributes: Attributes) -> None:
        self.inner.set_attributes(_known(attributes))

    def event(self, name: str, attributes: Attributes) -> None:
        self.inner.add_event(name, _known(attributes))

    def fail(self, kind: str) -> None:
        self.inner.set_attribute("error.type", kind)
        self.inner.set_status(trace.StatusCode.ERROR)

    def end(self) -> None:
        self.is_open = False
        self.inner.end()


def _known(attributes: Attributes) -> dict[str, Value]:
    return {name: value for name, value in attributes.items() if value is not None}
