"""One worker process: what it has to work with, and how it shows that it is alive."""

import os
import secrets
import socket
import threading

import rnmf
from rnmf.core.machine import usable_cores, usable_memory
from rnmf_service.jobs.broker import Wakeups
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
        self.memory_bytes = self.settings.worker_memory_bytes or usable_memory()
        self.stopping = threading.Event()
        self.busy = threading.Lock()
        """Held during a task."""
        self.claim: Claim | None = None
        """The attempt in hand."""
        self.superseded_at: float | None = None
        """When that attempt was found to be over, if its fit has yet to stop."""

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
