"""Serve the API with gunicorn, on a listening socket whose descriptor is the one argument."""

import resource
import sys
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger

from rnmf_service.logs import configure_logging
from rnmf_service.processes import end_with_parent
from rnmf_service.server.connections import UnstallableWorker
from rnmf_service.settings import Settings

WORKING_THREADS = 64
IDLE_CONNECTIONS = 400


class Server(BaseApplication):  # type: ignore[misc]
    """One process with many threads, which share its cache and its metrics.

    Heavy work releases the interpreter's lock, and a waiting caller has a thread of its own on
    top of the working ones. To serve more, run more of these.
    """

    def __init__(self, settings: Settings, descriptor: int) -> None:
        self.settings = settings
        self.descriptor = descriptor
        super().__init__()

    def load_config(self) -> None:
        threads = WORKING_THREADS + self.settings.max_waiting_callers
        options = {
            "bind": f"fd://{self.descriptor}",
            "worker_class": PromptWorker,
            "workers": 1,
            "threads": threads,
            "worker_connections": threads + IDLE_CONNECTIONS,
            # Longer than clients and proxies keep a connection, so that they close it first.
            "keepalive": 75,
            "timeout": 120,
            "graceful_timeout": 15,
            "control_socket_disable": True,
            "logger_class": SharedLogger,
        }
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> Flask:
        # After the fork, which Polars does not survive. The first reader loads beside the API.
        from rnmf_service.http.apart import readers

        readers.keep_one_ready()
        from rnmf_service.server.app import create_app

        return create_app(self.settings)


class PromptWorker(UnstallableWorker):
    """Keeps nobody waiting when it starts or stops."""

    def run(self) -> None:
        self.wsgi.extensions["watcher"].serving = lambda: self.alive
        super().run()

    def set_accept_enabled(self, enabled: bool) -> None:
        super().set_accept_enabled(enabled)
        # Gunicorn would hold the port until its last request ends, and so block a successor.
        if not enabled and not self.alive:
            for listener in self.sockets:
                listener.close()


class SharedLogger(Logger):  # type: ignore[misc]
    """Leaves gunicorn's warnings to the process's JSON log."""

    def setup(self, cfg: Any) -> None:
        self.error_log.propagate = True


def _allow_open_files(count: int) -> None:
    """Connections and their uploads may need more than the usual limit of 1,024."""
    usual, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= usual < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if most < 0 else min(count, most), most))


if __name__ == "__main__":
    settings = Settings()
    configure_logging(settings.log_level)
    end_with_parent()
    _allow_open_files(3 * (WORKING_THREADS + IDLE_CONNECTIONS + settings.max_waiting_callers))
    Server(settings, int(sys.argv[1])).run()
