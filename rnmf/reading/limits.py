"""The largest input that is read. Each is checked before the memory is taken."""

from rnmf.core.errors import LimitError
from rnmf.core.machine import usable_memory

MAX_FILE_BYTES = 8 * 2**30
MAX_UNPACKED_BYTES = 16 * 2**30
MAX_JSON_BYTES = 256 * 2**20
MAX_JSON_DEPTH = 32
MAX_COLUMNS = 100_000
MAX_LABELS = 5_000_000
MAX_DAYS = 100 * 366
MAX_EDGES = 5_000_000
MAX_FILLED_CELLS = 32_000_000
"""Cells and rows that take room though no line speaks of them. Large data may have more."""
MAX_LINES = 200_000_000
MAX_TEXT_BYTES = MAX_UNPACKED_BYTES
MAX_CELLS = min(1_000_000_000, usable_memory() // 24)
UNLIMITED = 2**62
"""The allowance of data that is in memory already."""

_ALWAYS_UNPACKED = 256 * 2**20
_MOST_PACKING = 200
_ALWAYS_ALLOWED = 2 * 2**30
_MEMORY_PER_BYTE = 500
_memory = usable_memory()


def read_within(memory_bytes: int) -> None:
    """Size the limits on lines and text for a process that may use only a part of the memory."""
    global _memory
    _memory = memory_bytes


def most_unpacked(packed_bytes: int) -> int:
    """Give the size to which a compressed file may grow."""
    return min(MAX_UNPACKED_BYTES, max(_ALWAYS_UNPACKED, _MOST_PACKING * packed_bytes))


def allowance(sent_bytes: int) -> int:
    """Give the memory that reading a file may take, so that a small one cannot ask for much."""
    return max(_ALWAYS_ALLOWED, _MEMORY_PER_BYTE * sent_bytes)


def most_lines(allowed: int, columns: int = 1) -> int:
    # Reading holds about 100 bytes for each line, so a small machine takes fewer.
    most = min(MAX_LINES, _memory // 100, MAX_CELLS // (2 * columns))
    return min(most, allowed // max(100, 32 * columns))


def most_sheet_cells(allowed: int) -> int:
    return min(MAX_CELLS // 10, allowed // 100)


def most_text(allowed: int) -> int:
    return min(MAX_TEXT_BYTES, _memory // 4, allowed // 4)


def check_limit(count: int, limit: int, what: str, field: str = "file") -> None:
    if count > limit:
        raise LimitError(f"too many {what}: {count:,}, where the limit is {limit:,}", field)
