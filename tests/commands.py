"""The `rnmf` command as real processes."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from tests.servers import wait_until

RNMF = str(Path(sys.executable).with_name("rnmf"))


class Command:
    """Runs in a process group of its own, so that it can be killed whole, as a host would be."""

    def __init__(self, arguments, environment, log, prefix=()):
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                [*prefix, RNMF, *map(str, arguments)],
                env={**os.environ, **{name: str(value) for name, value in environment.items()}},
                stdout=output,
                stderr=output,
                process_group=0,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        if self.members():
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def terminate(self):
        """Give the exit status after a SIGTERM."""
        self.process.terminate()
        return self.process.wait(60)

    def members(self):
        """The ids of the group's living processes."""
        living = []
        for process in psutil.process_iter(["status"]):
            with suppress(ProcessLookupError):
                ours = os.getpgid(process.pid) == self.process.pid
                if ours and process.info["status"] != psutil.STATUS_ZOMBIE:
                    living.append(process.pid)
        return living


def await_ready(url):
    def is_ready():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/readyz", trust_env=False).is_success

    wait_until(is_ready, seconds=180, interval=0.1)
