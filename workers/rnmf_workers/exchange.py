"""A crew's messages and barriers, through a Redis list for each member, on one or more servers."""

import struct
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import redis

PIECE_BYTES = 2**19
"""Longer messages are cut up: Redis takes fresh pages for a large value, at twice the cost."""
PATIENCE_SECONDS = 0.2
"""How long to wait for a message before checking that its sender is still there."""
POPS_AHEAD = 64
MOST_UNREAD = 64
FLUSH = "flush"
HEADER = struct.Struct("<I?H")
"""The sender, whether this is the last piece, and the length of the step's name."""

Framed = tuple[bytes | memoryview, ...]
"""The commands that post one piece, in Redis's protocol."""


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

    def pack(self, *command: Any) -> bytes:
        return b"".join(self._connection.pack_command(*command))

    def post(self, packed: Iterable[bytes | memoryview], commands: int) -> None:
        """Send commands in one write, without waiting for their replies."""
        if self._unread > MOST_UNREAD:
            self.read(leave=MOST_UNREAD // 2)
        # A health check's PING would take a reply that is still unread for its own.
        self._connection.send_packed_command([b"".join(packed)], check_health=False)
        self._unread += commands

    def ask(self, *command: Any) -> Any:
        self.post([self.pack(*command)], 1)
        return self.read()[-1]

    def read(self, leave: int = 0) -> list[Any]:
        # Counted off first, so that no later call waits for replies that an error has discarded.
        count, self._unread = self._unread - leave, 0
        replies = [self._connection.read_response() for _ in range(count)]
        self._unread = leave
        return replies


class _Inbox:
    """A connection that only pops one list."""

    def __init__(self, client: redis.Redis, key: str, ahead: int) -> None:
        """With pops waiting `ahead`, Redis passes a message on while its receiver still works."""
        pool = client.connection_pool
        options = {**pool.connection_kwargs, "socket_read_size": PIECE_BYTES}
        self._connection: Any = pool.connection_class(**options)
        self._pop = b"".join(self._connection.pack_command("BLPOP", key, 0))
        self._ahead, self._waiting = ahead, 0

    def pop(self) -> bytes | None:
        """Give the next piece, unless none comes for a while."""
        if self._waiting <= self._ahead // 2:
            more = max(self._ahead - self._waiting, 1)
            self._connection.send_packed_command([self._pop * more], check_health=False)
            self._waiting += more
        if not self._connection.can_read(PATIENCE_SECONDS):
            return None
        self._waiting -= 1
        piece: bytes = self._connection.read_response()[1]
        return piece

    def close(self) -> None:
        self._connection.disconnect()


class RedisExchange:
    """Neither sending nor receiving waits for a round trip to Redis.

    The first server says who is alive, and holds every inbox unless `spread` names others.
    """

    def __init__(self, client: redis.Redis, keys: Keys, member: int) -> None:
        self.member = member
        self.size = 1
        self.waited_seconds = 0.0
        self._client, self._keys = client, keys
        self._inbox_key, self._alive = keys("inbox", member), keys("alive", member)
        self._first = self._home = _Line(client)
        self._lines = [self._first]
        # The inbox may yet move, and a pop that was left waiting here could take a later message.
        self._inbox = _Inbox(client, self._inbox_key, ahead=0)
        self._home_key = self._alive
        """A key beside the inbox, whose absence shows that the server was emptied."""
        self._frames: dict[int, tuple[bytes, bytes]] = {}
        self._pieces: defaultdict[int, list[memoryview]] = defaultdict(list)
        # With three members or more, a later step's message can overtake an earlier one's.
        self._arrived: dict[tuple[str, int], bytes] = {}

    def spread(self, servers: Sequence[redis.Redis]) -> None:
        """Settle where the inboxes are: on these servers, if any. All give them in one order."""
        home = self._client
        if servers:
            self._first.read()
            self._lines, at = list(map(_Line, servers)), server_of(self.member, len(servers))
            home, self._home, self._home_key = servers[at], self._lines[at], self._keys("server")
        self._inbox.close()
        self._inbox = _Inbox(home, self._inbox_key, POPS_AHEAD)

    def send(self, step: str, messages: Mapping[int, bytes]) -> None:
        """Small messages for one server go in one write, since each write has to wake it."""
        name = step.encode()
        unsent: defaultdict[_Line, list[Framed]] = defaultdict(list)
        for receiver, message in messages.items():
            line = self._lines[server_of(receiver, len(self._lines))]
            push, expire = self._frame(receiver)
            for start in range(0, len(message) or 1, PIECE_BYTES):
                is_last = (end := start + PIECE_BYTES) >= len(message)
                header = HEADER.pack(self.member, is_last, len(name)) + name
                body = memoryview(message)[start:end]
                length = b"$%d\r\n" % (len(header) + len(body))
                unsent[line].append((push, length, header, body, expire))
                if not is_last:
                    _post_pieces(line, unsent.pop(line))
        for line, pieces in unsent.items():
            _post_pieces(line, pieces)

    def receive(self, step: str, senders: Collection[int]) -> Mapping[int, bytes]:
        started = time.perf_counter()
        while awaited := [sender for sender in senders if (step, sender) not in self._arrived]:
            if piece := self._inbox.pop():
                self._file(piece)
            elif any((step, sender) not in self._arrived for sender in self._find_lost(awaited)):
                raise MemberLostError
        self.waited_seconds += time.perf_counter() - started
        return {sender: self._arrived.pop((step, sender)) for sender in senders}

    def close(self) -> None:
        """Leave the crew. Members who still wait for this one find it lost."""
        try:
            self._inbox.close()
            self._confirm_sends()
            self._home.ask("DEL", self._inbox_key)
        finally:
            self._first.ask("DEL", self._alive)

    def check_on(self, sender: int) -> None:
        """Raise if a member has gone, and left no message."""
        if self._find_lost([sender]) and all(sender != each for _, each in self._arrived):
            raise MemberLostError

    def _find_lost(self, senders: Sequence[int]) -> list[int]:
        """Give those who have gone, once all that they sent has arrived."""
        self._confirm_sends()
        alive = (self._keys("alive", sender) for sender in senders)
        this_member, *others = self._first.ask("MGET", self._alive, *alive)
        if not (this_member and self._home.ask("EXISTS", self._home_key)):
            raise KeysLostError("Redis no longer holds this crew's keys")
        lost = [sender for sender, is_alive in zip(senders, others, strict=True) if not is_alive]
        if lost:
            # A note to oneself comes after whatever they posted before they left.
            self.send(FLUSH, {self.member: b""})
            self.receive(FLUSH, [self.member])
        return lost

    def _frame(self, receiver: int) -> tuple[bytes, bytes]:
        """Give the bytes before and after a piece. redis-py would copy a piece to pack it."""
        if receiver not in self._frames:
            inbox, pack = self._keys("inbox", receiver), self._first.pack
            push = pack("RPUSH", inbox, "").removesuffix(b"$0\r\n\r\n")
            self._frames[receiver] = push, b"\r\n" + pack("PEXPIRE", inbox, self._keys.lifetime_ms)
        return self._frames[receiver]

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


def _post_pieces(line: _Line, pieces: list[Framed]) -> None:
    line.post(chain(*pieces), commands=2 * len(pieces))


def server_of(member: int, servers: int) -> int:
    """Deal inboxes out to and fro. Members are numbered by their traffic, so that evens it out."""
    lap, at = divmod(member, servers)
    return servers - 1 - at if lap % 2 else at
