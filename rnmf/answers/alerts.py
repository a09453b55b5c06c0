"""Episodes worth a look, in the fitted days or in new ones. `expectation` finds them."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rnmf.answers.history import Layout, check_pace, history_of, reopen_last_days
from rnmf.answers.new_data import new_data, on_model_labels
from rnmf.answers.unusual import name_special_days
from rnmf.core.arrays import Arrays, Integers
from rnmf.core.calendar import are_dates, parse_clock
from rnmf.core.dataset import DatasetRecord
from rnmf.core.errors import InputError
from rnmf.core.factorization import Factorization
from rnmf.core.positions import join_labels
from rnmf.core.writing import text
from rnmf.expectation.alerting.candidates import Outage, find_candidates
from rnmf.expectation.alerting.episodes import CANDIDATE, KINDS, SHIFT, join_episodes
from rnmf.expectation.history import History, find_unit
from rnmf.expectation.levels import (
    count_fewest_columns,
    count_week,
    share_slots,
    shrink_unit,
    total_days,
)
from rnmf.expectation.shifts import EVERYWHERE

ALL_REGIONS = "All regions"
"""The `name` of an episode that the regions share. Its `region` is null."""
CLOCK_CHANGE = "possible clock change"
_PURPOSE = "raising alerts"
_LONGEST_BREAK = 2
"""In weeks. A longer break in all the data is closed up, so the days before it stay in reach."""


def check_rate(rate: float) -> float:
    if not isinstance(rate, Real) or not 0 < rate < 1:
        message = "rate is a share of region-days between 0 and 1, such as 0.01"
        raise InputError(f"{message}, not {rate!r}", "rate")
    return rate


def alerts(model: Factorization, data: Any, rate: float, fields: Mapping[str, Any]) -> pl.DataFrame:
    check_rate(rate)
    episodes = find_episodes(model, data, fields)
    if unjudged := describe_unjudged(episodes):
        warnings.warn(unjudged, stacklevel=3)
    return alert_frame(model, episodes, rate)


def describe_unjudged(episodes: Arrays) -> str | None:
    """Say so if the first new days came too early, since no alert there would pass for calm."""
    early, step = int(episodes["too_early"]), int(episodes["days"][1])
    noun, fewest = "days" if step == 1 else "weeks", count_fewest_columns(step)
    message = f"too little history: alerts need {fewest} {noun} of data before a new one, so the"
    return f"{message} first {early} went unjudged" if early else None


def read_new_days(model: Factorization, data: Any, fields: Mapping[str, Any]) -> DatasetRecord:
    """Put data, in any form that `project` takes, on the model's regions and rows."""
    check_pace(model, _PURPOSE)
    days, _ = on_model_labels(model, *new_data(model, data, "columns", None, fields), None)
    if not are_dates(days.axis("columns")):
        message = "alerts need to know the dates of the new days: give lines with their times, or"
        raise InputError(f"{message} `Dataset.of(counts, ..., columns=dates)`", "data")
    return days


