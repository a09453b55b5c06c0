"""The Celery broker. Its messages only wake workers up, so losing one loses no job."""

import logging
from typing import Any

import redis
from celery import Celery
from kombu.exceptions import OperationalError

from rnmf_service.redis_options import connect
from rnmf_service.settings import Settings

log = logging.getLogger(__name__)

WAKE_TASK = "rnmf.wake"
HELP_TASK = "rnmf.help"
PATIENCE_SECONDS = 1
"""How long a sender waits for Redis."""


def celery_app(settings: Settings, **redis_defaults: Any) -> Celery:
    options: dict[str, Any]
    app = Celery("rnmf", set_as_current=False, fixups=[])
    app.conf.update(task_default_queue="rnmf", task_ignore_result=True, accept_content=["json"])
    if settings.redis_url is None:
        spool = str(settings.folder("queue"))
        url, transport = "filesystem://spool", "rnmf_service.jobs.spool:Transport"
        options = dict.fromkeys(("data_folder_in", "data_folder_out", "control_folder"), spool)
    else:
        url, transport = "redis://broker", "rnmf_service.jobs.redis_transport:Transport"
        options = {"url": settings.redis_url, "defaults": redis_defaults}
    # Unlike `broker_url`, the other two cannot be overridden by a stray CELERY_BROKER_URL.
    app.conf.update(broker_read_url=url, broker_write_url=url, broker_transport=transport)
    app.conf.broker_transport_options = options
    return app


class Wakeups:
    """Sends tasks by name. Threads may share one."""

    def __init__(self, settings: Settings) -> None:
        self._redis_url = settings.redis_url
        self._app = celery_app(
            settings, socket_timeout=PATIENCE_SECONDS, socket_connect_timeout=PATIENCE_SECONDS
        )
        self._app.conf.broker_transport_options["max_retries"] = 0

    def send(self, count: int = 1) -> None:
        """Tell idle workers to look at the queue. If the broker is down, the reaper will."""
        self._send(count, WAKE_TASK, [], priority=3)

    def invite(self, count: int, job_id: str, attempt: int, memory_bytes: int) -> None:
        """Ask for helpers, ahead of any wake-ups that have piled up."""
        self._send(count, HELP_TASK, [job_id, attempt, memory_bytes], priority=0)

    def broker_is_up(self) -> bool:
        if self._redis_url is None:
            return True
        try:
            with connect(self._redis_url, PATIENCE_SECONDS) as client:
                return bool(client.ping())
        except redis.RedisError:
            return False

    def close(self) -> None:
        self._app.close()

    def _send(self, count: int, task: str, arguments: list[Any], priority: int) -> None:
        try:
            for _ in range(count):
                self._app.send_task(
                    task, arguments, priority=priority, retry=False, ignore_result=True
                )
        except (OperationalError, redis.RedisError, OSError) as error:
            log.warning("the broker did not take %s: %s", task, error)
