"""How whoever runs a fit watches it, stops it and keeps its checkpoints."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from rnmf.core.arrays import Arrays
from rnmf.core.errors import RnmfError


class Decision(IntEnum):
    """The one decision of an iteration, made by the leader and obeyed by the whole crew."""

    CONTINUE = 0
    CHECKPOINT = 1
    SUSPEND = 2
    """Checkpoint, then stop."""
    CANCEL = 3


@dataclass(frozen=True)
class Progress:
    stage: Literal["search", "fit"]
    """"search" while settings on "auto" are being chosen."""
    iteration: int
    max_iter: int
    objective: float


class Supervisor:
    """Consulted on the leader only. This one lets a fit run to its end."""

    def review(self, progress: Progress) -> Decision:
        """Called after every iteration, which may take under a millisecond: do no I/O here."""
        return Decision.CONTINUE

    def save(self, checkpoint: Arrays) -> None:
        """Keep all the solver's state. A crew of any size resumes from it, bit for bit."""


class Reporter(Supervisor):
    """Passes each iteration's progress to a function."""

    def __init__(self, report: Callable[[Progress], None]) -> None:
        self._report = report

    def review(self, progress: Progress) -> Decision:
        self._report(progress)
        return Decision.CONTINUE


class Stopped(RnmfError):
    """Raised on every member of the crew after a decision to suspend or cancel."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(f"the fit was told to {decision.name.lower()}")
        self.decision = decision
