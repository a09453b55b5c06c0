"""What this process may use: its packages, and a container's cores and memory, not its host's."""

import math
import os
from importlib.util import find_spec
from pathlib import Path

import psutil

CGROUP = Path("/sys/fs/cgroup")


def _limit(*files: str) -> list[int]:
    """Read the numbers of a cgroup limit, or none where it is not set."""
    words = [
        word
        for name in files
        if (CGROUP / name).exists()
        for word in (CGROUP / name).read_text().split()
    ]
    return [int(word) for word in words] if all(map(str.isdigit, words)) else []


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota = _limit("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return min(cores or 1, math.ceil(quota[0] / quota[1])) if quota else cores or 1


def usable_memory() -> int:
    """In bytes."""
    physical: int = psutil.virtual_memory().total
    return min([physical, *_limit("memory.max", "memory/memory.limit_in_bytes")])


def require_package(name: str, purpose: str) -> None:
    """Explain a failure that the light distribution, rnmf-client, would otherwise leave bare."""
    if find_spec(name) is None:
        message = f"{purpose} needs {name}, which rnmf-client leaves out"
        raise ModuleNotFoundError(f"{message}: use rnmf.Client, or install rnmf itself", name=name)
