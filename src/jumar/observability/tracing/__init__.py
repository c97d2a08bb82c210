"""OpenTelemetry traces, as one more view of the journal. docs/traces.md is their manual.

They go out as OTLP without OpenTelemetry's SDK, which reads the process's environment whatever a
session was given. So no tracer provider is made, and the application's own is never touched.
"""

import contextlib
from collections.abc import Mapping
from importlib.util import find_spec

from jumar.core.log import EventLog
from jumar.core.types.progress import WarningMessage
from jumar.observability.redaction import Redaction
from jumar.util.errors import JournalError, UsageError

_NO_EXTRA = "they need the otel extra. Install it with: pip install '.[otel]', in a clone of jumar."


def start(
    session_id: str,
    log: EventLog,
    environ: Mapping[str, str],
    redaction: Redaction,
    closers: contextlib.AsyncExitStack,
) -> None:
    from jumar.observability.tracing.exporter import Exporter
    from jumar.observability.tracing.setup import read_setup
    from jumar.observability.tracing.tracer import Tracer

    try:
        if (setup := read_setup(environ, log.show)) is None:
            return
        if not find_spec("opentelemetry") or not find_spec("opentelemetry.proto"):
            raise UsageError(_NO_EXTRA)
    except UsageError as error:
        log.show(WarningMessage(f"No traces are sent: {error}"))
        return
    exporter = Exporter(setup, environ)
    tracer = Tracer(session_id, log.events, setup, redaction, exporter.add)
    log.listeners.append(tracer.hear)

    async def close() -> None:
        log.listeners.remove(tracer.hear)
        tracer.abandon("harness_error")
        if fault := await exporter.aclose():
            with contextlib.suppress(JournalError):
                log.show(WarningMessage(fault))

    closers.push_async_callback(close)
