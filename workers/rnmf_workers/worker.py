"""One worker process: what it has to work with, and how it shows that it is alive."""

import os
import secrets
import socket
import threading

import psutil

import rnmf
from rnmf.core.machine import usable_cores
from rnmf_service.jobs.broker import Wakeups
from rnmf_service.jobs.sizing import memory_for_workers
from rnmf_service.store import presence
from rnmf_service.store.database import Store
from rnmf_service.store.presence import LiveWorker
from rnmf_service.store.queue import Claim


class WorkerProcess:
    def __init__(self, store: Store) -> None:
        self.id = f"worker_{secrets.token_hex(6)}"
        self.store = store
        self.settings = store.settings
        self.wakeups = Wakeups(self.settings)
        self.threads = self.settings.worker_threads or usable_cores()
        self.memory_bytes = self.settings.worker_memory_bytes or memory_for_workers()
        self.stopping = threading.Event()
        self.busy = threading.Lock()
        """Held during a task."""
        self.bytes_at_claim = 0
        """The memory that the process held when the attempt in hand began."""
        self.claims = 0
        """How many attempts the process has begun."""
        self._process = psutil.Process()
        self._claim: Claim | None = None
        self.superseded_at: float | None = None
        """When the attempt in hand was found to be over, if its fit has yet to stop."""

    @property
    def claim(self) -> Claim | None:
        """The attempt in hand."""
        return self._claim

    @claim.setter
    def claim(self, claim: Claim | None) -> None:
        if claim is not None:
            self.bytes_at_claim = self.used_bytes()
            self.claims += 1
        self._claim = claim

    def used_bytes(self) -> int:
        return int(self._process.memory_info().rss)

    def report(self) -> None:
        identity = {
            "id": self.id,
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "version": rnmf.__version__,
            "threads": self.threads,
            "memory_bytes": self.memory_bytes,
        }
        with self.store.write() as session:
            presence.report_alive(session, identity)

    def peers(self) -> list[LiveWorker]:
        """The other workers that could share a job with this one."""
        if self.settings.redis_url is None:
            return []
        with self.store.read() as session:
            return [
                live
                for live in presence.live_workers(session)
                if live.worker.id != self.id and live.worker.version == rnmf.__version__
            ]

    def idle_memories(self) -> list[int]:
        """The memory of each peer that is free to help."""
        return [live.worker.memory_bytes for live in self.peers() if live.job is None]
