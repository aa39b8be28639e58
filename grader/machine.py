"""The cores and the memory that this process may really use. A hub allows less than it shows."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# A worker with torch loaded, and the processes in which it runs answers.
MEMORY_PER_WORKER = 700 * 2**20

_MEMBERSHIPS = Path("/proc/self/cgroup")
_CONTROL_GROUPS = Path("/sys/fs/cgroup")


def allowed_cores() -> list[int]:
    """The numbers of the cores that this process may be put on."""
    if sys.platform == "linux":
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def usable_cores() -> int:
    """Rounded down: a process that overruns its quota is halted for the rest of each period."""
    limits = [len(allowed_cores())]
    for group in _control_groups("cpu"):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # the other version's files, or "max"
                quota, period = (int(n) for f in files for n in (group / f).read_text().split())
                limits += [max(quota // period, 1)] if quota > 0 else []
    return min(limits)


def usable_memory() -> int:
    """The bytes that are still to be had."""
    limits = [int(psutil.virtual_memory().available)]
    for group in _control_groups("memory"):
        # The group's whole usage would include cached files, which give way when memory is needed.
        for limit, held in (("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss")):
            with suppress(OSError, ValueError):
                room = int((group / limit).read_text())
                limits.append(max(room - _memory_statistic(group, held), 0))
    return min(limits)


def usable_workers() -> int:
    """How many submissions can be graded at a time."""
    return max(min(usable_cores(), usable_memory() // MEMORY_PER_WORKER), 1)


def _memory_statistic(group: Path, name: str) -> int:
    with suppress(OSError, KeyError):
        return int(dict(map(str.split, (group / "memory.stat").read_text().splitlines()))[name])
    return 0


def _control_groups(controller: str) -> Iterator[Path]:
    """This process's group and those above it, since a limit on any of them holds."""
    with suppress(OSError, ValueError):
        for line in _MEMBERSHIPS.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                # Version 2 has one tree, and names no controllers. Version 1 has one for each.
                root = _CONTROL_GROUPS / controller if controllers else _CONTROL_GROUPS
                group = Path(name.lstrip("/"))
                yield from (root / each for each in (group, *group.parents))
