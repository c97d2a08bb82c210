"""One agent's file tools, called as the gateway calls them."""

import contextlib
import os
import tracemalloc

import pytest

from jumar.tools.edit import Edit
from jumar.tools.files.seen import SeenFiles
from jumar.tools.glob import Glob
from jumar.tools.grep import Grep
from jumar.tools.read import Read
from jumar.tools.write import Write
from jumar.util.errors import ToolError


class FileTools:
    def __init__(self, context, seen=None):
        self.context = context
        self.seen = seen or SeenFiles()

    async def read(self, path, **more):
        return await self._call(Read(self.seen), file_path=str(path), **more)

    async def edit(self, path, old, new, **more):
        return await self._call(Edit(self.seen), file_path=str(path), old_string=old, new_string=new, **more)

    async def write(self, path, content):
        return await self._call(Write(self.seen), file_path=str(path), content=content)

    async def grep(self, pattern, **more):
        flags = {f"-{name}" if len(name) == 1 else name: value for name, value in more.items()}
        return (await self._call(Grep(), pattern=pattern, **flags)).text

    async def glob(self, pattern, **more):
        return (await self._call(Glob(), pattern=pattern, **more)).text

    async def _call(self, tool, **arguments):
        return await tool.run(tool.parse(arguments), self.context)


async def refusal(call):
    with pytest.raises(ToolError) as caught:
        await call
    return str(caught.value)


def huge_log(path, size=2 << 30):
    """20,000 lines, a hole, and a last line."""
    path.write_text("".join(f"entry {number}\n" for number in range(1, 20_001)))
    os.truncate(path, size)
    with path.open("a") as file:
        file.write("\nthe end\n")


@contextlib.contextmanager
def memory_under(mebibytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < mebibytes << 20
    finally:
        tracemalloc.stop()
