"""Progress on standard error: a bar in a terminal or notebook, and a few lines in a log."""

import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

LOG_SECONDS = 5
STAGES = {
    "queued": "Waiting for a worker",
    "running": "Starting",
    "search": "Choosing settings",
    "fit": "Fitting",
    "trials": "Running trials",
}


class ProgressBar:
    def __init__(self, visible: bool | None = None) -> None:
        """By default it is visible in a terminal or notebook only."""
        self._console = Console(stderr=True, markup=False, highlight=False)
        live = self._console.is_interactive or self._console.is_jupyter
        self.visible = live if visible is None else visible
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TimeElapsedColumn(),
            console=self._console,
            transient=True,
            disable=not (live and self.visible),
        )
        self._task = self._bar.add_task(STAGES["running"], total=None)
        self._logged = ("", "", 0.0)

    def show(self, stage: str, done: int = 0, total: int | None = None, last: bool = False) -> None:
        count = f": step {done} of at most {total}" if stage in STAGES else f": {done} of {total}"
        text = STAGES.get(stage, stage.capitalize()) + (count if total else "")
        self._bar.update(self._task, description=text, completed=done, total=total)
        logged_stage, logged_text, when = self._logged
        due = last or stage != logged_stage or time.monotonic() > when + LOG_SECONDS
        if self.visible and self._bar.disable and due and text != logged_text:
            self._console.print(text)
            self._logged = (stage, text, time.monotonic())

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()
