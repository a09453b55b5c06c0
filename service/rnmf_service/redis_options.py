"""One reading of `RNMF_REDIS_URL` for every connection, the broker's included."""

import inspect
import re
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.connection import AbstractConnection, parse_url
from redis.retry import Retry

_ADDRESS = re.compile(r"rediss?://([^/?#]*@)?(\[.*\]|[^/?#:@]*)(:[0-9]*)?(/[0-9]*/?)?(\?|$)")
# Each connection's time-out suits its use, replies are bytes, and a command is never repeated.
_OURS = {
    "decode_responses",
    "max_connections",
    "retry_on_error",
    "retry_on_timeout",
    "socket_timeout",
    "timeout",
}


def connection_options(url: str, **defaults: Any) -> dict[str, Any]:
    """Give the arguments of a `redis.ConnectionPool`, or raise `ValueError`."""
    if not _ADDRESS.match(url):
        raise ValueError(
            "give redis://:PASSWORD@HOST:PORT/NUMBER, or rediss:// for TLS, with the database's "
            "number, and percent-encode the password"
        )
    given: dict[str, Any] = parse_url(url)  # type: ignore[no-untyped-call]
    options = {name: value for name, value in given.items() if name not in _OURS}
    kind = options.get("connection_class", redis.Connection)
    known = {
        name
        for each in (kind, redis.Connection, AbstractConnection)
        for name in inspect.signature(each).parameters
    }
    if unknown := sorted(options.keys() - known - {"connection_class"}):
        hint = "; TLS needs rediss://" if unknown[0].startswith("ssl") else ""
        raise ValueError(f"Redis has no option {unknown[0]}{hint}")
    if needs := options.get("ssl_cert_reqs"):
        # Celery's documents write CERT_REQUIRED, and redis-py's write required.
        options["ssl_cert_reqs"] = needs.lower().removeprefix("cert_")
        if options["ssl_cert_reqs"] not in ("required", "optional", "none"):
            raise ValueError("ssl_cert_reqs is required, optional or none")
    return {**defaults, **options, "retry": Retry(NoBackoff(), 0)}


def connect(url: str, seconds: float) -> redis.Redis:
    """Give a client that waits so long for Redis. Closing it closes its connections."""
    options = connection_options(url, socket_timeout=seconds, socket_connect_timeout=seconds)
    return redis.Redis.from_pool(redis.ConnectionPool(**options))
