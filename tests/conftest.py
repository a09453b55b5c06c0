"""Servers that any test may use. Each starts on first use, once for each pytest process."""

import os

import pytest

from rnmf_service.server.stack import embedded_settings, running_stack
from tests.servers import PostgresServer, RedisServer


def pytest_configure():
    """Keep the tests away from a deployment that the developer's shell points at."""
    for name in [name for name in os.environ if name.startswith("RNMF_")]:
        del os.environ[name]


@pytest.fixture(scope="session")
def postgres_server():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    return postgres_server.create_database()


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'rnmf.db'}"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def redis_server():
    with RedisServer() as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    return redis_server.url


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """The embedded stack as real processes: `url`, `key` and `store`."""
    with running_stack(embedded_settings(tmp_path_factory.mktemp("stack"))) as stack:
        yield stack
