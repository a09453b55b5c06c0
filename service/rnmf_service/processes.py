"""Background work: threads that repeat a call, and child processes that are kept running."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NoReturn

log = logging.getLogger(__name__)

HAND_OVER_SECONDS = 20
"""How long a process may take to stop once it is told to."""
RESTART_SECONDS = 0.5
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


@dataclass
class Child:
    """A Python module, run as a program. It must call `end_with_parent`."""

    module: str
    environment: Mapping[str, str]
    arguments: Sequence[str] = ()
    descriptors: Sequence[int] = ()
    output: IO[bytes] | None = None
    process: subprocess.Popen[bytes] = field(init=False)

    def start(self) -> None:
        self.process = subprocess.Popen(
            # -P keeps the user's current folder out of the import path.
            [sys.executable, "-P", "-m", self.module, *self.arguments],
            env=self.environment,
            pass_fds=self.descriptors,
            stdin=subprocess.PIPE,
            stdout=self.output,
            stderr=self.output,
        )

    def reap(self, seconds: float = 0) -> None:
        """Wait for the process to end, and kill it if it takes too long."""
        try:
            self.process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


@contextmanager
def keep_running(children: Sequence[Child]) -> Iterator[None]:
    def restart_dead() -> None:
        for child in children:
            if (status := child.process.poll()) is not None:
                log.warning("%s ended with status %d and is being restarted", child.module, status)
                child.reap()
                child.start()

    for child in children:
        child.start()
    try:
        with pulse(restart_dead, RESTART_SECONDS):
            yield
    finally:
        for child in children:
            child.process.terminate()
        deadline = time.monotonic() + HAND_OVER_SECONDS + 5
        for child in children:
            child.reap(deadline - time.monotonic())


@contextmanager
def run_once(child: Child) -> Iterator[None]:
    """Run a child beside the block, and kill it if it has not ended by then."""
    child.start()
    threading.Thread(target=child.process.wait, name=child.module, daemon=True).start()
    try:
        yield
    finally:
        child.reap()


def end_with_parent() -> None:
    """Send this process SIGTERM when its parent's end of stdin closes, as it does on any death."""

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, name="parent", daemon=True).start()


def die_first_without_memory() -> None:
    """Ask Linux to kill this process before the API, should the host run out of memory."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


@contextmanager
def until_terminated() -> Iterator[None]:
    """Leave the block on SIGTERM or Ctrl-C, and let no second signal cut the clean-up short."""

    def leave(*_: object) -> NoReturn:
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: None)
        raise KeyboardInterrupt

    for number in STOP_SIGNALS:
        signal.signal(number, leave)
    with suppress(KeyboardInterrupt):
        yield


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
