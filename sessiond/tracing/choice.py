"""Decides where a host's spans go, if anywhere, and sends them there for the host's life."""

import logging
import os
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, asynccontextmanager
from importlib import import_module
from typing import Literal

import anyio

from sessiond.config.extras import how_to_get
from sessiond.config.settings import TracingSettings
from sessiond.core.errors import ConfigError
from sessiond.tracing import spans

log = logging.getLogger(__name__)

Destination = Literal["app", "otlp", "console"]


def destination(
    settings: TracingSettings, environ: Mapping[str, str] = os.environ
) -> Destination | None:
    """Choose where spans go. Raises ConfigError if they are wanted somewhere that they cannot."""

    def variable(*names: str) -> str:
        values = (environ.get(f"OTEL_{name}", "").strip().lower() for name in names)
        return next(filter(None, values), "")

    if settings.enabled is False or variable("SDK_DISABLED") == "true":
        return None
    if settings.endpoint:
        return "otlp"
    if _app_has_a_provider():
        return "app"
    exporter = variable("TRACES_EXPORTER")
    endpoint = variable("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT")
    protocol = variable("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL")
    if exporter == "none" or not (settings.enabled or exporter or endpoint):
        return None
    if exporter == "console":
        return "console"
    if exporter not in ("", "otlp"):
        raise ConfigError(
            "OTEL_TRACES_EXPORTER names an exporter that sessiond does not have.",
            "Set it to otlp, console or none.",
        )
    if protocol not in ("", "http/protobuf"):
        raise ConfigError(
            "Traces are sent only as http/protobuf, and the environment asks for another protocol.",
            "Give the collector's HTTP address, usually on port 4318, as tracing.endpoint.",
        )
    return "otlp"


def check(settings: TracingSettings, environ: Mapping[str, str] = os.environ) -> Destination | None:
    """Return the destination, or raise if it needs the extra and that is missing. This blocks."""
    if (chosen := destination(settings, environ)) in ("otlp", "console"):
        try:
            import_module("sessiond.tracing.export")
        except ImportError:
            raise ConfigError(
                "Tracing needs the `otel` extra.",
                f"{how_to_get('otel')}, or set tracing.enabled = false.",
            ) from None
    return chosen


@asynccontextmanager
async def tracing(settings: TracingSettings, environ: Mapping[str, str]) -> AsyncIterator[None]:
    """Trace this event loop's work during the block, if that was asked for.

    The OTEL_ variables may be meant for another program, so a fault that only they cause is logged,
    and does not keep the host from starting.
    """
    with ExitStack() as stack:
        try:
            tracer = await anyio.to_thread.run_sync(_tracer, settings, environ, stack)
        except ConfigError as error:
            if settings.is_asked_for:
                raise
            log.warning("[tracing] off: %s", error)
            tracer = None
        spans.TRACER.set(tracer)
        yield  # Leaving blocks for the last export, when the loop has nothing else left to do.


def _tracer(
    settings: TracingSettings, environ: Mapping[str, str], closing: ExitStack
) -> spans.Tracer | None:
    if (chosen := check(settings, environ)) is None:
        return None
    from sessiond.tracing.recording import Recorder

    provider = None
    if chosen != "app":
        from sessiond.tracing.export import exporting

        provider = closing.enter_context(exporting(settings.endpoint, chosen == "console"))
    log.info("[tracing] on destination=%s", chosen)
    return Recorder(provider)


def _app_has_a_provider() -> bool:
    """Whether this process has set a global tracer provider. If so, it has imported the API."""
    api = sys.modules.get("opentelemetry.trace")
    unset = (api.ProxyTracerProvider, api.NoOpTracerProvider) if api else ()
    return api is not None and not isinstance(api.get_tracer_provider(), unset)
