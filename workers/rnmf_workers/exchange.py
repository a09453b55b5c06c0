"""A crew's messages and barriers, through one Redis list for each member."""

import struct
import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import redis

PIECE_BYTES = 8 * 2**20
"""Longer messages are cut up: Redis caps a value at 512 MB, and stalls while it copies one."""
PATIENCE_SECONDS = 0.2
"""How long to wait for a message before checking that its sender is still there."""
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


class RedisExchange:
    """Sends never wait for Redis to reply, so a barrier costs one round trip.

    It keeps to one bare connection, which nothing retries: a repeated RPUSH would deliver twice,
    and a quiet reconnection would hide that messages were lost.
    """

    def __init__(self, client: redis.Redis, keys: Keys, member: int) -> None:
        self.member = member
        self.size = 1
        self.waited_seconds = 0.0
        self._keys = keys
        self._inbox = keys("inbox", member)
        self._connection: Any = client.connection_pool.get_connection()
        self._unread_replies = 0
        self._pieces: defaultdict[int, list[memoryview]] = defaultdict(list)
        # With three members or more, a later step's message can overtake an earlier one's.
        self._arrived: dict[tuple[str, int], bytes] = {}

    def send(self, step: str, messages: Mapping[int, bytes]) -> None:
        name = step.encode()
        for receiver, message in messages.items():
            inbox = self._keys("inbox", receiver)
            for start in range(0, len(message) or 1, PIECE_BYTES):
                end = start + PIECE_BYTES
                header = HEADER.pack(self.member, end >= len(message), len(name))
                piece = b"".join((header, name, memoryview(message)[start:end]))
                self._post(("RPUSH", inbox, piece), ("PEXPIRE", inbox, self._keys.lifetime_ms))

    def receive(self, step: str, senders: Collection[int]) -> Mapping[int, bytes]:
        started = time.perf_counter()
        for sender in senders:
            while (step, sender) not in self._arrived:
                if popped := self._ask("BLPOP", self._inbox, PATIENCE_SECONDS):
                    self._file(popped[1])
                else:
                    self.check_on(sender)
        self.waited_seconds += time.perf_counter() - started
        return {sender: self._arrived.pop((step, sender)) for sender in senders}

    def close(self) -> None:
        """Leave the crew. Members who still wait for this one find it lost."""
        self._ask("DEL", self._keys("alive", self.member), self._inbox)

    def _file(self, piece: bytes) -> None:
        sender, last, name_length = HEADER.unpack_from(piece)
        body = HEADER.size + name_length
        self._pieces[sender].append(memoryview(piece)[body:])
        if last:
            step = piece[HEADER.size : body].decode()
            self._arrived[step, sender] = b"".join(self._pieces.pop(sender))

    def check_on(self, sender: int) -> None:
        alive = (self._keys("alive", member) for member in (self.member, sender))
        this_member, that_member = self._ask("MGET", *alive)
        if not this_member:
            raise KeysLostError("Redis no longer holds this crew's keys")
        # The sender may have posted its last message and left since the wait ended.
        if not that_member and not self._ask("EXISTS", self._inbox):
            raise MemberLostError

    def _post(self, *commands: tuple[Any, ...]) -> None:
        # A health check's PING would take a reply that is still unread for its own.
        packed = self._connection.pack_commands(commands)
        self._connection.send_packed_command(packed, check_health=False)
        self._unread_replies += len(commands)

    def _ask(self, *command: Any) -> Any:
        self._post(command)
        # Counted off first, so that no later call waits for replies that an error has discarded.
        replies, self._unread_replies = self._unread_replies, 0
        return [self._connection.read_response() for _ in range(replies)][-1]
