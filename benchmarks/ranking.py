"""Where guided repair ranks the faulty code on the suite's tuning tasks. It calls no model."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from difflib import SequenceMatcher
from pathlib import Path
from unittest.mock import patch

import jumar
from jumar.testing import ScriptedModel, call
from jumar.verify.repair.guided import GuidedRepair
from jumar.verify.repair.suspects import Suspect


def faulty_lines(task: Path, scratch: Path) -> set[tuple[str, int]]:
    """The indexes of the lines that the reference fix replaces, or adds a line after."""
    fixed = shutil.copytree(task / "workspace", scratch / "fixed")
    subprocess.run(["git", "apply", task / "reference.patch"], cwd=fixed, check=True)
    faulty = set()
    for file in filter(Path.is_file, fixed.rglob("*")):
        path = file.relative_to(fixed).as_posix()
        old, new = ((directory / path).read_text().split("\n") for directory in (task / "workspace", fixed))
        for change, start, end, _, _ in SequenceMatcher(None, old, new).get_opcodes():
            if change != "equal":
                faulty |= {(path, line) for line in range(start, end) or [start - 1]}
    return faulty


async def suspects_of(task: Path, check: str, scratch: Path) -> tuple[list[Suspect], float]:
    found: list[Suspect] = []
    seconds = 0.0

    async def only_survey(repair: GuidedRepair) -> None:
        nonlocal seconds
        started = time.monotonic()
        found.extend((await repair.find_suspects())[1] if repair.failing else [])
        seconds = time.monotonic() - started

    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = jumar.Options(
        model=ScriptedModel([call("GiveUp", reason="Only ranking.")], small=True),
        workspace=shutil.copytree(task / "workspace", scratch / "project"),
        check=check,
        check_timeout=20,
        fix=True,
        environ={"PATH": path, "HOME": str(scratch / "home"), "JUMAR_HOME": str(scratch / "state")},
    )
    with patch.object(GuidedRepair, "run", only_survey):
        async with jumar.Session(options) as session:
            await session.run()
    return found, seconds


async def main() -> None:
    ranks = []
    print("| Task | Rank of the fault | Suspects | Seconds |\n|---|---|---|---|")
    for file in sorted(Path(__file__).resolve().with_name("suite").glob("*/task.json")):
        task = json.loads(file.read_text())
        if "tuning" not in task["tags"] or "impossible" in task["tags"]:
            continue
        with tempfile.TemporaryDirectory() as directory:
            faulty = faulty_lines(file.parent, Path(directory))
            suspects, seconds = await suspects_of(file.parent, task["check"], Path(directory))
        ranked = list(dict.fromkeys(each.unit for each in sorted(suspects, key=lambda each: -each.score)))
        hits = [any((each.path, line) in faulty for line in range(each.first, each.end)) for each in ranked]
        ranks.append(hits.index(True) + 1 if any(hits) else 0)
        print(f"| {file.parent.name} | {ranks[-1] or 'missed'} | {len(ranked)} | {seconds:.1f} |", flush=True)
    print(f"\nFirst in {ranks.count(1)}, second in {ranks.count(2)}, missed in {ranks.count(0)}.")


if __name__ == "__main__":
    asyncio.run(main())
