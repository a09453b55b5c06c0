"""How many workers a job gets."""

from collections.abc import Sequence

from rnmf.problem import Problem


def fits(problem: Problem, memories: Sequence[int]) -> bool:
    """Whether a crew with these memories can hold a problem."""
    return problem.memory_bytes(len(memories)) <= min(memories)


def crew_size(problem: Problem, wanted: int, leader: int, others: Sequence[int]) -> int | None:
    """Give the size nearest to `wanted` that these memories allow, preferring a smaller one."""
    memories = [leader, *sorted(others, reverse=True)][: problem.largest_crew]
    sizes = [size for size in range(1, len(memories) + 1) if fits(problem, memories[:size])]
    return max((size for size in sizes if size <= wanted), default=min(sizes, default=None))
