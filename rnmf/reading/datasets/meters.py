"""Cumulative readings, such as a turnstile's: telling them from counts, and their differences."""

from collections.abc import MutableMapping
from typing import NamedTuple

import numpy as np

from rnmf.core.arrays import Floats, Integers
from rnmf.core.errors import InputError
from rnmf.core.labels import Labels, examples
from rnmf.reading.notes import Notes
from rnmf.reading.values.labels import Axis

_SAMPLED_REGIONS, _SAMPLED_LINES = 5, 1000
_LONGEST_INTERVAL = 1.5
"""In slots. A longer one cannot be given to a single slot."""
_LARGEST_JUMP = 1000
"""In usual differences. A larger one comes from a meter that was exchanged."""


class Differences(NamedTuple):
    lines: Integers
    """The position of the reading that ends each interval."""
    moments: Integers
    values: Floats
    readings: Integers
    """How many of the usual intervals each one spans."""
    continues: bool
    """Whether all of them follow the last readings of an earlier source."""


def refuse_meters(regions: Axis, moments: Integers, values: Floats, notes: Notes) -> None:
    """Refuse values that only rise in most of a few regions, and warn if that is less clear."""
    codes, moments, values = np.broadcast_arrays(regions.codes, moments, values)
    verdicts = {}
    for code in np.unique(np.linspace(0, len(regions.labels) - 1, _SAMPLED_REGIONS).astype(int)):
        own = np.unravel_index(np.flatnonzero(codes == code)[:_SAMPLED_LINES], codes.shape)
        # Where a region has several meters, their mean rises too.
        stamps = np.unique(moments[own], return_inverse=True)[1]
        means = np.bincount(stamps, values[own]) / np.bincount(stamps)
        verdicts[regions.labels[code]] = _judge_rise(means[~np.isnan(means)])
    if not (rising := [region for region, verdict in verdicts.items() if verdict]):
        return
    where = f" of {examples(rising)}" * (len(regions.labels) > 1)
    message = (
        f"The values{where} hardly ever fall, so they look like cumulative meter readings. Give "
        "cumulative as true to count their differences, or as false to add them up as they are"
    )
    if sum(verdicts.values()) > len(verdicts):
        raise InputError(message, "cumulative")
    notes.warn(f"{message}.")


def _judge_rise(values: Floats) -> int:
    """Give 2 for a meter, 1 for what may be one, and 0 for counts, which may have a trend."""
    steps = np.diff(values)
    rises = steps[steps > 0]
    if len(rises) < 3 or np.count_nonzero(steps < 0) > len(rises) / 10:
        return 0
    # A meter falls only when it is reset, and then far. Growing counts dip now and then.
    dips = np.count_nonzero((steps < 0) & (steps > -3 * np.median(rises)))
    rising = (steps > 0) & (steps < _LARGEST_JUMP * np.median(rises))
    rises = steps[rising]
    # Traffic is uneven, and a meter stands far above what one interval adds.
    height = np.median(values) / rises.mean()
    uneven = rises.std() > rises.mean() / 4
    if len(rises) < 10:
        return int(height > 1000 or (uneven and height > 100 and not dips))
    if height > 1000:
        return 2
    if dips > len(rises) / 30:
        return 0
    # By chance alone, the steps between counts around v change by the root of 6 v.
    wobble = np.diff(rises) / np.sqrt(6 * np.abs(values[1:][rising][1:]).clip(1))
    if (like_counts := 0.7 < wobble.std() < 1.5) or not uneven:
        ramp = np.median(np.abs(wobble)) == 0  # No traffic is that even.
        return int(uneven or not (like_counts or ramp))
    compounding = np.median(rises[-5:]) > 3 * np.median(rises[:5]) and height < len(rises) / 2
    return 1 if dips or compounding or (height <= 20 and len(rises) <= 30) else 2


def take_differences(
    meters: Axis,
    moments: Integers,
    values: Floats,
    slot: int,
    last: MutableMapping[str, tuple[int, float]],
    notes: Notes,
) -> Differences:
    """Give what each meter counted from one reading to the next, at the middle of that interval.

    `last` has the readings that earlier sources ended on, and is brought up to date.
    """
    lines = np.flatnonzero(~np.isnan(values))
    lines = lines[np.lexsort((moments[lines], meters.codes[lines]))]
    codes, ends, readings = meters.codes[lines], moments[lines], values[lines]
    starts, before = np.roll(ends, 1), np.roll(readings, 1)
    firsts = np.flatnonzero(np.diff(codes, prepend=-1))
    continues = bool(last)
    for at in firsts.tolist():
        moment, reading = last.get(meters.labels[codes[at]], (ends[at], np.nan))
        continues &= bool(moment <= ends[at])
        starts[at], before[at] = (moment, reading) if moment < ends[at] else (ends[at], np.nan)
    for at in np.flatnonzero(np.diff(codes, append=-1)).tolist():
        label = meters.labels[codes[at]]
        if label not in last or last[label][0] < ends[at]:
            last[label] = (int(ends[at]), float(readings[at]))
    lengths, counted = ends - starts, readings - before
    _refuse_several_meters(meters.labels, codes, (lengths == 0) & (np.abs(counted) > 0))
    if not (real := lengths > 0).any():
        raise InputError("cumulative values need two readings of a meter at least", "cumulative")
    lines, starts, lengths, counted = lines[real], starts[real], lengths[real], counted[real]
    usual = np.median(counted[counted > 0]) if (counted > 0).any() else 1
    spans = np.maximum(np.rint(lengths / np.median(lengths)), 1).astype(np.int64)
    reset = (counted < 0) | (counted > _LARGEST_JUMP * usual * spans)
    # An interval must lie in one slot, or be so short that its middle tells well enough.
    too_long = lengths > _LONGEST_INTERVAL * slot
    if too_long.all():
        raise InputError("the meters must be read once a slot and once a day at least", "slot")
    if reset.any() or too_long.any():
        notes.warn(
            f"Meters were reset or exchanged {reset.sum():,} times, and went unread for over a "
            f"slot {too_long.sum():,} times. Those intervals are missing."
        )
    counted[reset | too_long] = np.nan
    middles = np.where(too_long, starts + lengths - slot // 2, starts + lengths // 2)
    return Differences(lines, middles, counted, np.where(too_long, 1, spans), continues)


def _refuse_several_meters(labels: Labels, codes: Integers, clashing: np.ndarray) -> None:
    # Once a year, the hour that the clock repeats gives two readings one stamp.
    if np.count_nonzero(clashing) > len(clashing) / 10:
        raise InputError(
            f"{labels[codes[clashing.argmax()]]!r} has several readings at one time. Give meter, "
            "the columns that tell its meters apart",
            "meter",
        )
