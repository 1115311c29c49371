"""Sends spans to a collector, from a thread of the SDK's own, which reads the OTEL_ variables."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter, SpanExporter

from sessiond.core.errors import ConfigError
from sessiond.core.version import __version__

log = logging.getLogger(__name__)

_LAST_EXPORT_S = 0.5
"""How long a stop waits for the collector. The SDK's own shutdown would wait for 30 seconds."""


@contextmanager
def exporting(endpoint: str | None, to_console: bool) -> Iterator[TracerProvider]:
    """Yield a tracer provider, which is not made the process's own. At the end, flush it."""
    ours = Resource({"service.name": "sessiond", "service.version": __version__})
    try:
        resource = Resource.create().merge(ours).merge(OTELResourceDetector().detect())
        provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        exporter: SpanExporter = (
            ConsoleSpanExporter(out=sys.stderr)
            if to_console
            else OTLPSpanExporter(endpoint and _with_path(endpoint))
        )
        provider.add_span_processor(BatchSpanProcessor(exporter))
    except (ValueError, OSError, RuntimeError) as error:
        raise ConfigError(
            f"An OTEL_ variable cannot be used: {str(error).rstrip('.')}.",
            "Correct it, or unset it.",
        ) from None
    try:
        yield provider
    finally:
        flush = threading.Thread(target=provider.shutdown, name="sessiond traces", daemon=True)
        flush.start()
        flush.join(_LAST_EXPORT_S)
        if flush.is_alive():
            exporter.shutdown()  # Or it would go on trying, in an app whose host has stopped.
            log.warning("[tracing] the collector has not taken the last spans, which may be lost")


def _with_path(endpoint: str) -> str:
    parts = urlsplit(endpoint)
    return endpoint if parts.path.strip("/") else parts._replace(path="/v1/traces").geturl()
