"""Counts the usable CPU cores. llama.cpp's threads wait for each other, so one too many slows them all."""

import contextlib
import os
from pathlib import Path

_FEW_CORES = 4


def usable_cores(root: Path = Path("/")) -> int:
    if not hasattr(os, "sched_getaffinity"):
        return max(1, (os.cpu_count() or 2) // 2)
    allowed = os.sched_getaffinity(0)
    topology = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    physical = {_read(root / topology.format(cpu)) or cpu for cpu in allowed}
    # A core's second thread helps only when there are few cores.
    return min([max(len(physical), min(len(allowed), _FEW_CORES)), *_quotas(root)])


def _quotas(root: Path) -> list[int]:
    """The CPU limits of this process's control group and its parents, such as a container's `--cpus`."""
    groups = root / "sys/fs/cgroup"
    limits = [f"{_read(groups / 'cpu/cpu.cfs_quota_us')} {_read(groups / 'cpu/cpu.cfs_period_us')}"]
    own = Path(_read(root / "proc/self/cgroup").partition("0::/")[2].split("\n")[0])
    limits += [_read(groups / group / "cpu.max") for group in (own, *own.parents)]
    quotas = []
    for limit in limits:
        with contextlib.suppress(ValueError):
            quota, period = map(int, limit.split())
            if quota > 0:
                quotas.append(max(1, quota // period))
    return quotas


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
