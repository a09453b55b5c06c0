"""The cluster's broker: kombu's Redis transport, connected as all other clients of Redis are.

The stock one reads a URL's options in its own way, fails on most, and accepts any certificate.
"""

import redis
from kombu.transport import redis as stock

from rnmf_service.redis_options import connection_options


class Channel(stock.Channel):  # type: ignore[misc]
    def _get_pool(self, asynchronous: bool = False) -> redis.ConnectionPool:
        given = self.connection.client.transport_options
        return redis.ConnectionPool(**connection_options(given["url"], **given["defaults"]))


class Transport(stock.Transport):  # type: ignore[misc]
    Channel = Channel
