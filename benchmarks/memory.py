"""How well memory ranks, and what it adds to start-up. `--embeddings` measures that extra too.

Each fact of the set in recall/ is asked for in two ways: by a question that paraphrases it, and by a task
that needs it but does not describe it. The three languages cover much the same topics, so in one store
a fact competes with its counterparts.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from typing import NamedTuple

from jumar.context.memory import Memory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.model_server import ModelServer

LANGUAGES = ("en", "fr", "zh")
FACTS, ROUNDS = 10_000, 9
TASK = "Add a column to the orders table, write the migration, and make sure that the integration tests pass"
RECALL = """
import pathlib, sys, time
import jumar.session.session
for name in [name for name in sys.modules if name.startswith("jumar.context.memory")]:
    del sys.modules[name]
started = time.process_time()
from jumar.context.memory import Memory
told = Memory(pathlib.Path(sys.argv[1]), sys.argv[2], environ={}, emit=print).recall(sys.argv[3], 200_000)
print(time.process_time() - started)
assert told
"""


class Case(NamedTuple):
    held_out: bool
    fact: str
    task: str
    paraphrase: str


def cases(language: str) -> list[Case]:
    text = (Path(__file__).with_name("recall") / f"{language}.txt").read_text(encoding="utf-8")
    lines = [line for line in text.splitlines() if not line.startswith("#")]
    return [Case(bool(number % 2), *line.split(" | ")) for number, line in enumerate(lines)]


def filled(state: Path, project: str, texts: list[str]) -> Memory:
    memory = Memory(state, project, environ={}, emit=lambda _: None)
    memory.file("project").parent.mkdir(parents=True)
    memory.file("project").write_text("".join(f"- 2026-01-01 fact: {text}\n" for text in texts), "utf-8")
    return memory


def print_recall(ranking: str, stores: dict[str, Memory]) -> None:
    for query, mixed in product(("paraphrase", "task"), (False, True)):
        cells = []
        for held_out, language in product((True, False), LANGUAGES):
            memory = stores["all" if mixed else language]
            hits = [
                case.fact in [fact.text for fact in memory.search(getattr(case, query), 5)]
                for case in cases(language)
                if case.held_out == held_out
            ]
            cells.append(f"{statistics.mean(hits):.2f}")
        store = "all languages" if mixed else "one language"
        print(f"| {ranking} | {query} | {store} | {' / '.join(cells[:3])} | {' / '.join(cells[3:])} |")


def start_up(scratch: Path) -> float:
    """CPU seconds of a whole `jumar -p` whose model answers at once, with nothing remembered."""
    with tempfile.TemporaryDirectory(dir=scratch) as project, ModelServer(["Done."]) as server:
        environ = {"PATH": os.environ["PATH"], "HOME": str(scratch), **server.env("anthropic")}
        command = [sys.executable, "-m", "jumar", "-p", "hi", "--model", server.model("anthropic")]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(command, cwd=project, env=environ, input="", capture_output=True, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def speed(label: str, state: Path, project: str) -> str:
    def recall() -> float:
        return float(subprocess.check_output([sys.executable, "-c", RECALL, state, project, TASK]))

    first = recall()
    rounds = [(start_up(state.parent), recall()) for _ in range(ROUNDS)]
    whole, added = (statistics.median(times) for times in zip(*rounds, strict=True))
    return f"| {label} | {first * 1e3:.0f} | {added * 1e3:.0f} | {whole * 1e3:.0f} | {added / whole:.3f} |"


def main(state: Path) -> None:
    texts = {language: [case.fact for case in cases(language)] for language in LANGUAGES}
    every = texts["all"] = [text for language in LANGUAGES for text in texts[language]]
    stores = {name: filled(state, name, facts) for name, facts in texts.items()}
    filled(state, "large", [f"{every[n % len(every)]} (service{n})" for n in range(FACTS)])
    print(f"Recall at 5 over {len(every)} facts, as {' / '.join(LANGUAGES)}\n")
    print("| Ranking | Query | Store | Held out | Tuning |\n|---|---|---|---|---|")
    print_recall("words", stores)
    speeds = [speed(f"words, {FACTS:,} facts", state, "large")]
    if "--embeddings" in sys.argv:
        for memory in stores.values():
            memory.semantic_search.enable(memory.facts())
        print_recall("embeddings", stores)
        speeds.append(speed(f"embeddings, {len(every)} facts", state, "all"))
    print("\nCPU time in a fresh process, imports included\n")
    print("| Ranking | First recall, ms | Recall, ms | Start-up, ms | Ratio |\n|---|---|---|---|---|")
    print("\n".join(speeds))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory).resolve() / "state")
