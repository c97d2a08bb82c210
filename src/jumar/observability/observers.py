"""What watches a session from outside: traces and the debug log. Neither is loaded unless asked for."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from jumar.core.log import EventLog
from jumar.storage.session_storage import SessionStorage

if TYPE_CHECKING:
    from jumar.observability.redaction import Redaction

_SWITCHES = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_TRACES_EXPORTER")


class Observers:
    def __init__(
        self, record: SessionStorage, log: EventLog, *, debug: bool, debug_file: str | Path | None
    ) -> None:
        """Only the session's own variables count. Settings, which a project can write, have no say."""
        self._closers = AsyncExitStack()
        self._redaction: Redaction | None = None
        traced = any(record.environ.get(name, "").strip() for name in _SWITCHES)
        logged = debug or debug_file is not None
        if not traced and not logged:
            return
        from jumar.observability import redaction

        self._redaction = redaction.Redaction(record.environ)
        if logged:
            from jumar.observability import debug_log

            path = debug_log.usual_path(record.state, record.id) if debug_file is None else Path(debug_file)
            self._closers.callback(debug_log.DebugLog(path, record.id, log, self._redaction).close)
        if traced:
            from jumar.observability import tracing

            tracing.start(record.id, log, record.environ, self._redaction, self._closers)

    def withhold(self, variables: Mapping[str, str]) -> None:
        """More variables, whose secrets are kept out too."""
        if self._redaction:
            self._redaction.learn(variables)

    async def aclose(self) -> None:
        await self._closers.aclose()
