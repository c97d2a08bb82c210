"""The session as jumar's own front ends, crews and batches see it. It is not part of the public API."""

from jumar.session.controls.controls import SessionControls
from jumar.session.controls.info import CheckInfo, SessionInfo, WindowUsage

__all__ = ["CheckInfo", "SessionControls", "SessionInfo", "WindowUsage"]
