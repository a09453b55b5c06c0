"""Lines and columns that hold the sum of others, and would count everything twice."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rnmf.core.about import Carried
from rnmf.core.arrays import Floats
from rnmf.core.labels import Labels, examples
from rnmf.reading.files.tables import parsing
from rnmf.reading.recipe import Recipe
from rnmf.reading.values.labels import encode
from rnmf.reading.values.lines import LINE, Lines, is_total
from rnmf.reading.values.stamps import MOMENT

_WORD = (
    r"(?<![^\W_])((sub)?total(s|e|es|t)?|(eind)?totaal|sum(me|ma)?|(ins)?gesamt(ergebnis)?|alle?"
    r"|overall|both|combined|ensemble|razem|ogółem|celkem|yhteensä|toplam|итого|всего)(?![^\W_])"
    r"|^_?t$|[合総总][計计数]|합계"
)
_KIND = (
    r"(zone|region|area|site|station|sensor|location|store|borough|district|count(ie|rie)?|age|sexe"
    r"|direction|lane|product|item|member|type|categorie|vehicle|trip|sale|volume"
    r"|g[eé]n[eé]ral|geral|complessivo)s?"
)
_TOTAL_WORD = re.compile(_WORD, re.IGNORECASE)
_TOTAL_NAME = re.compile(rf"({_WORD})([ _]{_KIND})?\W*$", re.IGNORECASE)
"""As in Kent total and All zones. Total Wine and All Saints may just as well be places."""
_MOST_LABELS = 10_000
"""Only so many of the largest labels are looked at."""
_SURE_PARTS, _SURE_SUM, _SURE_PLACES = 4, 1000, 3
"""So many labels hardly add up by chance to so large a count, in each of so many places."""
_ROUNDING = 0.002
_MOST_KINDS = 30

Mask = NDArray[np.bool_]
Balance = Callable[[Floats], Floats]
"""Gives the sum in each place, such as a slot, when each label is weighted as given."""


@dataclass(frozen=True)
class Totals:
    """Leaves totals out of a table's values. Naming one in `filter` or `include` keeps it."""

    lines: Lines
    axes: Sequence[str]
    """The columns of the lines that hold their labels' codes."""
    recipe: Recipe
    carried: Carried
    known: Collection[str]
    """The regions of earlier sources."""

    @property
    def _keys(self) -> list[str]:
        return [*self.axes, *[MOMENT] * (MOMENT in self.lines.frame)]

    def drop_lines(self, values: Floats, axis: str, labels: Labels, key: str) -> Floats:
        """Drop the lines whose label on one axis is a total. `key` is the column to quote."""
        if len(labels) < 2:
            return values
        frame, counts = self.lines.frame, np.atleast_2d(_zeroed(values))
        codes = frame[axis].to_numpy()

        def balance(weights: Floats) -> Floats:
            places = np.zeros(len(codes), dtype=np.int64)
            if others := [one for one in self._keys if one != axis]:
                places = np.unique(frame[others].hash_rows(), return_inverse=True)[1]
            return np.concatenate([np.bincount(places, one * weights[codes]) for one in counts])

        by_line = counts.sum(axis=0) if len(counts) > 1 else counts[0]
        sums = np.bincount(codes, by_line, len(labels)).astype(float)
        total = self._find(labels, sums, axis, balance)
        if not total.any():
            return values
        self.lines.leave_out(pl.Series(total[codes]), "being a total of other lines", key)
        return values[..., ~total[codes]]

    def drop_subtotals(self, values: Floats, used: Collection[str]) -> Floats:
        """Drop totals that only a column which no field names tells, as in: in, out, Total."""
        table = self.lines.table
        unused = [key for key in table.titles if key not in used]
        if not (unused and self._keys):
            return values
        like_first = pl.all_horizontal(pl.col(self._keys) == pl.col(self._keys).first())
        if self.lines.frame.select(like_first.sum()).item() < 3:
            return values
        schema = table.frame.collect_schema()
        for key in unused:
            if schema.get(key) not in (pl.String, pl.Categorical, pl.Enum):
                continue
            with parsing(table.name):
                cells = table.marks(key).collect().to_series().fill_null("")
            if cells.n_unique() <= _MOST_KINDS:
                cells = cells.gather(self.lines.frame[LINE] - (table.lines_above + 1))
                codes, kinds = encode(cells)
                self.lines.add(key, cells)
                self.lines.add("kind", pl.Series(codes))
                values = self.drop_lines(values, "kind", kinds, key)
        return values

    def drop_columns(self, values: Floats, keys: list[str]) -> tuple[Floats, list[str]]:
        """Drop a wide table's columns that are totals, and give the keys of the others."""
        titles, counts = tuple(self.lines.table.titles[key] for key in keys), _zeroed(values)
        axis = "column" if self.recipe.region or not self.recipe.folds_time else "region"
        total = self._find(titles, counts.sum(axis=1), axis, lambda weights: weights @ counts)
        if not total.any():
            return values, keys
        dropped = examples(list(compress(titles, total)))
        self.lines.notes.warn(f"These columns are totals and were not read: {dropped}.")
        return values[~total], list(compress(keys, ~total))

    def _find(self, labels: Labels, sums: Floats, axis: str, balance: Balance) -> Mask:
        total, doubtful = _find_named(labels, sums, balance)
        if axis == "region":
            # Such as a country among its counties. One night alone may be too small to show it.
            at = int(sums.argmax())
            if labels[at] not in self.known and _is_exact_sum(at, sums, balance):
                self.carried["totals"] = sorted({*self.carried.get("totals", ()), labels[at]})
            if earlier := self.carried.get("totals"):
                total |= np.isin(labels, earlier)
        asked_for = " ".join((*self.recipe.filter, *self.recipe.include)).casefold()
        for at in np.flatnonzero(total).tolist():
            word = re.escape(labels[at].casefold())
            total[at] = not re.search(rf"(?<!\w){word}(?!\w)", asked_for)
        if kept := list(compress(labels, doubtful & ~total)):
            self.lines.notes.warn(
                f"{examples(kept)} holds about as much as the others together, and was kept. If "
                "it is a total, leave it out with ignore or filter."
            )
        return total


