"""Logs as one JSON object a line, carrying the ids of the request or job in hand."""

import json
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

_context: ContextVar[Mapping[str, object]] = ContextVar("log_context")
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}
# The web server quotes malformed headers, and an error may quote anything.
_KEY = re.compile(r"rnmf_[\w-]{43}|(?i:bearer) +[^\s\"'\\]+")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_context.get({}),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS},
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return _KEY.sub("[key]", json.dumps(line, default=str))


def configure_logging(level: str) -> None:
    """Send this process's logs to standard error. Libraries speak from WARNING up."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for name in ("rnmf", "rnmf_service", "rnmf_workers"):
        logging.getLogger(name).setLevel(level)


@contextmanager
def log_context(**fields: object) -> Iterator[None]:
    """Add fields to every line that this thread logs inside the block."""
    token = _context.set({**_context.get({}), **fields})
    try:
        yield
    finally:
        _context.reset(token)
