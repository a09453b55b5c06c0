"""Forming a crew in Redis, and keeping one's place in it.

The leader lays out numbered seats, and each helper that comes takes the lowest. Then the leader
removes the rest. So nobody ever waits for a task that has not started. The roster
also names the servers for the crew's messages: those that every member can reach.
"""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import redis

from rnmf.core.steps import Step
from rnmf.engine.crew import LEADER
from rnmf_service.processes import pulse
from rnmf_service.redis_options import connect
from rnmf_workers.exchange import Keys, RedisExchange, server_of
from rnmf_workers.servers import find_servers
from rnmf_workers.worker import WorkerProcess

ROSTER_SECONDS = 4
"""The longest wait for workers that seem idle. It ends as soon as none does."""
POLL_SECONDS = 0.005
BEAT_SECONDS = 0.25
TAKE_SEAT = """
local seat = redis.call('LPOP', KEYS[1])
if seat then redis.call('SET', ARGV[1] .. seat, 1, 'PX', ARGV[2]) end
return seat
"""


class Crew:
    """One member's view of its crew. Closing `scope` leaves it."""

    exchange: RedisExchange

    def __init__(self, worker: WorkerProcess, job_id: str, attempt: int, scope: ExitStack) -> None:
        self.member_is_stopping = self._leader_has_left = False
        self._worker = worker
        self._scope = scope
        lease = worker.settings.lease_seconds
        self._keys = Keys(job_id, attempt, round(1000 * lease))
        self._client: Any = scope.enter_context(connect(str(worker.settings.redis_url), lease))
        self._servers: dict[int, redis.Redis] = {}

    def recruit_helpers(self, size: int, memory_bytes: int) -> list[int]:
        """Invite helpers that have this much memory, and give the memory of each that came."""
        keys, seats = self._keys, self._keys("seats")
        self._servers = find_servers(self._worker.settings, keys, self._scope, leads=True)
        laying = self._client.pipeline()
        laying.set(keys("alive", 0), 1, px=keys.lifetime_ms)
        laying.rpush(seats, *range(1, size)).pexpire(seats, 2000 * ROSTER_SECONDS).execute()
        self._scope.enter_context(self._seated(0))
        self._worker.wakeups.invite(size - 1, keys.job_id, keys.attempt, memory_bytes)

        deadline = time.monotonic() + ROSTER_SECONDS
        while self._client.exists(seats) and time.monotonic() < deadline:
            if max(self._worker.idle_memories(), default=0) < memory_bytes:
                break
            time.sleep(POLL_SECONDS)
        vacant, _ = self._client.pipeline().llen(seats).delete(seats).execute()
        answers = self.exchange.receive("seated", range(1, size - vacant))
        helpers = [json.loads(answer) for answer in answers.values()]
        self._servers = {
            mark: server
            for mark, server in self._servers.items()
            if all(mark in helper["servers"] for helper in helpers)
        }
        return [helper["memory"] for helper in helpers]

    def announce_roster(self, size: int) -> None:
        """Tell those who came how many they are, and which servers they use."""
        marks = list(self._servers)[:size]
        roster = json.dumps([size, marks]).encode()
        self.exchange.send("roster", dict.fromkeys(range(1, size), roster))
        self._follow_roster(size, marks)

    def take_seat(self) -> bool:
        """Join the crew, unless its roster is closed."""
        keys = self._keys
        seat = self._client.eval(TAKE_SEAT, 1, keys("seats"), keys("alive"), keys.lifetime_ms)
        if seat is not None:
            self._scope.enter_context(self._seated(int(seat)))
        return seat is not None

    def await_roster(self) -> None:
        self._servers = find_servers(self._worker.settings, self._keys, self._scope, leads=False)
        answer = {"memory": self._worker.memory_bytes, "servers": list(self._servers)}
        self.exchange.send("seated", {LEADER: json.dumps(answer).encode()})
        self._follow_roster(*json.loads(self.exchange.receive("roster", [LEADER])[LEADER]))

    def check_leader(self, _: Step) -> None:
        """Leave a long set-up with the leader, rather than at the next barrier."""
        if self._leader_has_left:
            self.exchange.check_on(LEADER)

    def _follow_roster(self, size: int, marks: list[int]) -> None:
        self.exchange.size = size
        self.exchange.spread(servers := [self._servers[mark] for mark in marks])
        if servers:
            self._home = servers[server_of(self.exchange.member, len(servers))]
            # On a thread of its own, so that a stalled server is not taken for a lost member.
            self._scope.enter_context(pulse(self._renew_inbox, BEAT_SECONDS))

    def _renew_inbox(self) -> None:
        keys, renewal = self._keys, self._home.pipeline(transaction=False)
        for key in (keys("server"), keys("inbox", self.exchange.member)):
            renewal.pexpire(key, keys.lifetime_ms)
        renewal.execute()

    @contextmanager
    def _seated(self, member: int) -> Iterator[None]:
        self.exchange = RedisExchange(self._client, self._keys, member)
        try:
            with pulse(self._beat, BEAT_SECONDS):
                yield
        finally:
            with suppress(redis.RedisError):
                self.exchange.close()

    def _beat(self) -> None:
        # PEXPIRE revives no key, so an emptied Redis is noticed rather than papered over.
        keys, beat = self._keys, self._client.pipeline()
        for name in ("alive", "inbox"):
            beat.pexpire(keys(name, self.exchange.member), keys.lifetime_ms)
        if self._worker.stopping.is_set():
            beat.set(keys("stopping"), 1, px=keys.lifetime_ms)
        *_, stopping, led = beat.exists(keys("stopping")).exists(keys("alive", LEADER)).execute()
        self.member_is_stopping, self._leader_has_left = bool(stopping), not led
