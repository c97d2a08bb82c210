"""Runs pnpm with the sandbox's store, and leaves node_modules fit for the user's own pnpm.

pnpm records its store in `node_modules/.modules.yaml`, and refuses to go on with another. The files there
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
    """Those that pnpm may use: of this folder, of one that an argument names, and of any above these."""
    named = (word.rpartition("=")[2] for word in arguments)
    starts = [Path.cwd(), *(Path(word).resolve() for word in named if os.path.isdir(word))]
    return {folder / "node_modules/.modules.yaml" for start in starts for folder in (start, *start.parents)}


def set_store(record: Path, store: str, only_from: str | None = None) -> str | None:
    """Returns the store that it named before, if it has been changed."""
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
    ours, users = os.environ["pnpm_config_store_dir"], os.environ["JUMAR_PNPM_STORE"]  # noqa: SIM112
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    before = {record: set_store(record, ours) for record in records(arguments)}
    try:
        code = subprocess.call(["pnpm", *arguments], env=os.environ | {"npm_config_store_dir": ours})
    finally:
        for record, store in before.items():
            set_store(record, store or users, only_from=ours)
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
