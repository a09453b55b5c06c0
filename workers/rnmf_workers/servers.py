"""Finding which of the Redis servers for crews' messages a member can use."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import redis

from rnmf_service.redis_options import connect
from rnmf_service.settings import Settings
from rnmf_workers.exchange import Keys

log = logging.getLogger(__name__)

PROBE_SECONDS = 1
MARK_SECONDS = 30
"""How long a mark lasts while the crew forms. Then the members with inboxes beside it renew it."""


def listed_urls(settings: Settings) -> list[str]:
    return (settings.crew_redis_urls or "").split()


def find_servers(
    settings: Settings, keys: Keys, scope: ExitStack, leads: bool
) -> dict[int, redis.Redis]:
    """Give the servers that answer, by the number with which the leader marks each.

    Going by marks, members agree on a server whatever their lists call it and wherever they put it.
    """

    def read_mark(at: int, url: str) -> int | None:
        try:
            with connect(url, PROBE_SECONDS) as client:
                if leads:
                    client.set(keys("server"), at, ex=MARK_SECONDS, nx=True)
                mark = client.get(keys("server"))
        except redis.RedisError as error:
            log.warning("server %d of RNMF_CREW_REDIS_URLS is left out: %s", at + 1, error)
            return None
        return None if mark is None else int(mark)

    urls = listed_urls(settings)
    with ThreadPoolExecutor(len(urls) or 1) as pool:
        marks = list(pool.map(read_mark, range(len(urls)), urls))
    return {
        mark: scope.enter_context(connect(url, settings.lease_seconds))
        for mark, url in zip(marks, urls, strict=True)
        if mark is not None
    }
