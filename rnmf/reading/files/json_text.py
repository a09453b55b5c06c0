"""JSON within the limits on size and depth."""

import json
import re
from collections import Counter
from typing import Any

import numpy as np

from rnmf.core.errors import InputError, LimitError
from rnmf.core.labels import examples
from rnmf.reading.limits import MAX_JSON_BYTES, MAX_JSON_DEPTH, allowance, check_limit

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_ESCAPE = re.compile(rb"\\.", re.DOTALL)


def check_depth(raw: bytes) -> None:
    """Refuse deep nesting without parsing, since parsers recurse."""
    marks = np.frombuffer(_ESCAPE.sub(b"", raw).translate(None, _NOT_STRUCTURE), np.uint8)
    steps = np.isin(marks, list(b"[{")).astype(np.int8) - np.isin(marks, list(b"]}"))
    steps[np.logical_xor.accumulate(marks == ord('"'))] = 0
    depth = int(steps.cumsum(dtype=np.int32).max(initial=0))
    check_limit(depth, MAX_JSON_DEPTH, "levels of nesting in the JSON")


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        repeated = [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]
        raise ValueError(f"an object repeats the key {examples(repeated)}")
    return members


def _check_weight(raw: bytes, allowed: int) -> None:
    """Python holds a number in 40 bytes, a list or an object in five times that, and a text in two.

    No other thread runs while it parses, so JSON gets only a part of the allowance.
    """
    values = raw.count(b",") + 5 * (raw.count(b"[") + raw.count(b"{")) + raw.count(b'"') // 2
    if values > allowed // 160:
        message = f"too many values for JSON of this size: about {values:,}, where the limit is"
        raise LimitError(f"{message} {allowed // 160:,}. Send Parquet, NPZ or CSV", "file")


def parse_json(raw: bytes, allowed: int | None = None) -> Any:
    """Parse a UTF-8 document, or say what is wrong with it."""
    check_limit(len(raw), MAX_JSON_BYTES, "bytes of JSON")
    _check_weight(raw, allowed or allowance(len(raw)))
    check_depth(raw)
    try:
        document = json.loads(raw.decode("utf-8-sig"), object_pairs_hook=_unique_keys)
        if re.search(rb"\\u[dD]", raw):  # Half a surrogate pair parses, but is not text.
            json.dumps(document, ensure_ascii=False).encode()
    except ValueError as error:
        raise InputError(f"the JSON cannot be read: {error}") from None
    return document
