"""Simple line filters: in, not in, between and comparisons."""

import operator
import re
from typing import NamedTuple

import numpy as np
import polars as pl

from rnmf.core.errors import InputError
from rnmf.core.labels import examples
from rnmf.reading.files.tables import Table
from rnmf.reading.recipe import Recipe
from rnmf.reading.values.labels import encode, plain
from rnmf.reading.values.lines import Lines
from rnmf.reading.values.numbers import read_numbers

_TEST = re.compile(r"\s(not in|in|between)\s|(>=|<=|!=|==|=|>|<)", re.IGNORECASE)
_ITEM = re.compile(r"""\s*+(?:"([^"]*)"\s*|'([^']*)'\s*|([^,]*)),""")
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


class Filter(NamedTuple):
    text: str
    key: str
    test: str
    operand: str

    @classmethod
    def parse(cls, text: str, table: Table) -> "Filter":
        # A column's name may itself hold " in ", so take the first split that names a column.
        splits = list(_TEST.finditer(text))
        if not splits or "\n" in text or "\r" in text or len(text) > 100_000:
            forms = '"zone in 1,2", "zone not in 3", "fare between 0 and 90" or "fare > 0"'
            raise InputError(f"{text[:80]!r} is no filter; write it like {forms}", "filter")
        split = next((one for one in splits if table.has(text[: one.start()])), splits[0])
        key = table.find(text[: split.start()].strip(), "filter")
        return cls(text, key, (split[1] or split[2]).lower(), text[split.end() :].strip())

    def apply(self, lines: Lines, recipe: Recipe) -> None:
        if self.test == "between" or self.test in _COMPARISONS:
            numbers = read_numbers(lines[self.key], recipe.decimal, recipe.missing_values, "filter")
            passed = self._in_range(numbers).fill_null(False)
        else:
            passed = self._listed(lines)
            passed = ~passed if self.test in ("not in", "!=") else passed
        lines.leave_out(~passed, f"the filter {self.text!r}", self.key)

    def _in_range(self, numbers: pl.Series) -> pl.Series:
        try:
            if self.test != "between":
                return pl.Series(_COMPARISONS[self.test](numbers, float(self.operand)))
            low, high = map(float, self.operand.lower().split(" and "))
        except ValueError:
            message = f"the filter {self.text!r} needs numbers; for dates give start and end"
            raise InputError(message, "filter") from None
        return numbers.is_between(low, high)

    def _listed(self, lines: Lines) -> pl.Series:
        listed = [self.operand.strip("\"'")]
        if self.test.endswith("in"):
            items = re.sub(r"^\((.*)\)$|^\[(.*)\]$", r"\1\2", self.operand)
            listed = ["".join(item).strip() for item in _ITEM.findall(items + ",")]
        axis = encode(lines[self.key].cells)
        held = [*map(_compared, axis.labels), ""]
        wanted = {_compared(item): item for item in listed}
        if unseen := sorted(wanted[item] for item in wanted.keys() - held):
            lines.notes.warn(f"No line has {examples(unseen)}, named in the filter {self.text!r}.")
        return pl.Series(np.array([label in wanted for label in held])[axis.codes])


def _compared(text: str) -> str:
    """Make 2.50, 2,5 and 2.5 equal, as they are in a typed file. 007 is still not 7."""
    if re.fullmatch(r"-?[0-9]+[.,][0-9]+", text):
        return text.replace(",", ".").rstrip("0").rstrip(".")
    return plain(text)
