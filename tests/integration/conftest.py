"""One app serves each database, and is emptied before each test."""

import pytest

from tests.in_process import emptied, migrated_app


@pytest.fixture(scope="session")
def sqlite_app(tmp_path_factory):
    with migrated_app(tmp_path_factory.mktemp("api")) as app:
        yield app


@pytest.fixture(scope="session")
def postgresql_app(tmp_path_factory, postgres_server):
    with migrated_app(tmp_path_factory.mktemp("api"), postgres_server.create_database()) as app:
        yield app


@pytest.fixture
def api(sqlite_app):
    with emptied(sqlite_app) as api:
        yield api


@pytest.fixture(params=["sqlite", "postgresql"])
def each_api(request):
    with emptied(request.getfixturevalue(f"{request.param}_app")) as api:
        yield api


@pytest.fixture
def store(each_api):
    return each_api.store
