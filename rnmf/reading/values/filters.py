"""Simple line filters: in, not in, between and comparisons."""

import operator
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from rnmf.core.errors import InputError
from rnmf.core.labels import examples
from rnmf.core.spelling import describe_matches, group_spellings, match_spellings
from rnmf.reading.files.headers import words
from rnmf.reading.files.tables import Table
from rnmf.reading.notes import Notes
from rnmf.reading.recipe import Recipe
from rnmf.reading.values.labels import encode
from rnmf.reading.values.lines import Lines
from rnmf.reading.values.numbers import read_numbers

_TEST = re.compile(r"\s(not in|in|between)\s|(>=|<=|!=|==|=|>|<)", re.IGNORECASE)
_ITEM = re.compile(r"""\s*+(?:"([^"]*)"\s*|'([^']*)'\s*|([^,]*)),""")
_NEGATIONS = ("not in", "!=")
_STATUS = re.compile(r"\b(status|quality|valid|validity|qc|qa|error|fault)\b|^flags?$")
_BAD = re.compile(
    r"(\w+ (?<!no )(?<!not )(?<!without )(?<!non )(?<!zero ))?"
    r"(bad|defect(ive)?|err(or)?|fail(ed|ure)?|faulty?|invalid|malfunction|missing|offline|outage)"
    r"|no data|not (ok|valid)|nok|out of (order|service)"
)
_GOOD = re.compile(
    r"ok(ay)?|good|valid(ated)?|normal|active|online|pass(ed)?|fine|healthy|working|operational"
    r"|running|up|in service|measured|observed|actual|raw|verified|approved|true|yes|none|no \w+"
    r"|.?|[-0-9.]+"
)
_OWN_STATUS = re.compile(r"\b(status|quality|valid|validity|qc|qa|flags?)\b")
_VALIDITY = re.compile(r"(\w+ )?(is )?valid")
_NO = {"false", "no", "n", "0"}
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


class Filter(NamedTuple):
    text: str
    key: str
    test: str
    operand: str
    field: str

    def apply(self, lines: Lines, recipe: Recipe) -> None:
        lines.leave_out(~self._passed(lines, recipe), f"the filter {self.text!r}", self.key)

    def blank(self, lines: Lines, keys: Sequence[str], recipe: Recipe) -> None:
        """Make these columns blank on the lines that pass. `A status` speaks only for `A`."""
        if (owner := find_owners(lines.table).get(self.key, "")) in keys:
            keys = [owner]
        passed = self._passed(lines, recipe)
        if passed.all():
            raise InputError(
                f"{self.text!r} holds for every line of {lines.table.name}", self.field
            )
        lines.frame = lines.frame.with_columns(pl.when(~passed).then(pl.col(keys)))

    def _passed(self, lines: Lines, recipe: Recipe) -> pl.Series:
        if self.test == "between" or self.test in _COMPARISONS:
            numbers = read_numbers(
                lines[self.key], recipe.decimal, recipe.missing_values, self.field
            )
            return self._in_range(numbers).fill_null(False)
        return ~self._listed(lines) if self.test in _NEGATIONS else self._listed(lines)

    def _in_range(self, numbers: pl.Series) -> pl.Series:
        try:
            if self.test != "between":
                return pl.Series(_COMPARISONS[self.test](numbers, float(self.operand)))
            low, high = map(float, self.operand.lower().split(" and "))
        except ValueError:
            message = f"the filter {self.text!r} needs numbers; for dates give start and end"
            raise InputError(message, self.field) from None
        return numbers.is_between(low, high)

    def _listed(self, lines: Lines) -> pl.Series:
        listed = [self.operand.strip("\"'")]
        if self.test.endswith("in"):
            items = re.sub(r"^\((.*)\)$|^\[(.*)\]$", r"\1\2", self.operand)
            listed = ["".join(item).strip() for item in _ITEM.findall(items + ",")]
        axis = encode(lines[self.key].cells)
        held = [*map(_compared, axis.labels), ""]
        known = set(held)
        matches = match_spellings(listed, axis.labels)
        matches = {one: match for one, match in matches.items() if _compared(one) not in known}
        for warning in describe_matches(matches, f"Labels in {self.text!r}"):
            lines.notes.warn(warning)
        listed = [matches.get(item, item) for item in listed]
        wanted = {_compared(item): item for item in listed}
        unseen = sorted(wanted[item] for item in wanted.keys() - known)
        if unseen and self.field == "filter":
            lines.notes.warn(f"No line has {examples(unseen)}, named in the filter {self.text!r}.")
        return pl.Series(np.array([label in wanted for label in held])[axis.codes])


