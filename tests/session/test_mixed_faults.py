"""Nobody loses work and no hidden content shows, under a mix of faults. See tests/support/campaign."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from support.runs import needs, needs_bubblewrap

pytestmark = [needs_bubblewrap, needs("unshare")]


def run_campaigns(directory, faults, seeds):
    """Run one campaign for each seed at once. Each needs a mount namespace, for a disk that can fill."""
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    module = [*unshare, sys.executable, "-m", "support.campaign.trial"]
    processes = [
        subprocess.Popen(
            [*module, directory / seed, str(faults), seed],
            cwd=Path(__file__).parents[1],
            stdout=subprocess.PIPE,
        )
        for seed in seeds
    ]
    results = [json.loads(process.communicate()[0]) for process in processes]
    counts = sum((Counter(result["counts"]) for result in results), Counter())
    return counts, [problem for result in results for problem in result["problems"]]


@pytest.mark.extended
def test_a_few_faults(tmp_path):
    counts, problems = run_campaigns(tmp_path, 30, ["short"])
    assert problems == []
    assert counts["fault: a user's edit"] and counts["event: TurnEnded"]


@pytest.mark.slow
def test_many_faults(tmp_path):
    faults, seed = int(os.environ.get("FAULTS", 10_000)), os.environ.get("SEED", "1")
    workers = (os.cpu_count() or 1) + 1
    counts, problems = run_campaigns(tmp_path, faults // workers + 1, [f"{seed}-{n}" for n in range(workers)])
    print(json.dumps(dict(sorted(counts.items())), indent=1))
    assert problems == []
