"""Messages between the members of a crew, who all run the same steps in the same order."""

from collections.abc import Collection, Mapping
from typing import Protocol


class Exchange(Protocol):
    """A crew's post. `step` names one barrier and is never used twice in a run."""

    @property
    def member(self) -> int:
        """This member's number. The leader is 0."""

    @property
    def size(self) -> int: ...

    def send(self, step: str, messages: Mapping[int, bytes]) -> None:
        """Post a message, of any length, to each of some members, without waiting for them."""

    def receive(self, step: str, senders: Collection[int]) -> Mapping[int, bytes]:
        """Wait for this step's message from each sender. Raise if one of them is lost."""


class Alone:
    """The exchange of a crew of one."""

    member = 0
    size = 1

    def send(self, step: str, messages: Mapping[int, bytes]) -> None:
        pass

    def receive(self, step: str, senders: Collection[int]) -> Mapping[int, bytes]:
        return {}
