"""For testing programs that embed jumar, with no key and no network."""

from jumar.core.protocols.model import Price, Request
from jumar.models.scripted import ScriptedModel, call

__all__ = ["Price", "Request", "ScriptedModel", "call"]
