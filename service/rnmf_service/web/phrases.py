"""The pages' words for what the API names more tersely."""

from collections.abc import Callable
from datetime import UTC, datetime

TABS = {
    "models": "Models",
    "jobs": "Jobs",
    "studies": "Studies",
    "datasets": "Datasets",
    "graphs": "Maps",
}


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def sentence(message: str) -> str:
    """End an error's message with a stop. A file's name in front keeps its letter case."""
    first = message.split(" ", 1)[0]
    opening = message[:1].upper() if first.isalpha() else message[:1]
    return opening + message[1:] + "." * (not message.endswith((".", "?")))


def duration(seconds: float) -> str:
    for unit, name in ((3600, "h"), (60, "min")):
        if seconds >= 2 * unit:
            return f"{seconds / unit:.0f} {name}"
    return f"{seconds:.0f} s" if seconds >= 1 else "under a second"


def file_size(size: int) -> str:
    for unit, name in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")):
        if size >= unit:
            return f"{size / unit:.1f} {name}"
    return f"{size} bytes"


FILTERS: dict[str, Callable[..., str]] = {
    "moment": moment,
    "sentence": sentence,
    "duration": duration,
    "file_size": file_size,
}
