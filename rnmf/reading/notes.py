"""What happened to the lines on their way into a dataset or a graph."""

from dataclasses import dataclass, field
from typing import Any

EXAMPLES = 5


@dataclass
class Notes:
    lines_read: int = 0
    left_out: dict[str, dict[str, Any]] = field(default_factory=dict)
    inferred: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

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
