"""What a sample of each column looks like: times, labels or amounts."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from rnmf.core.errors import InputError
from rnmf.reading.files.tables import Table, parsing
from rnmf.reading.notes import Notes
from rnmf.reading.recipe import DAY, Recipe
from rnmf.reading.values.dates import SECOND, read_spellings
from rnmf.reading.values.lines import Column, Lines
from rnmf.reading.values.numbers import marked_missing

SAMPLED_CELLS = 400_000
SAMPLED_LINES = 40_000
SEARCHED_LINES = 20_000_000
STRETCHES = 40
MOST = 0.95
"""So much of a column decides what it holds, whatever its totals and notes say."""

_TRIED = 300
_CLOCK = r"(?i)^(1899-12-3[01] )?[0-9]{1,2}:[0-9]{2}(:[0-9.]+)? ?([ap]m)?( ?- ?[0-9:]+)?$"
_NUMBER = r"(?i)^[-+]?[0-9][0-9.,'\u{2019}\s]*(e[-+]?[0-9]+)?$|^[-+]?[.,][0-9]+$"
_YEARS = tuple((year - 1970) * 365 * DAY for year in (1900, 2100))

Holds = Literal["nothing", "time", "clock", "number", "text"]


@dataclass(frozen=True, eq=False)
class Profile:
    title: str
    cells: pl.Series
    """As text, with null for blanks."""
    table: Table

    @cached_property
    def words(self) -> set[str]:
        """The words of the header, which `PULocationID` has three of."""
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", self.title)
        return set(re.findall(r"[^\W\d_]+", spaced.casefold()))

    def named(self, hints: str) -> bool:
        """Whether the header has one of these words. A long one may be part of a word."""
        return any(
            word.removesuffix("s") == hint or word == hint or (len(hint) > 4 and hint in word)
            for hint in hints.split()
            for word in self.words
        )

    @cached_property
    def values(self) -> pl.Series:
        return self.cells.drop_nulls().unique(maintain_order=True)

    @property
    def distinct(self) -> int:
        return len(self.values)

    @property
    def blank_share(self) -> float:
        return self.cells.null_count() / len(self.cells)

    @property
    def is_key(self) -> bool:
        return self.distinct == len(self.cells)

    @property
    def has_digits(self) -> bool:
        return self._mostly("[0-9]")

    @cached_property
    def holds(self) -> Holds:
        if not self.distinct:
            return "nothing"
        if self._mostly(_CLOCK):
            return "clock"
        compact = self._mostly(r"^(19|20)[0-9]{2}[01][0-9][0-3][0-9]([0-9]{2}){0,3}$")
        dotted = self._mostly(r"^[0-9]{1,2}\.[0-9]{1,2}\.")
        if self._mostly(_NUMBER) and not (compact or dotted):
            return "number"
        if self.has_digits and self.moments is not None:
            return "time"
        return "number" if compact else "text"

    @cached_property
    def numbers(self) -> pl.Series:
        text = self.cells.drop_nulls().str.replace(",", ".")
        return text.cast(pl.Float64, strict=False).drop_nulls()

    def within(self, low: int, high: int) -> bool:
        """Whether it holds whole numbers of this range."""
        numbers = self.numbers
        whole = self.holds == "number" and len(numbers) and (numbers == numbers.round()).all()
        return bool(whole and numbers.is_between(low, high).all())

    @cached_property
    def moments(self) -> np.ndarray | None:
        """The distinct times in seconds, in order, if the readers take the column for times."""
        some = self.values.filter(self.values.str.contains("[0-9]"))
        # A stray note must not hide the column's role. Reading it names the line.
        shapes = pl.DataFrame({"shape": some.str.replace_all(r"[0-9]+|\p{L}+", "x")})
        some = some.filter(shapes.select(pl.len().over("shape") > len(some) / 20).to_series())
        if some.is_empty():
            return None
        for order in (None, "dmy", "mdy"):
            with suppress(InputError):
                self._parse(some.head(_TRIED), order)
                seconds = self._parse(some, order)
                seconds = seconds[(seconds > _YEARS[0]) & (seconds < _YEARS[1])]
                return np.unique(seconds) if len(seconds) else None
        return None

    @cached_property
    def step(self) -> int:
        """The seconds by which nearly all times lie apart, or a multiple of them."""
        gaps = np.diff(self.moments if self.moments is not None else [])
        if not len(gaps):
            return DAY if self.moments is not None and self.moments[0] % DAY == 0 else 1
        usual = int(np.quantile(gaps, 0.05, method="lower"))
        by_month = 28 * DAY <= usual <= 31 * DAY and not (gaps % DAY).any()
        return usual if by_month or np.mean(gaps % usual == 0) >= MOST else int(np.gcd.reduce(gaps))

    @cached_property
    def amount_likeness(self) -> float:
        """From 0 for labels to 1 for amounts, whose small values are the frequent ones."""
        numbers = self.numbers
        if self.holds != "number" or self._mostly("^0[0-9]"):
            return 0.0
        if numbers.is_empty():  # Grouped thousands.
            return 1.0
        counts = numbers.alias("value").value_counts().sort("value")
        if (numbers != numbers.round()).any():
            return 1.0 if len(counts) > len(numbers) / 50 or (numbers < 100).any() else 0.3
        if len(counts) < 3:
            return 0.5
        values, often = counts["value"].to_numpy(), counts["count"].to_numpy()
        if values[0] > values[-1] / 2 or often.min() == often.max() > 1:
            return 0.1  # Codes of one width, or labels that each have the same lines.
        lower_share = often[: len(often) // 2].mean() / often.mean() / 2
        falls = (
            -np.corrcoef(np.arange(len(often)), pl.Series(often).rank())[0, 1]
            if np.ptp(often)
            else 0
        )
        return float(np.clip(max(falls * 1.4, lower_share * 2.5 - 1.4), 0.0, 1.0))

    @cached_property
    def variety(self) -> float:
        """The logarithm of the number of labels, with rare ones counting for little."""
        return float(self.cells.drop_nulls().unique_counts().entropy() or 0)

    @cached_property
    def stickiness(self) -> float:
        """The share of lines that repeat the line above."""
        return float((self.cells == self.cells.shift()).drop_nulls().to_numpy().sum()) / max(
            1, self.cells.count()
        )

    def overlap(self, other: "Profile") -> float:
        """The share of two columns' values that both have."""
        shared = int(self.values.is_in(other.values.implode()).sum())
        return shared / max(1, self.distinct + other.distinct - shared)

    def determines(self, other: "Profile") -> bool:
        """Whether each of its values goes with one value of the other."""
        pairs = pl.DataFrame({"own": self.cells, "other": other.cells}).drop_nulls()
        repeats = len(pairs) - pairs["own"].n_unique()
        return repeats > 0 and pairs.n_unique() - pairs["own"].n_unique() <= (1 - MOST) * repeats

    def _mostly(self, pattern: str) -> bool:
        some = self.cells.drop_nulls()
        some = some.gather_every(1 + len(some) // _TRIED)
        return int(some.str.contains(pattern).sum()) >= int(MOST * len(some)) + (len(some) == 1)

    def _parse(self, text: pl.Series, order: Any) -> np.ndarray:
        frame = pl.LazyFrame({"c0": text})
        lines = Lines(replace(self.table, titles={"c0": self.title}, frame=frame), ["c0"], Notes())
        column = Column(lines.frame["c0"], [self.title], lines)
        wall = read_spellings(column, Recipe(date_order=order, stamps="start")).wall
        return np.asarray(wall.drop_nulls().to_numpy() // SECOND)


def uniqueness(*columns: Profile) -> float:
    """Give the share of lines that these columns together tell apart."""
    frame = pl.DataFrame({str(at): column.cells for at, column in enumerate(columns)})
    return frame.n_unique() / len(frame)


def profile(table: Table) -> list[Profile]:
    """Sample stretches from all over a table, since a sorted one begins with a single region."""
    with parsing(table.name):
        schema = table.frame.collect_schema()
        keys = [key for key in table.titles if not schema[key].is_nested()]
        frame = table.frame.select(keys).head(SEARCHED_LINES)
        wanted = max(STRETCHES, min(SAMPLED_LINES, SAMPLED_CELLS // max(1, len(keys))))
        count = frame.select(pl.len()).collect(engine="streaming").item()
        if count > wanted:
            spacing, length = count // STRETCHES, wanted // STRETCHES
            frame = frame.with_row_index().filter(pl.col("index") % spacing < length).drop("index")
        sample = frame.collect(engine="streaming")
    lines = Lines(replace(table, frame=sample.lazy(), swallowing=()), keys, Notes())
    return [Profile(table.titles[key], _as_text(lines.frame[key]), table) for key in keys]


def _as_text(cells: pl.Series) -> pl.Series:
    if isinstance(cells.dtype, pl.Datetime):
        cells = cells.dt.replace_time_zone(None).dt.to_string("%Y-%m-%d %H:%M:%S")
    text = cells.cast(pl.String)
    if cells.dtype.is_float():
        text = text.str.strip_suffix(".0")
    return text.set(marked_missing(text).fill_null(False), None)
