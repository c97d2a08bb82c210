"""The base class of the built-in tools."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import msgspec

from jumar.core.protocols.model import ToolSpec
from jumar.core.protocols.tool import ToolContext, ToolOutput, ToolTraits
from jumar.util.errors import ToolError

Arguments = TypeVar("Arguments", bound=msgspec.Struct)


class TypedTool(ABC, Generic[Arguments]):
    """A tool whose arguments are a `Struct`: its annotations are both the schema and the validation.

    A subclass sets the four class attributes and implements `run`.
    """

    name: ClassVar[str]
    description: ClassVar[str]
    arguments: type[Arguments]
    traits: ClassVar[ToolTraits] = ToolTraits()

    @cached_property
    def spec(self) -> ToolSpec:
        _, definitions = msgspec.json.schema_components([self.arguments])
        schema = definitions[self.arguments.__name__]
        properties = {name: _simplified(field) for name, field in schema["properties"].items()}
        parameters = {"type": "object", "properties": properties, "required": schema["required"]}
        return ToolSpec(self.name, self.description, parameters)

    def parse(self, arguments: dict[str, Any]) -> Arguments:
        known = self.spec.parameters["properties"]
        # Models send null for "not given", and numbers and booleans as strings.
        given = {name: value for name, value in arguments.items() if value is not None}
        try:
            if unknown := [name for name in given if name not in known]:
                raise msgspec.ValidationError(f"Unknown argument `{unknown[0]}`")
            return msgspec.convert(given, self.arguments, strict=False)
        except msgspec.ValidationError as error:
            raise ToolError(f"{error}. {self.name} takes: {', '.join(known)}.") from None

    @abstractmethod
    async def run(self, arguments: Arguments, context: ToolContext) -> ToolOutput: ...


def with_notes(text: str, notes: Iterable[str]) -> str:
    """Follow a tool's output with notes for the model, each in brackets on a line of its own."""
    return "\n".join(filter(None, [text, *(f"[{note}]" for note in notes)]))


def _simplified(field: dict[str, Any]) -> dict[str, Any]:
    """Drop the null branch and the default: they cost tokens, and some providers refuse unions."""
    branches = [branch for branch in field.get("anyOf", ()) if branch != {"type": "null"}]
    if len(branches) == 1:
        field = {**branches[0], **{key: value for key, value in field.items() if key != "anyOf"}}
    if "enum" in field:
        field = {"type": "string", **field}
    return {key: value for key, value in field.items() if key != "default"}
