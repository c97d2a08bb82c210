"""The embedded engine's speed and quality, beside `llama-bench` on the same file if that is on the PATH.

Usage: python benchmarks/engine.py MODEL..., where each is what follows `local/`, such as
HuggingFaceTB/SmolLM3-3B:Q4_0. A model that is not on this machine is downloaded.
"""

import asyncio
import inspect
import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from collections.abc import Awaitable
from pathlib import Path
from typing import TypeVar

from jumar.core.protocols.approval import Answer, Question
from jumar.core.protocols.model import Request
from jumar.core.types.messages import Message, Text
from jumar.models.local.engine import LocalEngine
from jumar.models.local.jobs import SLOTS
from jumar.models.local.model import LocalModel
from jumar.models.local.serve import usable_cores
from jumar.models.local.sources import WeightsResolver
from jumar.util.user_directories import state_dir

T = TypeVar("T")


def ignore(progress: object) -> None:
    pass


async def approve(question: Question) -> Answer:
    return Answer(True)


def ask(text: str, prefill: str, tokens: int, temperature: float = 0) -> Request:
    messages = [Message("user", (Text(text),))]
    return Request("Be exact.", messages, max_output_tokens=tokens, temperature=temperature, prefill=prefill)


async def timed(work: Awaitable[T]) -> tuple[T, float]:
    start = time.monotonic()
    return await work, time.monotonic() - start


def llama_bench(path: Path, read: int, written: int) -> list[float]:
    """Its tokens per second for reading and for writing."""
    options = ["-p", read, "-n", written, "-t", usable_cores(), "-r", 1, "-ngl", 0, "-o", "json"]
    command = ["llama-bench", "-m", str(path), "--no-warmup", *map(str, options)]
    return [row["avg_ts"] for row in json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))]


async def measure(source: str) -> None:
    resolver = WeightsResolver(state_dir(os.environ) / "models", ignore, approve, os.environ)
    weights = await resolver.resolve(source)
    _, finding = await timed(resolver.resolve(source))
    weights.path.read_bytes()  # so that loading does not measure the disk
    model, loading = await timed(LocalModel.open(source, LocalEngine(weights.path, os.environ), ignore))
    # Code of this project, which no model was trained on.
    code = textwrap.dedent(inspect.getsource(usable_cores))
    opening = "```python\n" + " ".join(code.split(" ")[:12])
    shown = f"```python\n{code}```\nRepeat this function, and explain it."

    async def writing_speed(request: Request, count: int = 1) -> float:
        (_, usage), seconds = await timed(model.samples(request, count, ignore))
        return usage.output / seconds

    try:
        first, seconds = await timed(model.reply(ask(shown, opening, 1), ignore))
        reading = first.usage.input / seconds
        copying = await writing_speed(ask(shown, opening, 48))
        await model.reply(ask(shown, "In plain words,", 1), ignore)
        writing = await writing_speed(ask(shown, "In plain words,", 16))
        batch = await writing_speed(ask(shown, "In plain words,", 8, temperature=1), SLOTS)
        (logprob, _), usage = await model.likelihoods(
            ask("Write code.", "```python\n", 1), [code, ""], ignore
        )
    finally:
        await model.aclose()
    print(f"{source}: {weights.path.stat().st_size / 1e9:.1f} GB")
    print(f"  found in {finding:.1f} s, loaded in {loading:.1f} s")
    print(f"  reads {reading:.1f} tokens/s over {first.usage.input}, writes {writing:.1f}")
    print(f"  copies {copying / writing:.2f} times as fast, and writes {SLOTS} samples {batch / writing:.2f}")
    print(f"  log-likelihood of {usage.output} tokens of code: {logprob / usage.output:.3f} each")
    if shutil.which("llama-bench"):
        reads, writes = llama_bench(weights.path, 64, 8)
        print(f"  llama-bench reads {reads:.1f}, writes {writes:.1f}")
        print(f"  as a multiple of it: reading {reading / reads:.2f}, writing {writing / writes:.2f}")


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    for name in sys.argv[1:]:
        asyncio.run(measure(name))
