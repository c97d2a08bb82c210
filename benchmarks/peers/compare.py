"""Installs jumar and its peers, gives each the same scripted work, and prints the figures and the targets.

Needs Linux with git, uv, npm, unshare, ip, bubblewrap and socat, and 2 GB of disk. Use a quiet machine.
"""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from harnesses import CLAUDE, FLOOR, JUMAR, PEERS, SANDBOXED_CLAUDE, Harness
from trial import Trial, make_repository, prepare, prove_setup, run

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
    writes: list[float] = field(default_factory=list)
    first_writes: list[float] = field(default_factory=list)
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
        prove_setup(one.harness, installs, repository)
        one.weighed.append(run(one.harness, installs, repository, STEPS, weigh=True))
    for number in range(rounds):
        print(f"Round {number + 1} of {rounds}", flush=True)
        for one in everyone:
            one.timed.append(run(one.harness, installs, repository, STEPS))
            writing = run(one.harness, installs, repository, EDGE, before="echo line >> notes.txt; ")
            (repository / "notes.txt").unlink()
            one.writes += writing.steps
            one.first_writes.append(writing.steps[0])
            one.starts += [
                one.timed[-1].start,
                writing.start,
                run(one.harness, installs, repository, 1).start,
            ]
    return {one.harness.name: one for one in everyone}


def print_figures(everyone: dict[str, Figures]) -> None:
    print(
        "\n| Harness | Sandbox | Start, s | First step, ms | The same if it writes, ms "
        "| Steps 1-20, ms | Steps 181-200, ms "
        "| Mean step, ms | Step that writes, ms | Peak RSS (PSS), MiB | First request, bytes "
        "| Install, MiB |\n" + "|---" * 12 + "|"
    )
    for name, one in everyone.items():
        print(
            f"| {name} {one.version} | {'on' if one.harness.sandboxed else 'off'} | {one.start():.2f} "
            f"| {one.step(0, 1):.0f} | {median(one.first_writes):.0f} "
            f"| {one.step(0, EDGE):.1f} | {one.step(-EDGE):.1f} "
            f"| {one.mean_step():.1f} | {median(one.writes):.1f} "
            f"| {one.resident():.0f} ({one.proportional():.0f}) "
            f"| {one.request():,} | {one.size:.0f} |"
        )


def print_targets(everyone: dict[str, Figures]) -> bool:
    """Returns whether all are met."""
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
        ("Peak RSS", Figures.resident, peers, 0.6),
        ("Peak PSS", Figures.proportional, peers, 0.6),
        ("Install", lambda one: one.size, peers, 0.9),
    ]
    print("\n| Measure | Against | jumar | Theirs | Ratio | Target | Met |\n" + "|---" * 7 + "|")
    met = []
    for title, figure, rivals, most in targets:
        best = min(rivals, key=figure)
        ours, theirs = figure(everyone[JUMAR.name]), figure(best)
        met.append(ours <= most * theirs)
        ratio = f"{ours / theirs:.2f}" if theirs > 0 else "none"
        print(
            f"| {title} | {best.harness.name} | {ours:,.2f} | {theirs:,.2f} | {ratio} | {most:.2g} "
            f"| {'yes' if met[-1] else 'NO'} |"
        )
    return all(met)


def main() -> None:
    arguments = prepare(__doc__, [JUMAR, *PEERS], ("git", "uv", "npm", "unshare", "ip", "bwrap", "socat"))
    with tempfile.TemporaryDirectory() as repository:
        make_repository(Path(repository), FILES)
        everyone = measure(arguments.installs, Path(repository), arguments.rounds)
    print_figures(everyone)
    raise SystemExit(0 if print_targets(everyone) else 1)


if __name__ == "__main__":
    main()
