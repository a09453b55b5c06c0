"""Work that repeats in the background."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


@contextmanager
def pulse(beat: Callable[[], object], seconds: float) -> Iterator[None]:
    """Call `beat` every so often on a thread while the block runs. An error skips one beat."""
    done = threading.Event()

    def repeat() -> None:
        failing = False
        while not done.wait(seconds):
            try:
                beat()
                failing = False
            except Exception:
                if not failing:  # One outage is one log entry.
                    log.warning("%s failed and will be retried", beat.__qualname__, exc_info=True)
                failing = True

    thread = threading.Thread(target=repeat, name=beat.__qualname__, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
