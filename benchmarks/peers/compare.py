"""Installs jumar and its peers, gives each the same scripted work, and prints the figures and the targets.

Needs Linux with git, uv, npm, unshare, ip, bubblewrap and socat, and 2 GB of disk. Use a quiet machine.
"""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from harnesses import CLAUDE, FLOOR, JUMAR, PEERS, SANDBOXED_CLAUDE, Harness
from trial import Trial, make_repository, prepare, run

STEPS = 200
FILES = 2_000
EDGE = 20
"""So many steps at each end give the early and the late figure."""


@dataclass
class Figures:
    harness: Harness
    version: str = ""
    size: float = 0
    starts: list[float] = field(default_factory=list)
    timed: list[Trial] = field(default_factory=list)
    weighed: list[Trial] = field(default_factory=list)

    def step(self, first: int = 0, last: int = STEPS) -> float:
        return median(time for trial in self.timed for time in trial.steps[first:last])

    def mean_step(self) -> float:
        return median(sum(trial.steps) / STEPS for trial in self.timed)

    def growth(self) -> float:
        return self.step(-EDGE) - self.step(0, EDGE)

    def start(self) -> float:
        return median(self.starts)

    def request(self) -> int:
        return len(self.timed[0].first_request)

    def resident(self) -> float:
        return max(trial.resident for trial in self.weighed)

    def proportional(self) -> float:
        return max(trial.proportional for trial in self.weighed)


def measure(installs: Path, repository: Path, rounds: int) -> dict[str, Figures]:
    """The harnesses take turns, so that a slow spell of the machine falls on all of them."""
    everyone = [
        Figures(harness, **(harness.package.facts(installs) if harness.package else {}))
        for harness in (FLOOR, JUMAR, *PEERS)
    ]
    for one in everyone:
        run(one.harness, installs, repository, 2)  # writes bytecode, and fills the page cache
        one.weighed.append(run(one.harness, installs, repository, STEPS, weigh=True))
    for number in range(rounds):
        print(f"Round {number + 1} of {rounds}", flush=True)
        for one in everyone:
            one.timed.append(run(one.harness, installs, repository, STEPS))
            short = [run(one.harness, installs, repository, 1) for _ in range(2)]
            one.starts += [trial.start for trial in (one.timed[-1], *short)]
    return {one.harness.name: one for one in everyone}


def print_figures(everyone: dict[str, Figures]) -> None:
    print(
        "\n| Harness | Sandbox | Start, s | First step, ms | Steps 1-20, ms | Steps 181-200, ms "
        "| Mean step, ms | Peak RSS (PSS), MiB | First request, bytes | Install, MiB |\n" + "|---" * 10 + "|"
    )
    for name, one in everyone.items():
        print(
            f"| {name} {one.version} | {'on' if one.harness.sandboxed else 'off'} | {one.start():.2f} "
            f"| {one.step(0, 1):.0f} | {one.step(0, EDGE):.1f} | {one.step(-EDGE):.1f} "
            f"| {one.mean_step():.1f} | {one.resident():.0f} ({one.proportional():.0f}) "
            f"| {one.request():,} | {one.size:.0f} |"
        )


def print_targets(everyone: dict[str, Figures]) -> None:
    peers = [everyone[harness.name] for harness in PEERS]
    unconfined = [one for one in peers if not one.harness.sandboxed]
    confined = [everyone[SANDBOXED_CLAUDE.name]]
    targets = [
        ("Median step", Figures.step, unconfined, 0.7),
        ("Median step", Figures.step, confined, 0.1),
        ("Mean step", Figures.mean_step, unconfined, 0.7),
        ("Mean step", Figures.mean_step, confined, 0.1),
        ("Growth of a step", Figures.growth, [everyone[FLOOR.name]], 2),
        ("Start", Figures.start, confined, 1),
        ("First request", Figures.request, [everyone[CLAUDE.name]], 0.25),
        ("Peak RSS", Figures.resident, peers, 0.5),
        ("Peak PSS", Figures.proportional, peers, 0.5),
        ("Install", lambda one: one.size, peers, 2 / 3),
    ]
    print("\n| Measure | Against | Ratio | Target | Met |\n" + "|---" * 5 + "|")
    for title, figure, rivals, most in targets:
        best = min(rivals, key=figure)
        ours, theirs = figure(everyone[JUMAR.name]), figure(best)
        met = "yes" if ours <= most * theirs else "NO"
        print(f"| {title} | {best.harness.name} | {ours / theirs:.2f} | {most:.2g} | {met} |")


def main() -> None:
    arguments = prepare(__doc__, [JUMAR, *PEERS], ("git", "uv", "npm", "unshare", "ip", "bwrap", "socat"))
    with tempfile.TemporaryDirectory() as repository:
        make_repository(Path(repository), FILES)
        everyone = measure(arguments.installs, Path(repository), arguments.rounds)
    print_figures(everyone)
    print_targets(everyone)


if __name__ == "__main__":
    main()
