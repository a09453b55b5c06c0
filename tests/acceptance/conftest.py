import pytest


@pytest.fixture
def cluster(shared_cluster):
    """The module's `shared_cluster`, whole before a test and with its promises kept after it."""
    shared_cluster.await_workers()
    yield shared_cluster
    assert shared_cluster.broken_promises() == []
