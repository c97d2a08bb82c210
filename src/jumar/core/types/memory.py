"""A lasting fact, and what the Memory tool needs."""

from typing import Literal, Protocol

from msgspec import Struct

Kind = Literal["preference", "fact"]


class Fact(Struct, frozen=True, omit_defaults=True):
    id: str
    text: str
    scope: str
    """`user`, `project`, or `agent:NAME`."""
    kind: Kind
    """A preference is a standing instruction, and so comes from the user alone."""
    date: str
    session: str = ""


class Notebook(Protocol):
    """A model's access to memory. Both answer in words for the model, or raise `UsageError`."""

    def save(self, text: str, scope: str) -> str: ...

    def search(self, query: str) -> str: ...
