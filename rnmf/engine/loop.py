"""The one iteration loop: acceleration, stopping, history, progress, cancel and checkpoints."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np

from rnmf.core.arrays import Arrays
from rnmf.core.errors import RnmfError
from rnmf.engine.control import Decision, Progress, Stopped, Supervisor
from rnmf.engine.solver import Solver

PATIENCE = 3
"""Small steps in a row that end a fit. One is not enough: steps are small after each restart."""


@dataclass
class History:
    """How a fit has gone so far. Every member of a crew keeps the same one."""

    steps: list[tuple[float, float, float, float]] = field(default_factory=list)
    """The iteration, data loss, penalty and whether the step was accepted."""
    streak: int = 0
    """Steps accepted since the last restart."""
    small_steps: int = 0

    @property
    def iteration(self) -> int:
        return int(self.steps[-1][0]) if self.steps else 0

    @property
    def data_loss(self) -> float:
        return self.steps[-1][1]

    @property
    def objective(self) -> float:
        return self.steps[-1][1] + self.steps[-1][2] if self.steps else math.inf

    @property
    def converged(self) -> bool:
        return self.small_steps >= PATIENCE

    def record(self, loss: float, penalty: float, updates: int, tol: float, descends: bool) -> bool:
        """Note a step, and say whether to keep it."""
        before, iteration = self.objective, self.iteration + updates
        if not math.isfinite(loss + penalty) and not (descends and self.streak > 1):
            raise RnmfError("the fit overflowed: rescale the data or the start, or lower a weight")
        if descends and not loss + penalty <= before:
            # A step with no momentum can only rise by rounding, so there is nothing left to gain.
            self.small_steps, self.streak = self.small_steps if self.streak else PATIENCE, 0
            self.steps.append((iteration, *self.steps[-1][1:3], False))
            return False
        small = abs(before - loss - penalty) <= tol * updates * (loss + penalty)
        self.small_steps, self.streak = self.small_steps + 1 if small else 0, self.streak + 1
        self.steps.append((iteration, loss, penalty, True))
        return True

    def trace(self) -> dict[str, list[Any]]:
        iterations, losses, penalties, accepted = np.array(self.steps).T
        return {
            "iteration": iterations.astype(int).tolist(),
            "objective": (losses + penalties).tolist(),
            "data_loss": losses.tolist(),
            "penalty": penalties.tolist(),
            "accepted": accepted.astype(bool).tolist(),
        }

    def to_arrays(self) -> Arrays:
        return {
            "steps": np.array(self.steps),
            "counters": np.array([self.streak, self.small_steps]),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(list(map(tuple, arrays["steps"].tolist())), *arrays["counters"].tolist())


def iterate(
    solver: Solver[Any],
    supervisor: Supervisor,
    stage: Literal["search", "fit"],
    save: Callable[[Arrays], None],
    checkpoint: Arrays | None = None,
) -> History:
    """Run a started solver to its end, from a checkpoint if there is one.

    After m accepted steps in a row the momentum is m / (m + 3). A step that raises the objective is
    undone, and m returns to 0.
    """
    params, crew, history = solver.params, solver.training.crew, History()
    if checkpoint and solver.can_restore(checkpoint):
        _restore(solver, supervisor, checkpoint)
        history = History.from_arrays(checkpoint)
    is_alone, first = crew.exchange.size == 1, history.iteration

    def review() -> Decision:
        if not crew.leads or history.iteration == first:
            return Decision.CONTINUE
        progress = Progress(stage, history.iteration, params.max_iter, history.objective)
        return supervisor.review(progress)

    def obey(decision: int) -> None:
        if decision in (Decision.CHECKPOINT, Decision.SUSPEND):
            state = solver.state() if is_alone else _save_shares(solver, supervisor)
            if state is not None:
                save(state | history.to_arrays())
        if decision in (Decision.SUSPEND, Decision.CANCEL):
            raise Stopped(Decision(decision))

    while history.iteration < params.max_iter and not (params.tol and history.converged):
        updates = solver.updates_after(history.iteration)
        momentum = history.streak / (history.streak + 3) if solver.descends else 0.0
        rows = solver.advance(momentum, updates)
        # A crew's leader reviews the step before, so that its decision travels with the sums.
        (loss, penalty), decision = crew.vote(rows, Decision.CONTINUE if is_alone else review())
        if history.record(max(loss, 0), penalty, updates, params.tol, solver.descends):
            solver.accept()
        obey(review() if is_alone else decision)
    if not is_alone:
        obey(crew.vote(np.zeros((0, 0)), review())[1])
    return history


def _save_shares(solver: Solver[Any], supervisor: Supervisor) -> Arrays | None:
    """Let each member save its own share. Once all have, give the leader their index."""
    crew = solver.training.crew
    is_saved = supervisor.save_share(crew.exchange.member, solver.state())
    (unsaved,), _ = crew.vote(np.array([[float(not is_saved)]]), Decision.CONTINUE)
    if crew.leads and unsaved:
        supervisor.drop_shares()
    return {"owners": crew.owners} if crew.leads and not unsaved else None


def _restore(solver: Solver[Any], supervisor: Supervisor, checkpoint: Arrays) -> None:
    """Read only the shares that hold this member's regions, one at a time."""
    if (owners := checkpoint.get("owners")) is None:
        solver.restore(checkpoint)
    else:
        for member in np.unique(owners[solver.training.crew.own]).tolist():
            regions = np.flatnonzero(owners == member)
            solver.restore(supervisor.load_share(member) | {"regions": regions})
    solver.resume()