def find_episodes(
    model: Factorization, data: Any = None, fields: Mapping[str, Any] | None = None
) -> Arrays:
    """Do the costly part. Its result serves `alert_frame` at any rate, and can be stored."""
    if data is None and fields:
        raise InputError(f"{min(fields)} can be given with raw lines only", min(fields))
    check_pace(model, _PURPOSE)
    new = None if data is None else read_new_days(model, data, fields or {})
    history, layout = history_of(model, new, _PURPOSE)
    sources = [model.training(_PURPOSE), *([new] if new else [])]
    asked = _mark_asked(model, sources[-1], layout, history)
    reopen_last_days(history, layout, sources)
    outages = [each for source in sources for each in _list_outages(model, source, layout)]

    kept = _keep_days(history, asked, outages)
    history = _close_up(history, kept)
    first_new = _find_first_judged(history, asked[:, kept], new is not None)
    past = history.counts[:, :, :first_new]  # Later days have no say in the unit either.
    unit = find_unit(past)
    unit *= shrink_unit(total_days(past, share_slots(past)).totals / unit, history.step)
    np.divide(history.counts, unit, out=history.counts)
    history = replace(history, unit=history.unit * unit)
    slots = layout.slots
    ticks = (kept[:, None] * slots + np.arange(slots)).ravel()
    place = ticks.searchsorted
    outages = [
        Outage(region, int(place(start)), int(place(stop)), value / history.unit)
        for region, start, stop, value in outages
        if start <= ticks[-1]
    ]
    found = find_candidates(history, first_new, outages)
    found["start"], found["stop"] = ticks[found["start"]], ticks[found["stop"] - 1] + 1
    if new:
        # The sum over regions is judged only if the new days hold several.
        judged = np.vstack([asked, asked.sum(axis=0) > 1])
        last_days = (found["stop"] - 1) // slots
        shared_shift = (found["kind"] == SHIFT) & (found["region"] == EVERYWHERE)
        found = found[judged[found["region"], last_days] | shared_shift]
    arrays = {name: np.ascontiguousarray(found[name]) for name in CANDIDATE.names or ()}
    too_early = (asked[:, kept].any(axis=0) & _mark_held(history))[: first_new or 0].sum()
    return {
        **arrays,
        "too_early": np.array(too_early),
        "days": np.array([layout.first_day, layout.step]),
    }


