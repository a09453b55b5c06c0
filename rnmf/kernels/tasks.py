"""How threads share a list of tasks, with no lock.

Each thread has a run of the list, and helps with the others' once its own is done. So a thread
meets the same factors in every iteration: moving them between cores can cost a third of the time.
"""

from typing import Any

import numpy as np

from rnmf.core.arrays import Integers
from rnmf.kernels.compiling import inner
from rnmf.kernels.layout import Records
from rnmf.kernels.simd.atomics import increment, pause, read_count, swap_count

FRESH, PREPARED, UPDATED = range(3)
"""A place's stages in an iteration. While a thread moves it on from s, it is at `~s`."""
NO_TASK = 2**62
DEPTH = 8
"""Where a thread's row of tickets holds the length of its path, a cache line from its counter."""
LONGEST_PATH = 62


def new_tickets(threads: int) -> Integers:
    """A row for each thread: the tasks drawn from its run, and the path of those that it awaits."""
    return np.zeros((threads, 2 * (DEPTH + LONGEST_PATH + 2)), dtype=np.int64)


@inner
def draw(tickets: Any, thread: int, count: int) -> int:
    """Give one of `count` tasks that no thread has yet, or `NO_TASK`."""
    threads = tickets.shape[0]
    for step in range(threads):
        run = (thread + step) % threads
        task: int = run * count // threads + increment(tickets, run * tickets.shape[1])
        if task < (run + 1) * count // threads:
            return task
    return NO_TASK


@inner
def claim_task(
    tickets: Any, thread: int, tasks: Any, stages: Any, places: Records, links: Records
) -> int:
    """Give a task that can run now: `~p` to prepare place p, `p` for its turn, or `NO_TASK`.

    A turn needs its neighbours prepared, and those of earlier colours updated. That gives the
    result of strict colour rounds. A thread does for itself what it finds undone, so it waits only
    for a task that is running.
    """
    while True:
        depth = tickets[thread, DEPTH]
        if not depth:
            drawn = draw(tickets, thread, len(tasks))
            if drawn == NO_TASK:
                return NO_TASK
            _await_task(tickets, thread, tasks[drawn])
            continue
        task, link = tickets[thread, DEPTH + 2 * depth - 1], tickets[thread, DEPTH + 2 * depth]
        at, goal = (~task, PREPARED) if task < 0 else (task, UPDATED)
        stage, place = read_count(stages, at), places[at]
        if stage >= goal or (depth == 1 and stage == -goal):
            tickets[thread, DEPTH] = depth - 1
            continue
        needed = NO_TASK
        while stage == PREPARED and needed == NO_TASK and place.first_link + link < place.end_link:
            other = links[place.first_link + link].place
            is_earlier = places[other].color < place.color
            if read_count(stages, other) >= PREPARED + is_earlier:
                link += 1
            else:
                needed = other if is_earlier else ~other
        tickets[thread, DEPTH + 2 * depth] = link
        if needed != NO_TASK:
            # A full path forgets its last step, which the one before it will find again.
            tickets[thread, DEPTH] = min(depth, LONGEST_PATH - 1)
            _await_task(tickets, thread, needed)
        elif stage >= 0 and swap_count(stages, at, stage, ~stage):
            claimed: int = at if stage else ~at
            return claimed
        else:
            pause()


@inner
def finish_task(stages: Any, task: int) -> None:
    at, stage = (~task, FRESH) if task < 0 else (task, PREPARED)
    swap_count(stages, at, ~stage, stage + 1)


@inner
def _await_task(tickets: Any, thread: int, task: int) -> None:
    """Add a task to the thread's path, with none of its links looked at yet."""
    depth = tickets[thread, DEPTH] + 1
    tickets[thread, DEPTH] = depth
    tickets[thread, DEPTH + 2 * depth - 1], tickets[thread, DEPTH + 2 * depth] = task, 0
