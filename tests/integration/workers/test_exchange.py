"""A crew's messages through a real Redis."""

from contextlib import ExitStack

import pytest
import redis

from rnmf_workers.exchange import PIECE_BYTES, Keys, KeysLostError, MemberLostError, RedisExchange
from tests.servers import RedisServer

KEYS = Keys("job", attempt=1, lifetime_ms=60_000)


@pytest.fixture
def client(redis_url):
    with redis.Redis.from_url(redis_url) as client:
        yield client


@pytest.fixture
def crew(client, redis_url):
    with ExitStack() as scope:
        client.mset({KEYS("alive", member): 1 for member in range(3)})
        clients = [scope.enter_context(redis.Redis.from_url(redis_url)) for _ in range(3)]
        yield [RedisExchange(own, KEYS, member) for member, own in enumerate(clients)]


@pytest.mark.parametrize("length", [0, 1, PIECE_BYTES, 2 * PIECE_BYTES + 1])
def test_messages_of_any_length_arrive_whole(crew, length):
    messages = {
        sender: (bytes(range(sender, 251)) * (length // 200 + 1))[:length] for sender in (1, 2)
    }
    for sender, message in messages.items():
        crew[sender].send("step", {0: message})
    assert crew[0].receive("step", [1, 2]) == messages


def test_a_message_that_overtakes_waits_for_its_own_step(crew):
    crew[1].send("second", {0: b"early"})
    crew[1].close()
    crew[2].send("first", {0: b"late"})
    assert crew[0].receive("first", [2]) == {2: b"late"}
    assert crew[0].receive("second", [1]) == {1: b"early"}


def test_a_wait_ends_when_the_sender_is_gone(crew):
    crew[1].close()
    with pytest.raises(MemberLostError):
        crew[0].receive("step", [1])


def test_a_last_message_that_is_still_under_way_is_no_loss(crew):
    crew[0].spread([])
    crew[1].send("first", {0: b"first"})
    crew[0].receive("first", [1])
    crew[1].send("last", {0: b"last"})
    crew[1].close()
    crew[0].check_on(1)
    assert crew[0].receive("last", [1]) == {1: b"last"}
    with pytest.raises(MemberLostError):
        crew[0].check_on(1)


def test_an_emptied_redis_is_not_blamed_on_a_member(crew, client):
    client.flushall()
    with pytest.raises(KeysLostError):
        crew[0].receive("step", [1])


def test_a_broken_connection_is_an_error_and_nothing_is_sent_twice(crew, client):
    crew[1].send("step", {0: b"once", 1: b"echo"})
    crew[1].receive("step", [1])
    client.client_kill_filter(_type="normal", skipme=True)
    with pytest.raises(redis.ConnectionError):
        crew[1].receive("next", [0])
    assert client.llen(KEYS("inbox", 0)) == 1


def test_unread_messages_expire(crew, client):
    crew[1].send("step", {0: b"unread"})
    crew[1].close()
    assert 0 < client.pttl(KEYS("inbox", 0)) <= KEYS.lifetime_ms


@pytest.fixture
def servers(crew):
    """A server of its own for each member's inbox."""
    with ExitStack() as scope:
        urls = [scope.enter_context(RedisServer()).url for _ in crew]
        for member in crew:
            member.spread([scope.enter_context(redis.Redis.from_url(url)) for url in urls])
        clients = [scope.enter_context(redis.Redis.from_url(url)) for url in urls]
        for client in clients:
            client.set(KEYS("server"), 1)
        yield clients


def test_spread_messages_pass_only_their_receivers_server(crew, servers, client):
    for step in range(100):
        crew[0].send(str(step), {1: b"%d" % step, 2: b"other"})
    crew[0].close()
    assert [len(each.keys("*inbox*")) for each in (client, *servers)] == [0, 0, 1, 1]
    assert [int(crew[1].receive(str(step), [0])[0]) for step in range(100)] == list(range(100))


def test_a_member_whose_server_is_emptied_does_not_wait_for_ever(crew, servers):
    servers[1].flushall()
    with pytest.raises(KeysLostError):
        crew[1].receive("step", [0])


def test_a_sender_learns_that_another_server_refused_its_message(crew, servers):
    servers[1].config_set("maxmemory", 1)
    crew[0].send("step", {1: b"refused"})
    with pytest.raises(redis.OutOfMemoryError):
        crew[0].receive("answer", [1])
