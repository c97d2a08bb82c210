"""Runs pnpm with the sandbox's store, and leaves node_modules usable by the user's own pnpm.

pnpm records its store in `node_modules/.modules.yaml`, and refuses to work with another. The files there
are hard links or copies that need no store, so only the record has to change, and then change back.
"""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

# The record is YAML or JSON, and its path ends in the version of the store's format.
_STORE = re.compile(r"""^(\s*"?storeDir"?: )(['"]?)(.+)(/v\d+)\2(,?)$""", re.MULTILINE)


def records(arguments: list[str]) -> set[Path]:
    """Return the records that pnpm may use: here, in a directory that an argument names, and in parents."""
    named = (arg.rpartition("=")[2] for arg in arguments)
    starts = [Path.cwd(), *(Path(arg).resolve() for arg in named if os.path.isdir(arg))]
    return {each / "node_modules/.modules.yaml" for start in starts for each in (start, *start.parents)}


def set_store(record: Path, store: str, only_from: str | None = None) -> str | None:
    """Point a record at `store`. Returns the previous store if the record was changed."""
    with contextlib.suppress(OSError, ValueError):
        text = record.read_text(encoding="utf-8")
        found = _STORE.search(text)
        if not found:
            return None
        key, quote, before, version, comma = found.groups()
        if quote == '"':
            before = json.loads(f'"{before}"')
        elif quote == "'":
            before = before.replace("''", "'")
        if before != store and only_from in (None, before):
            line = key + json.dumps(store + version, ensure_ascii=False) + comma
            record.write_text(text[: found.start()] + line + text[found.end() :], encoding="utf-8")
            return before
    return None


def main(arguments: list[str]) -> int:
    sandbox_store = os.environ["pnpm_config_store_dir"]  # noqa: SIM112
    user_store = os.environ["JUMAR_PNPM_STORE"]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    before = {record: set_store(record, sandbox_store) for record in records(arguments)}
    try:
        code = subprocess.call(["pnpm", *arguments], env=os.environ | {"npm_config_store_dir": sandbox_store})
    finally:
        for record, store in before.items():
            set_store(record, store or user_store, only_from=sandbox_store)
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
