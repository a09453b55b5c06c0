"""A crew of real workers whose messages are spread over three Redis servers."""

from contextlib import ExitStack

import pytest
import redis
from pydantic import ValidationError

from rnmf_service.settings import Settings
from tests.faults.cluster import Cluster
from tests.servers import RedisServer, wait_until
from tests.workload import iterations_lasting


@pytest.fixture(scope="module")
def shared_servers():
    with ExitStack() as scope:
        yield [scope.enter_context(RedisServer()) for _ in range(3)]


@pytest.fixture
def servers(shared_servers):
    for server in shared_servers:
        server.stop()
        server.start()
    return shared_servers


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, shared_servers):
    urls = " ".join(server.url for server in shared_servers)
    folder = tmp_path_factory.mktemp("cluster")
    with Cluster(folder, 3, crew_redis_urls=urls, checkpoint_seconds=0.2) as cluster:
        yield cluster
        assert cluster.broken_promises() == []


def messages_through(server):
    with redis.Redis.from_url(server.url) as client:
        return client.info("commandstats").get("cmdstat_rpush", {"calls": 0})["calls"]


def run_job(cluster):
    wait_until(lambda: not any(live.job for live in cluster.workers()))
    job = cluster.workload.ended(cluster.workload.submit(workers=3))
    assert (job.workers_used, job.attempt) == (3, 1)
    assert cluster.workload.is_right(job)


def test_every_server_carries_messages_and_the_broker_only_the_roster(cluster, servers):
    before = messages_through(cluster.redis)
    run_job(cluster)
    assert min(map(messages_through, servers)) > 30
    assert messages_through(cluster.redis) - before < 10


def test_a_job_outlasts_a_server_that_is_killed_for_good(cluster, servers):
    job_id = cluster.workload.submit(workers=3, max_iter=iterations_lasting(0.5))
    wait_until(lambda: cluster.sql("SELECT job FROM checkpoints"))
    servers[1].stop()
    job = cluster.workload.ended(job_id)
    assert (job.attempt > 1, job.failures) == (True, 0)
    assert cluster.workload.is_right(job)
    run_job(cluster)


def test_a_crew_with_no_server_left_uses_the_broker(cluster, servers):
    for server in servers:
        server.stop()
    run_job(cluster)


@pytest.mark.parametrize(
    ("urls", "cause"),
    [("redis://a/0, redis://b/0", "spaces"), ("redis://a/0 b:6379", "give redis://")],
)
def test_a_wrong_list_is_refused_at_the_start(urls, cause):
    with pytest.raises(ValidationError, match=cause):
        Settings(crew_redis_urls=urls)
