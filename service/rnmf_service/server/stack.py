"""The service's processes on this host: the API, the reaper and some workers."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import httpx
from pydantic import SecretStr
from redis import RedisError
from sqlalchemy.exc import DBAPIError, OperationalError

from rnmf.core.errors import RnmfError
from rnmf.core.machine import usable_cores
from rnmf_service.jobs.reaper import run_reaper
from rnmf_service.jobs.roll_call import UNLISTED, are_unlisted, calling_roll
from rnmf_service.jobs.sizing import memory_for_workers
from rnmf_service.processes import Child, keep_running, run_once
from rnmf_service.settings import Settings
from rnmf_service.store.database import Store
from rnmf_service.store.errors import is_disk_full
from rnmf_service.store.keys import install_first_key
from rnmf_service.store.migration import migrate
from rnmf_service.store.presence import live_workers

START_SECONDS = 120


@dataclass(frozen=True)
class Stack:
    url: str
    key: str
    store: Store


@contextmanager
def running_stack(
    settings: Settings,
    *,
    host: str = "127.0.0.1",
    port: int = 0,
    workers: int = 1,
    log: IO[bytes] | None = None,
) -> Iterator[Stack]:
    """Migrate, start everything and wait for the API to answer. Port 0 takes a free one.

    The processes write to `log`, if given. They end with the block, or with this process.
    """
    with ExitStack() as scope:
        listener = scope.enter_context(_listen(host, port))
        store = scope.enter_context(migrated_store(settings))
        key = install_first_key(store)
        socket_number = listener.fileno()
        api = Child(
            "rnmf_service.server",
            environment_of(settings),
            [str(socket_number)],
            [socket_number],
            log,
        )
        scope.enter_context(keep_running([api, *_local_workers(settings, workers, log)]))
        scope.enter_context(run_reaper(store))
        scope.enter_context(calling_roll(store))
        url = _url_of(listener)
        _await_api(url, api)
        if not workers:
            warm_up = Child("rnmf_service.server.warm_up", api.environment, output=log)
            scope.enter_context(run_once(warm_up))
        yield Stack(url, key, store)


@contextmanager
def running_worker(settings: Settings) -> Iterator[None]:
    """Run one worker, and a slower reaper that keeps the queue moving while no API is up."""
    with (
        migrated_store(settings) as store,
        keep_running(_local_workers(settings, 1)),
        run_reaper(store, seconds=1),
    ):
        yield


def check_worker(settings: Settings) -> None:
    """Raise unless a worker on this host is alive and can be given jobs."""
    try:
        with closing(Store(settings)) as store, store.read() as session:
            workers = [live.worker for live in live_workers(session)]
        here = [worker.id for worker in workers if worker.host == socket.gethostname()]
        if not here:
            raise RnmfError("no worker on this host has reported lately")
        if are_unlisted(settings, here):
            raise RnmfError(UNLISTED)
    except DBAPIError as error:
        raise RnmfError(f"cannot use the database {settings.database}: {error.orig}") from None
    except RedisError as error:
        raise RnmfError(f"cannot use Redis: {error}") from None


def embedded_settings(data_dir: Path, **changes: object) -> Settings:
    """Settings for a stack that lives in one folder, whatever the environment points at."""
    apart = {"data_dir": data_dir, "database_url": None, "redis_url": None, "api_key": None}
    return Settings(**{**apart, **changes})  # type: ignore[arg-type]


@contextmanager
def migrated_store(settings: Settings) -> Iterator[Store]:
    with closing(Store(settings)) as store:
        try:
            migrate(store)
            yield store
        except OperationalError as error:
            if is_disk_full(error):
                advice = "free a few megabytes on it, then run `rnmf prune`"
                raise RnmfError(f"the disk of {settings.database} is full; {advice}") from None
            raise RnmfError(f"cannot use the database {settings.database}: {error.orig}") from None


def _local_workers(settings: Settings, count: int, log: IO[bytes] | None = None) -> list[Child]:
    """Describe workers that share this host. Those that can form a crew also split its cores."""
    sharing = max(1, count)
    cores = max(1, usable_cores() // sharing) if settings.redis_url else usable_cores()
    shares = {
        "worker_threads": settings.worker_threads or cores,
        "worker_memory_bytes": settings.worker_memory_bytes or memory_for_workers() // sharing,
        "api_key": None,
    }
    environment = environment_of(settings.model_copy(update=shares))
    return [Child("rnmf_workers", environment, output=log) for _ in range(count)]


def environment_of(settings: Settings) -> dict[str, str]:
    """Give the environment in which a child reads these very settings."""
    environment = dict(os.environ)
    for name, value in settings:
        text = value.get_secret_value() if isinstance(value, SecretStr) else value
        environment[f"RNMF_{name.upper()}"] = "" if text is None else str(text)
    return environment


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        message = f"cannot listen on {host}, port {port}: {error.strerror}. See --host and --port"
        raise RnmfError(message) from None


def _url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return str(httpx.URL(scheme="http", host=host, port=port))


def _await_api(url: str, api: Child) -> None:
    first, deadline = api.process, time.monotonic() + START_SECONDS
    with httpx.Client(trust_env=False, timeout=1) as client:
        while first.poll() is None and time.monotonic() < deadline:
            try:
                client.get(f"{url}/healthz")
            except httpx.TransportError:
                time.sleep(0.05)
            else:
                return
    raise RnmfError("the API did not start; its log says why")
