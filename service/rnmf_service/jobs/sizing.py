"""How many workers a job gets, given the memory that each may use."""

from collections.abc import Iterator, Sequence

from rnmf.core.errors import LimitError
from rnmf.core.machine import usable_memory
from rnmf.problem.definition import Problem

KEPT_BACK_BYTES = 128 * 2**20
KEPT_BACK_SHARE = 0.05


def memory_for_workers() -> int:
    """Leave room for the supervisor, and to stop a job before the system kills its worker."""
    return int((1 - KEPT_BACK_SHARE) * usable_memory()) - KEPT_BACK_BYTES


def fits_in_memory(problem: Problem, memories: Sequence[int]) -> bool:
    """Whether a crew with these memories can hold a problem."""
    return problem.memory_bytes(len(memories)) <= min(memories)


def crew_size(problem: Problem, wanted: int, leader: int, others: Sequence[int]) -> int:
    """Give the size nearest to `wanted` that fits, preferring a smaller one, or else 1."""
    sizes = list(_fitting_sizes(problem, [leader, *sorted(others, reverse=True)]))
    return max((size for size in sizes if size <= wanted), default=min(sizes, default=1))


def fewest_workers(problem: Problem, memories: Sequence[int]) -> int:
    """Give the smallest crew from these workers that can hold a problem, or refuse it."""
    offers = sorted(memories, reverse=True)[: problem.largest_crew]
    if size := next(_fitting_sizes(problem, offers), None):
        return size
    needed = problem.memory_bytes(len(offers))
    where = "its worker" if len(offers) == 1 else f"each of {len(offers)} workers"
    raise LimitError(
        f"this job needs about {needed / 2**20:,.0f} MiB of memory ({needed} bytes) on {where}, "
        f"which may use {offers[-1] / 2**20:,.0f} MiB; lower the rank, use coarser slots or fewer "
        "columns, or provide larger or more workers"
    )


def _fitting_sizes(problem: Problem, memories: Sequence[int]) -> Iterator[int]:
    sizes = range(1, min(len(memories), problem.most_workers) + 1)
    return (size for size in sizes if fits_in_memory(problem, memories[:size]))
