"""Starts and stops what watches a session from outside: traces and the debug log."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

from jumar.config.state_directory import make_private
from jumar.core.log import EventLog
from jumar.core.types.progress import WarningMessage
from jumar.observability.redaction import Redaction
from jumar.options.config import SessionConfig
from jumar.util.errors import JournalError, UsageError

_NO_EXTRA = "they need the otel extra. Install it with: pip install '.[otel]', in a clone of jumar."


class SessionObservers:
    """A session's traces and debug log. Neither is imported unless it is switched on.

    Only the session's own variables can switch traces on. Settings cannot, since a project writes those.
    """

    def __init__(self, session_id: str, state: Path, options: SessionConfig, log: EventLog) -> None:
        environ, debug_file = options.variables, options.debug_file
        self._closers = contextlib.AsyncExitStack()
        self._redaction: Redaction | None = None
        traced = _is_tracing_on(environ)
        logged = options.debug or debug_file is not None
        if not traced and not logged:
            return
        self._redaction = Redaction(environ)
        if logged:
            from jumar.observability.debug_log import DebugLog

            if debug_file is None:  # not in the session's directory, which a failed start removes
                debug_file = make_private(state, "debug") / f"{session_id}.jsonl"
            self._closers.callback(DebugLog(Path(debug_file), session_id, log, self._redaction).close)
        if traced:
            try:
                self._start_tracing(session_id, environ, log, self._redaction)
            except UsageError as error:
                log.emit(WarningMessage(f"No traces are sent: {error}"))

    def add_secrets(self, variables: Mapping[str, str]) -> None:
        """Redact the secrets in these variables too."""
        if self._redaction:
            self._redaction.learn(variables)

    async def aclose(self) -> None:
        await self._closers.aclose()

    def _start_tracing(
        self, session_id: str, environ: Mapping[str, str], log: EventLog, redaction: Redaction
    ) -> None:
        try:
            from jumar.observability.tracing.config import read_config
            from jumar.observability.tracing.exporter import TraceExporter
            from jumar.observability.tracing.tracer import Tracer
        except ImportError:
            raise UsageError(_NO_EXTRA) from None
        config = read_config(environ, log.emit)
        exporter = TraceExporter(config, environ)
        tracer = Tracer(session_id, log.events, config, redaction, exporter.add)
        log.listeners.append(tracer.on_event)

        async def close() -> None:
            log.listeners.remove(tracer.on_event)
            tracer.abandon("harness_error")
            if warning := await exporter.aclose():
                with contextlib.suppress(JournalError):
                    log.emit(WarningMessage(warning))

        self._closers.push_async_callback(close)


def _is_tracing_on(environ: Mapping[str, str]) -> bool:
    def get(name: str) -> str:
        return environ.get(name, "").strip().lower()

    exporter = get("OTEL_TRACES_EXPORTER")
    if get("OTEL_SDK_DISABLED") == "true" or exporter.strip(", ") == "none":
        return False
    return bool(exporter or get("OTEL_EXPORTER_OTLP_ENDPOINT") or get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"))
