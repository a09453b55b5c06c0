"""A crew's messages and barriers, through a Redis list for each member, on one or more servers."""

import struct
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import redis

PIECE_BYTES = 8 * 2**20
"""Longer messages are cut up: Redis caps a value at 512 MB, and stalls while it copies one."""
PATIENCE_SECONDS = 0.2
"""How long to wait for a message before checking that its sender is still there."""
MOST_POPS = 8
"""The most pieces to ask for in one round trip. Each may wait out the patience."""
MOST_UNREAD = 64
HEADER = struct.Struct("<I?H")
"""The sender, whether this is the last piece, and the length of the step's name."""


class MemberLostError(Exception):
    """A member of the crew died, stalled or left."""


class KeysLostError(redis.ConnectionError):
    """Redis has forgotten this crew."""


@dataclass(frozen=True)
class Keys:
    """The keys of one attempt at one job. Each expires unless a living member renews it."""

    job_id: str
    attempt: int
    lifetime_ms: int

    def __call__(self, name: str, member: int | str = "") -> str:
        return f"rnmf:{self.job_id}:{self.attempt}:{name}{member}"


class _Line:
    """One bare connection, which nothing retries.

    A repeated RPUSH would deliver twice, and a quiet reconnection would hide lost messages.
    """

    def __init__(self, client: redis.Redis) -> None:
        self._connection: Any = client.connection_pool.get_connection()
        self._unread = 0

    def post(self, *commands: tuple[Any, ...]) -> None:
        """Send commands without waiting for their replies."""
        if self._unread > MOST_UNREAD:
            self.read(leave=MOST_UNREAD // 2)
        # A health check's PING would take a reply that is still unread for its own.
        packed = self._connection.pack_commands(commands)
        self._connection.send_packed_command(packed, check_health=False)
        self._unread += len(commands)

    def ask(self, *commands: tuple[Any, ...]) -> list[Any]:
        self.post(*commands)
        return self.read()[-len(commands) :]

    def read(self, leave: int = 0) -> list[Any]:
        # Counted off first, so that no later call waits for replies that an error has discarded.
        count, self._unread = self._unread - leave, 0
        replies = [self._connection.read_response() for _ in range(count)]
        self._unread = leave
        return replies


class RedisExchange:
    """Sends never wait for Redis to reply, so a barrier costs one round trip.

    The first server says who is alive, and holds every inbox until `spread` is called.
    """

    def __init__(self, client: redis.Redis, keys: Keys, member: int) -> None:
        self.member = member
        self.size = 1
        self.waited_seconds = 0.0
        self._keys = keys
        self._inbox, self._alive = keys("inbox", member), keys("alive", member)
        self._first = self._home = _Line(client)
        self._lines = [self._first]
        self._home_key = self._alive
        """A key beside the inbox, whose absence shows that the server was emptied."""
        self._pieces: defaultdict[int, list[memoryview]] = defaultdict(list)
        # With three members or more, a later step's message can overtake an earlier one's.
        self._arrived: dict[tuple[str, int], bytes] = {}

    def spread(self, servers: Sequence[redis.Redis]) -> None:
        """Deal the inboxes out over servers, which all members give in the same order."""
        self._first.read()
        self._lines = [_Line(server) for server in servers]
        self._home, self._home_key = self._lines[self.member % len(servers)], self._keys("server")

    def send(self, step: str, messages: Mapping[int, bytes]) -> None:
        name = step.encode()
        for receiver, message in messages.items():
            inbox, line = self._keys("inbox", receiver), self._lines[receiver % len(self._lines)]
            for start in range(0, len(message) or 1, PIECE_BYTES):
                end = start + PIECE_BYTES
                header = HEADER.pack(self.member, end >= len(message), len(name))
                # redis-py sends a view as it is, where it would copy bytes twice.
                piece = memoryview(b"".join((header, name, memoryview(message)[start:end])))
                line.post(("RPUSH", inbox, piece), ("PEXPIRE", inbox, self._keys.lifetime_ms))

    def receive(self, step: str, senders: Collection[int]) -> Mapping[int, bytes]:
        started = time.perf_counter()
        while awaited := [sender for sender in senders if (step, sender) not in self._arrived]:
            pops = [("BLPOP", self._inbox, PATIENCE_SECONDS)] * min(len(awaited), MOST_POPS)
            pieces = [popped[1] for popped in self._home.ask(*pops) if popped]
            for piece in pieces:
                self._file(piece)
            if not pieces:
                self.check_on(*awaited)
        self.waited_seconds += time.perf_counter() - started
        return {sender: self._arrived.pop((step, sender)) for sender in senders}

    def close(self) -> None:
        """Leave the crew. Members who still wait for this one find it lost."""
        try:
            self._confirm_sends()
            self._home.ask(("DEL", self._inbox))
        finally:
            self._first.ask(("DEL", self._alive))

    def check_on(self, *senders: int) -> None:
        self._confirm_sends()
        alive = (self._keys("alive", sender) for sender in senders)
        ((this_member, *others),) = self._first.ask(("MGET", self._alive, *alive))
        # A sender may have posted its last message and left since the wait ended.
        is_kept, has_mail = self._home.ask(("EXISTS", self._home_key), ("EXISTS", self._inbox))
        if not (this_member and is_kept):
            raise KeysLostError("Redis no longer holds this crew's keys")
        if not all(others) and not has_mail:
            raise MemberLostError

    def _confirm_sends(self) -> None:
        """Only its sender can learn that a server refused or dropped a message."""
        for line in self._lines:
            line.read()

    def _file(self, piece: bytes) -> None:
        sender, last, name_length = HEADER.unpack_from(piece)
        body = HEADER.size + name_length
        self._pieces[sender].append(memoryview(piece)[body:])
        if last:
            step = piece[HEADER.size : body].decode()
            self._arrived[step, sender] = b"".join(self._pieces.pop(sender))
