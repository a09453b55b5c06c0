"""Turning a plain record into the public class that extends it."""

from dataclasses import fields
from typing import Any, TypeVar

Public = TypeVar("Public")


def promote(record: Any, public: type[Public]) -> Public:
    """Give `record` as an instance of the subclass `public`, sharing all its values."""
    if isinstance(record, public):
        return record
    return public(**{each.name: getattr(record, each.name) for each in fields(record)})
