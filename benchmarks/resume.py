"""Resuming a long session, up to its first request, against `json.loads` over its lines."""

import asyncio
import json
import os
import tempfile
import time
from pathlib import Path

import jumar
from jumar.checkpoints.stores import JournalRepository
from jumar.testing import ScriptedModel, call

EVENTS = 10_000
WINDOW = 10**8  # so that all of it is still in view


async def measure(store: str, directory: Path) -> None:
    (root := directory / "project").mkdir()
    for number in range(50):
        (root / f"m{number}.py").write_text(f"value = compute({number})\n" * 40)
    environ = {"PATH": os.environ["PATH"], "HOME": str(directory), "JUMAR_HOME": str(directory / "state")}

    async def until_asked(steps: list, **options: object) -> tuple[str, float]:
        asked: list[float] = []
        model = ScriptedModel(
            [*steps, lambda _: asked.append(time.perf_counter()) or "Done."], context_window=WINDOW
        )
        start = time.perf_counter()
        async with jumar.Session(
            jumar.Options(model=model, workspace=root, environ=environ, **options)
        ) as session:
            assert (await session.run("Go on.")).done
        return session.id, asked[0] - start

    reads = [call("Read", file_path=f"m{number % 50}.py") for number in range(EVENTS // 4)]
    name, _ = await until_asked([reads[at : at + 1] for at in range(len(reads))], store=store)
    lines = list(JournalRepository(directory / "state").export(name))
    plain = resumed = float("inf")
    for _ in range(5):
        start = time.perf_counter()
        [json.loads(line) for line in lines]
        plain = min(plain, time.perf_counter() - start)
        resumed = min(resumed, (await until_asked([], resume=name))[1])
    print(f"{store}: {len(lines) - 1:,} events in {resumed * 1e3:.0f} ms, {resumed / plain:.1f} x json.loads")


if __name__ == "__main__":
    for kind in ("json", "sqlite"):
        with tempfile.TemporaryDirectory() as place:
            asyncio.run(measure(kind, Path(place).resolve()))
