"""Reading what callers send in another process, so that no upload can kill or stall the API.

No file's size tells what reading it takes. So each starts as a small one, of which several run at
once. One that outgrows that goes on as the one large upload, or starts again when its turn comes.
"""

import pickle
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from rnmf.core.errors import InputError, LimitError
from rnmf.core.machine import usable_cores, usable_memory
from rnmf_service.http.context import caller, store
from rnmf_service.http.readers import Reader, Readers
from rnmf_service.http.uploads import this_request
from rnmf_service.settings import Settings
from rnmf_service.store.errors import NotReadyError
from rnmf_service.store.keys import Caller

SMALL_AT_ONCE = min(8, max(3, usable_cores()))
SMALL_SECONDS = 5
SMALL_SHARE = 1 / 4
"""Of the large upload's memory, for all the small ones together."""
MOST_SMALL_BYTES = 512 * 2**20
LARGE_FILE_BYTES = 32 * 2**20
MOST_IN_LINE = 16
RESULT_BYTES, RESULT_BYTES_PER_BYTE = 32 * 2**20, 50
WATCH_SECONDS = 0.01
SPARE_AFTER_SECONDS = 0.25
"""A call that lasts this long has another reader started, so that the next finds one ready."""
_DEFAULT_MEMORY = usable_memory() * 2 // 3

Result = TypeVar("Result")

readers = Readers(SMALL_AT_ONCE)
_small_turns = threading.Semaphore(SMALL_AT_ONCE)
# One turn is always left to other projects.
_project_turns = defaultdict[str, threading.Semaphore](
    lambda: threading.Semaphore(SMALL_AT_ONCE - 1)
)
_large_turn = threading.Lock()
_places_in_line = threading.Semaphore(MOST_IN_LINE)


class Call(NamedTuple):
    """What a reader is sent. It answers with the result and the error, one of which is None."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    settings: Settings
    caller: Caller
    folder: Path | None
    """Takes the call's temporary files."""
    most_bytes: int
    """The largest result that the API will hold."""


class _OutgrownError(Exception):
    """The call is no small one, and the large turn is taken."""


def read_apart(
    function: Callable[..., Result], *arguments: Any, most_bytes: int | None = None
) -> Result:
    """Call a module's function in a reader. It may use `store()` and `caller()`, to read only.

    It may be stopped at any point and called again.
    """
    folder, sent = this_request().files_so_far()
    most_bytes = most_bytes or RESULT_BYTES + RESULT_BYTES_PER_BYTE * sent
    call = Call(function, arguments, store().settings, caller(), folder, most_bytes)
    reply = None
    if sent <= LARGE_FILE_BYTES:
        with suppress(_OutgrownError):
            reply = _run_as_small(call)
    result, error = pickle.loads(reply or _run_as_large(call))
    if error is not None:
        raise error
    return cast(Result, result)


def _run_as_small(call: Call) -> bytes:
    most = min(MOST_SMALL_BYTES, SMALL_SHARE * most_memory(call.settings) / SMALL_AT_ONCE)
    with ExitStack() as turn:
        turn.enter_context(_project_turns[call.caller.project])
        turn.enter_context(_small_turns)
        is_large = False

        def review(used_bytes: int, seconds: float) -> None:
            nonlocal is_large
            if not is_large and (used_bytes > most or seconds > SMALL_SECONDS):
                if not (is_large := _large_turn.acquire(blocking=False)):
                    raise _OutgrownError
                turn.close()
                turn.callback(_large_turn.release)

        return _run(call, review)


def _run_as_large(call: Call) -> bytes:
    with _place_in_line(), _large_turn:
        return _run(call, lambda *_: None)


@contextmanager
def _place_in_line() -> Iterator[None]:
    if not _places_in_line.acquire(blocking=False):
        raise NotReadyError(f"{MOST_IN_LINE} large uploads are in line to be read; try again later")
    try:
        yield
    finally:
        _places_in_line.release()


def _run(call: Call, review: Callable[[int, float], None]) -> bytes:
    with readers.lend() as reader:
        before, started = reader.used_bytes(), time.monotonic()
        try:
            reader.send(call)
            while not reader.pipe.poll(WATCH_SECONDS):
                used_bytes, seconds = reader.used_bytes() - before, time.monotonic() - started
                _check_limits(call.settings, used_bytes, seconds)
                review(used_bytes, seconds)
                if seconds > SPARE_AFTER_SECONDS:
                    readers.keep_one_ready()
            return reader.pipe.recv_bytes()
        except (EOFError, ConnectionError):
            raise _explain_death(reader) from None


def most_memory(settings: Settings) -> int:
    return settings.upload_memory_bytes or _DEFAULT_MEMORY


def _check_limits(settings: Settings, used_bytes: int, seconds: float) -> None:
    if used_bytes > (most := most_memory(settings)):
        raise _too_much(f"{most / 2**20:,.0f} MiB of memory (RNMF_UPLOAD_MEMORY_BYTES)")
    if seconds > settings.max_read_seconds:
        raise _too_much(f"{settings.max_read_seconds:g} s (RNMF_MAX_READ_SECONDS)")


def _too_much(limit: str) -> LimitError:
    advice = "send fewer lines at a time and `extend`, or use coarser slots"
    return LimitError(f"reading this upload takes more than {limit}; {advice}", "file")


def _explain_death(reader: Reader) -> Exception:
    status = reader.end()
    if not reader.has_started or status == -signal.SIGTERM:
        return NotReadyError("the process that reads uploads was stopped; try again")
    if status == -signal.SIGKILL:
        return _too_much("the memory that the host has free")
    return InputError(f"this upload crashed its reader (status {status}); is it damaged?", "file")