def alert_frame(model: Factorization, episodes: Arrays, rate: float = 0.01) -> pl.DataFrame:
    """Give the lines of `Model.alerts` from what `find_episodes` found."""
    first_day, step = episodes["days"].tolist()
    layout = replace(Layout.of(model, _PURPOSE), first_day=first_day, step=step)
    found = np.empty(len(episodes["region"]), CANDIDATE)
    for name in CANDIDATE.names or ():
        found[name] = episodes[name]
    found = join_episodes(found, check_rate(rate), layout.slots)

    def label(ticks: Integers) -> tuple[pl.Series, pl.Series]:
        rows, columns = layout.label(ticks % layout.slots, ticks // layout.slots)
        return text(columns.tolist()), _gather(model.rows, rows)

    (column, first_slot), (last_column, last_slot) = map(label, (found["start"], found["stop"] - 1))
    regions = _gather(model.regions, found["region"])
    events = name_special_days(model, first_day + step * (found["start"] // layout.slots), step)
    for at in np.flatnonzero(_mark_clock_changes(layout, found)):
        events[at] = events[at] or CLOCK_CHANGE
    return pl.DataFrame(
        {
            "region": regions,
            "name": regions.replace(dict(model.display_names("region"))).fill_null(ALL_REGIONS),
            "column": column,
            "first_slot": first_slot,
            "last_column": last_column,
            "last_slot": last_slot,
            "kind": text(KINDS).gather(found["kind"].astype(np.int64)),
            **{name: np.diff(found[name])[:, 0] for name in ("observed", "expected")},
            "score": np.ascontiguousarray(found["score"]),
            "event": pl.Series(events, dtype=pl.String),
        }
    )


def _mark_clock_changes(layout: Layout, found: NDArray[Any]) -> NDArray[np.bool_]:
    """Mark what all regions did for an hour of a Sunday night, if the time zone is not known."""
    days, slots = np.divmod(found["start"], layout.slots)
    hours = layout.calendar["slot_seconds"] / 3600
    start = (parse_clock(layout.calendar["day_start"]) or 0) / 3600 + slots * hours
    days = layout.first_day + days * layout.step + (start // 24).astype(int)
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(int) % 12 + 1
    likely = ((days + 3) % 7 == 6) & np.isin(months, (3, 4, 9, 10, 11)) & (start % 24 < 4)
    likely &= ((found["stop"] - found["start"]) * hours == 1) & (found["region"] == EVERYWHERE)
    return np.asarray(likely & (layout.calendar["timezone"] is None))


def _gather(labels: tuple[str, ...], positions: Integers) -> pl.Series:
    """Give null for position -1."""
    return pl.Series([*labels, None], dtype=pl.String).gather(positions % (len(labels) + 1))


def _mark_asked(
    model: Factorization, data: DatasetRecord, layout: Layout, history: History
) -> NDArray[np.bool_]:
    """Mark the regions x days that `data` is about, and write its silent regions' zeros."""
    asked = np.zeros((len(model.regions), layout.length), bool)
    positions = join_labels(data.regions, model.regions)
    for columns in set(data.columns):
        days = layout.place(columns)
        sharing = [each == columns for each in data.columns]
        asked[np.ix_(positions[sharing], np.unique(days[days >= 0]))] = True
    # Where no line means no count, a file of most regions says that the others had none.
    lacking, sizes = asked.sum(axis=1) == 0, model.training(_PURPOSE).tallies.total
    counted = data.about.get("recipe", {}).get("absent") == "zero"
    if counted and 2 * lacking.sum() < len(lacking) and 2 * sizes[lacking].sum() < sizes.sum():
        covered = ~np.isnan(history.counts[~lacking]).all(axis=0) & asked.any(axis=0)
        others = history.counts[lacking]
        history.counts[lacking] = np.where(covered & np.isnan(others), 0, others)
        asked[lacking] = asked.any(axis=0)
    return asked


def _find_tick(layout: Layout, row: str, column: str) -> int:
    """Count slots from the history's first."""
    at = layout.rows.index(row)
    return int(layout.place([column])[at, 0] * layout.slots + layout.row_slots[at])


def _list_outages(model: Factorization, data: DatasetRecord, layout: Layout) -> Iterator[Outage]:
    """Give the runs that reading found to be a sensor's fault, and marked as missing."""
    faults = data.about.get("faults", [])
    regions = join_labels(tuple(fault["region"] for fault in faults), model.regions).tolist()
    for region, fault in zip(regions, faults, strict=True):
        if region >= 0 and fault["first"][0] in layout.rows and fault["last"][0] in layout.rows:
            first, last = _find_tick(layout, *fault["first"]), _find_tick(layout, *fault["last"])
            if last >= 0:
                # A run may span slots that had no reading at all.
                value = fault["value"] * fault["slots"] / (last + 1 - first)
                yield Outage(region, max(first, 0), last + 1, value)


def _mark_held(history: History) -> NDArray[np.bool_]:
    """Mark the days on which any cell was observed."""
    return np.asarray(~np.isnan(history.counts).all(axis=(0, 1)))


def _keep_days(history: History, asked: NDArray[np.bool_], outages: list[Outage]) -> Integers:
    """Give the positions of the days up to the last one asked about, without long breaks."""
    week, slots = count_week(history.step), history.counts.shape[1]
    held = _mark_held(history)
    for outage in outages:
        held[outage.start // slots : -(-outage.stop // slots)] = True
    days = np.flatnonzero(held[: np.flatnonzero(asked.any(axis=0))[-1] + 1])
    kept = np.ones(days[-1] + 1 if len(days) else 0, bool)
    for at in np.flatnonzero(np.diff(days) > (_LONGEST_BREAK + 1) * week):
        weeks = (days[at + 1] - days[at] - 1) // week - _LONGEST_BREAK
        kept[days[at] + 1 :][: weeks * week] = False
    return np.flatnonzero(kept)


def _close_up(history: History, kept: Integers) -> History:
    if len(kept) == history.counts.shape[2]:
        return history
    holidays = history.days[: len(kept)][history.holiday[kept]]
    counts = np.take(history.counts, kept, axis=2)
    return replace(history, counts=counts, holidays=tuple(holidays.tolist()))


def _find_first_judged(history: History, asked: NDArray[np.bool_], new: bool) -> int | None:
    """Give the first new day that has enough days before it, or None for the fitted days."""
    held = _mark_held(history)
    before, fewest = np.cumsum(held) - (held if new else 0), count_fewest_columns(history.step)
    if not len(before) or before[-1] < fewest:
        noun, when = "days" if history.step == 1 else "weeks", " before a new one" * new
        message = f"too little history: alerts need {fewest} {noun} of data{when}"
        raise InputError(f"{message}, and there are {before[-1] if len(before) else 0}", "data")
    judged = np.flatnonzero(asked.any(axis=0) & (before >= fewest))
    return (int(judged[0]) if len(judged) else len(held)) if new else None
