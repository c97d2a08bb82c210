"""Finds the lines that changed recently, where a new bug most often is."""

import re
from collections import defaultdict

from jumar.core.protocols.workspace import Workspace, wait_and_stop
from jumar.verify.repair.source_index import Line

_BASES = ("HEAD", "HEAD~1", "HEAD~5")
_DIFF = (
    "git --no-optional-locks -c core.fsmonitor=false -c core.quotePath=false diff -U0 --relative --no-color"
    " --no-ext-diff --no-textconv --src-prefix=a/ --dst-prefix=b/ {} -- '*.py' '*js'"
    " | grep -aE '^(@@|\\+\\+\\+ b/)'"
)
_HUNK = re.compile(r"@@ -\S+ \+(\d+)(?:,(\d+))? @@")
_MAX_HUNK_LINES = 2_000
_SECONDS = 5


async def recent_lines(workspace: Workspace) -> dict[Line, int]:
    """Return 3 for each uncommitted line, 2 for one of the last commit, and 1 for one of the four before."""
    found: dict[Line, int] = defaultdict(int)
    for base in _BASES:
        output = bytearray()
        process = await workspace.shell(
            _DIFF.format(base), output.extend, cwd=workspace.root, only_reads=True
        )
        await wait_and_stop(process, _SECONDS)
        path, lines = "", set[Line]()
        for line in output.decode(errors="replace").split("\n"):
            if line.startswith("+++ b/"):
                path = line.removeprefix("+++ b/").removesuffix("\t")
            elif hunk := _HUNK.match(line):
                start, count = int(hunk[1]) - 1, min(int(hunk[2] or 1), _MAX_HUNK_LINES)
                # A deletion has no lines, and counts for those on both sides.
                lines.update((path, row) for row in range(start, start + (count or 2)))
        for each in lines:
            found[each] += 1
    return found
