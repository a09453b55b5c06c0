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
    """This one lets a fit run to its end. A helper's is asked only to keep and give shares."""

    def review(self, progress: Progress) -> Decision:
        """Called after every iteration, which may take under a millisecond: do no I/O here."""
        return Decision.CONTINUE

    def save(self, checkpoint: Arrays) -> None:
        """Keep a state, with the shares just saved. Any crew resumes from it, bit for bit."""

    def save_share(self, member: int, share: Arrays) -> bool:
        """Put a member's part of the next checkpoint by, and say whether there was room."""
        return True

    def drop_shares(self) -> None:
        """Give up the next checkpoint, since a member found no room."""

    def load_share(self, member: int) -> Arrays:
        """Give a part of the checkpoint that the fit resumes from."""
        raise NotImplementedError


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
