"""A batch of trials, one for each member of a crew, that still stops when the leader says so."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from rnmf.core.arrays import Arrays, Floats
from rnmf.core.errors import RnmfError
from rnmf.core.steps import report_step
from rnmf.engine.control import Decision, Progress, Stopped, Supervisor
from rnmf.engine.crew import LEADER, Crew

SECONDS_BETWEEN_VOTES = 0.25


def run_side_by_side(
    crew: Crew, supervisor: Supervisor, tasks: Sequence[Callable[[Supervisor], Floats]]
) -> Iterator[tuple[int, Floats]]:
    """Let each member run the task of its number, and give everyone the results by number.

    Only the leader's is sure to be needed, so a helper's that fails is just left out.
    """
    member, in_step = crew.exchange.member, _InStep(crew, supervisor)
    own: Floats = np.empty(0)
    if crew.leads:
        own = tasks[LEADER](in_step)
        # Handed over at once, so that it is saved if the job stops while helpers finish.
        yield LEADER, own
    elif member < len(tasks):
        with suppress(RnmfError):
            own = tasks[member](in_step)
    in_step.wait_for_all()
    results = [part["result"] for part in crew.gather_arrays({"result": own})]
    lengths = crew.broadcast(np.array(list(map(len, results)))).astype(np.int64)
    joined = crew.broadcast(np.concatenate([[], *results]))
    for at, result in enumerate(np.split(joined, np.cumsum(lengths)[:-1])):
        if len(result):
            yield at, result


class _InStep(Supervisor):
    """Members vote now and then on whether any is still busy, and so hear the leader's decision."""

    def __init__(self, crew: Crew, supervisor: Supervisor) -> None:
        self._crew = crew
        self._supervisor = supervisor if crew.leads else Supervisor()
        self._voted_at, self._decision = time.monotonic(), Decision.CONTINUE

    def review(self, progress: Progress) -> Decision:
        decision = self._supervisor.review(progress)
        stop = decision if decision in (Decision.SUSPEND, Decision.CANCEL) else Decision.CONTINUE
        if stop or time.monotonic() > self._voted_at + SECONDS_BETWEEN_VOTES:
            self._vote(is_busy=True, motion=stop)
        return self._decision or decision

    def save(self, checkpoint: Arrays) -> None:
        self._supervisor.save(checkpoint)

    def load_share(self, member: int) -> Arrays:
        return self._supervisor.load_share(member)

    def wait_for_all(self) -> None:
        while not self._decision and (busy := self._vote(is_busy=False)):
            size = self._crew.exchange.size
            report_step("waiting for other workers' trials", size - busy, size)
        if self._decision:
            raise Stopped(self._decision)

    def _vote(self, is_busy: bool, motion: Decision = Decision.CONTINUE) -> int:
        (busy,), decision = self._crew.vote(np.array([[float(is_busy)]]), motion)
        self._voted_at, self._decision = time.monotonic(), Decision(decision)
        return int(busy)