def parse_filters(field: str, table: Table, recipe: Recipe, notes: Notes) -> list[Filter]:
    """Parse `filter` or `missing_if`. Only a test that picks lines out may lack its column."""
    filters = []
    for text in getattr(recipe, field):
        # A column's name may itself hold " in ", so take the first split that names a column.
        splits = list(_TEST.finditer(text))
        if not splits or "\n" in text or "\r" in text or len(text) > 100_000:
            forms = '"zone in 1,2", "zone not in 3", "fare between 0 and 90" or "fare > 0"'
            raise InputError(f"{text[:80]!r} is no filter; write it like {forms}", field)
        split = next((one for one in splits if table.has(text[: one.start()])), splits[0])
        title, test = text[: split.start()].strip(), (split[1] or split[2]).lower()
        if not table.has(title) and (field == "missing_if" or test in _NEGATIONS):
            notes.miss_column(field, text, table.name, table.describe_lack(title))
        else:
            key = table.find(title, field)
            filters.append(Filter(text, key, test, text[split.end() :].strip(), field))
    return filters


def find_owners(table: Table) -> dict[str, str]:
    """Give, for each column with a name such as `A status`, the key of the column `A`."""
    owners = {}
    for key, title in table.titles.items():
        stem, marks = _OWN_STATUS.subn("", words(title))
        if marks and (stem := stem.strip(" -.:()[]")) and table.has(stem):
            owners[key] = table.find(stem, "file")
    return owners


def find_flags(
    table: Table, used: Collection[str], values: Collection[str], notes: Notes
) -> list[Filter]:
    """Give a test for each unused status column that calls readings bad, and warn of others.

    `values` are a long table's columns of values. The status of another measure is passed over.
    """
    flags, owners = [], find_owners(table)
    for key, title in table.titles.items():
        if key in used or not (key in owners or _STATUS.search(words(title))):
            continue
        if values and key in owners and owners[key] not in used:
            continue
        with suppress(pl.exceptions.PolarsError):
            marks = table.marks(key)
            counts = marks.group_by(key).len().sort("len", key).head(11).collect()
            if not 1 < len(counts) <= 10:
                continue
            *rare, usual = found = counts[key].fill_null("").to_list()
            denials = _NO if _VALIDITY.fullmatch(words(title)) else ()
            bad = [one for one in found if _BAD.fullmatch(words(one)) or one.lower() in denials]
            # Beside "delivered" or "paid", "failed" tells what was counted, not how well.
            others = (words(one) for one in found if one not in bad)
            if bad and any(_GOOD.fullmatch(one) or "ok" in one.split() for one in others):
                text = f"{title} in {','.join(bad)}"
                flags.append(Filter(text, key, "in", ",".join(bad), "missing_if"))
                notes.inferred["missing_if"] = text
                notes.warn(f"The values of lines with {text} are missing. See missing_if.")
            elif rare := [mark for mark in rare if mark != title]:
                notes.warn(
                    f"The column {title!r} marks some lines of {table.name} as {examples(rare)}, "
                    "and they were read like the others. If they are bad readings, give "
                    f'missing_if as "{title} != {usual}".'
                )
    return flags


def _compared(text: str) -> str:
    """Make 2.50, 2,5 and 2.5 equal, as they are in a typed file. 007 is still not 7."""
    if re.fullmatch(r"-?[0-9]+[.,][0-9]+", text):
        return text.replace(",", ".").rstrip("0").rstrip(".")
    return group_spellings((text,))[text]
