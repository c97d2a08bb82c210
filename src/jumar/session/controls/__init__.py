"""The session as jumar's own front ends, crews and batches see it. It is not part of the public API."""

from jumar.session.controls.controls import Controls
from jumar.session.controls.info import CheckInfo, SessionInfo, SkillLookup, WindowUsage

__all__ = ["CheckInfo", "Controls", "SessionInfo", "SkillLookup", "WindowUsage"]
