"""What happened to the lines on their way into a dataset or a graph."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rnmf.core.errors import InputError

EXAMPLES = 5


@dataclass
class Notes:
    lines_read: int = 0
    left_out: dict[str, dict[str, Any]] = field(default_factory=dict)
    inferred: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    lacking: dict[tuple[str, str], list[tuple[str, str]]] = field(default_factory=dict)
    """By field and column, the name of each table that lacks it, with a message."""

    def miss_column(self, field: str, column: str, table: str, message: str) -> None:
        self.lacking.setdefault((field, column), []).append((table, message))

    def settle_columns(self, tables: int, stored: Mapping[str, Any]) -> None:
        """Refuse a column that no table has, unless the `stored` recipe has met it before."""
        for (name, column), lacks in self.lacking.items():
            everywhere = len(lacks) >= tables and column not in stored.get(name, ())
            if everywhere and name != "ignore":
                raise InputError(lacks[0][1], name)
            if everywhere or name != "ignore":
                self.warn(f"No column of {lacks[0][0]} matches {column!r}, given as {name}.")

    def leave_out(self, reason: str, lines: int, examples: list[str]) -> None:
        entry = self.left_out.setdefault(reason, {"reason": reason, "lines": 0, "examples": []})
        entry["lines"] += lines
        entry["examples"] = (entry["examples"] + examples)[:EXAMPLES]

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def as_report(self) -> dict[str, Any]:
        left_out = sum(entry["lines"] for entry in self.left_out.values())
        return {
            "lines_read": self.lines_read,
            "lines_kept": self.lines_read - left_out,
            "lines_left_out": left_out,
            "left_out": list(self.left_out.values()),
            "inferred": self.inferred,
            "warnings": self.warnings,
        }