def _zeroed(values: Floats) -> Floats:
    return np.where(blank, 0, values) if (blank := np.isnan(values)).any() else values


def _is_exact_sum(at: int, sums: Floats, balance: Balance) -> bool:
    large = sums[at] >= _SURE_SUM and np.count_nonzero(sums) > _SURE_PARTS
    if not (large and np.isclose(2 * sums[at], sums.sum(), rtol=1e-9)):
        return False
    own = (np.arange(len(sums)) == at).astype(float)
    whole = balance(own)
    return np.allclose(whole, balance(1 - own)) and int(np.count_nonzero(whole)) >= _SURE_PLACES


def _find_named(labels: Labels, sums: Floats, balance: Balance) -> tuple[Mask, Mask]:
    """Mark labels that are called a total and hold the others' sum, alone or as subtotals.

    A brand called Total holds less. A true total may hold more, from places that are not listed.
    The second mask has those that may be totals.
    """
    several = np.count_nonzero(sums) > 2
    called, plain = np.zeros((2, len(labels)), dtype=bool)
    for at in np.argsort(sums)[-_MOST_LABELS:].tolist():
        worded = (several or len(labels[at]) > 1) and not labels[at].isdigit()
        if worded and _TOTAL_WORD.search(labels[at]):
            called[at], plain[at] = True, is_total(labels[at])
    rest, others = sums[~called].sum(), np.count_nonzero(sums[~called])
    if not (rest and called.any()):
        return np.zeros_like(called), np.zeros_like(called)
    # With one other label only, or a looser name, nothing but a close match will do.
    most = np.where(plain & (others > 1), np.inf, 1.1 if others > 2 else 1.001)
    total = called & (sums >= np.minimum(1 / most, 1).clip(0.9) * rest) & (sums <= most * rest)
    large = total.copy()
    for at in np.flatnonzero(large).tolist():
        # A brand may count as much as the others together, but then it is often below them.
        own = 1.0 * (np.arange(len(sums)) == at)
        gaps = balance(1.0 * ~called - own)
        if plain[at]:
            total[at] = sums[at] <= 1.1 * rest or gaps.clip(0).sum() <= rest / 10
        elif _TOTAL_NAME.search(labels[at]):
            total[at] = gaps.clip(0).sum() <= _ROUNDING * rest
        else:
            telling = rest >= _SURE_SUM or np.count_nonzero(balance(own)) >= _SURE_PLACES
            total[at] = telling and np.abs(gaps).sum() <= _ROUNDING * rest
    subtotals = called & ~total
    if subtotals.sum() > 1 and abs(sums[subtotals].sum() / rest - 1) < 0.02:
        return called, large
    return total, large
