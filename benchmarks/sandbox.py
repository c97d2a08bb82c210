"""What a sandbox adds to one command, under a session's whole policy. The backends take turns in one run."""

import asyncio
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from jumar.util.errors import UsageError
from jumar.workspace.backend_selection import LOCAL_SANDBOXES, open_workspace
from jumar.workspace.default_policy import default_rules
from jumar.workspace.policy import SandboxPolicy

ROUNDS = 1000


async def main(root: Path, home: Path) -> None:
    environ = {"PATH": os.environ["PATH"], "HOME": str(home)}
    subprocess.run(["git", "init", "-q", root], env=environ, check=True)
    policy = SandboxPolicy(root, default_rules(root, [], home, environ))
    workspaces = {}
    for name in ("none", *LOCAL_SANDBOXES):
        try:
            workspaces[name] = await open_workspace(policy, name, environ, print)
        except UsageError as error:
            print(error)
    times: dict[str, list[float]] = {name: [] for name in ("bare spawn", *workspaces)}
    for _ in range(ROUNDS):
        for name, taken in times.items():
            started = time.perf_counter()
            if workspace := workspaces.get(name):
                _ = workspace.exposed  # the permission gate looks before each command
                await (await workspace.shell("echo step", lambda _: None)).wait()
            else:
                subprocess.run(["bash", "-c", "echo step"], env=environ, capture_output=True)
            taken.append(1000 * (time.perf_counter() - started))
    floor = statistics.median(times["bare spawn"])
    print("| Backend | Median, ms | More than a bare spawn, ms | Ratio |\n|---|---|---|---|")
    for name, taken in times.items():
        median = statistics.median(taken)
        print(f"| {name} | {median:.2f} | {median - floor:.2f} | {median / floor:.2f} |")
    for workspace in workspaces.values():
        await workspace.aclose()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as project, tempfile.TemporaryDirectory() as empty_home:
        asyncio.run(main(Path(project).resolve(), Path(empty_home).resolve()))
