"""Names for patterns that say when they happen, such as "weekday mornings"."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta
from string import digits

import numpy as np
from scipy.ndimage import uniform_filter1d

from rnmf.core.arrays import Floats, Integers
from rnmf.core.calendar import DAY, UNDATED, parse_slot, weekdays
from rnmf.core.factorization import Factor
from rnmf.core.labels import Labels, numbered

HOUR = 3600
PARTS_OF_DAY = {
    0: ("nights", "late nights"),
    5: ("mornings", "early mornings"),
    7: ("mornings", "morning peaks"),
    9: ("mornings", "late mornings"),
    12: ("lunchtimes", "lunchtimes"),
    14: ("afternoons", "mid-afternoons"),
    16: ("afternoons", "late afternoons"),
    17: ("evenings", "early evenings"),
    19: ("evenings", "mid-evenings"),
    21: ("evenings", "late evenings"),
    22: ("nights", "late evenings"),
}
"""From the hour at which each begins: its plain name, and one that tells two patterns apart."""
DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
DAY_SETS = {
    "weekday": (0, 1, 2, 3, 4),
    "weekend": (5, 6),
    "Friday and Saturday": (4, 5),
    **{name: (day,) for day, name in enumerate(DAY_NAMES)},
}
MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July", "August"),
    *("September", "October", "November", "December"),
)
MARKED_DAYS = 1.75
"""A name mentions days once the pattern is this many times as strong on them as on the others."""
SECOND_PEAK = 0.4
"""A second peak counts once it rises from its valley by this share of the first one's height."""
PEAKS_APART_HOURS = 3
BROAD_HOURS, ALL_DAY_HOURS = 9, 18
"""A curve that stays over half its peak for this long belongs to no one part of the day."""
LUNCH_HOURS = 3
"""Over half its peak for longer than this, a curve is of middays and not of lunchtimes."""
LATE_NIGHTS = PARTS_OF_DAY[0][1]
ONE_OFF_SHARE, ONE_OFF_AMONG = 0.5, 14


def name_patterns(rows: Factor, columns: Factor) -> Labels:
    """Give different names, from a fit's totals by row and by column.

    The rows are slots of time. Each name is the plainest that no other pattern shares.
    """
    rank, slots = rows.values.shape[1], list(filter(None, map(parse_slot, rows.labels)))
    if len({period for period, _, _ in slots}) > 1:
        return numbered(rank)
    days, clocks = np.array([slot[1:] for slot in slots]).T
    options = [
        _list_names(slots[0][0], days, clocks, rows.values[:, k], columns, k) for k in range(rank)
    ]
    # The same nights, before and after midnight, must not seem to differ by their days alone.
    nights = [names for names in options if re.search("(?<!to )(?<!and )nights$", names[0])]
    if any(LATE_NIGHTS not in names[1] for names in nights):
        options = [n[1:] if n in nights and LATE_NIGHTS in n[1] else n for n in options]
    return choose_distinct(options, by_ending=True)


def shorten(pattern: str) -> str:
    """Turn a name such as "weekday mornings around 07:00" into "weekday 07:00"."""
    return re.sub(r"\w+ around (?=\d\d:\d\d$)", "", pattern)


def name_places(pattern: str) -> str:
    """Turn a default name such as "weekday mornings" into "weekday-morning places"."""
    if re.search(",| (of|on) ", pattern) or not pattern.endswith(("s", *digits)):
        return f"places marked by {pattern}"
    words = re.sub(r"s\b(?<!hours)", "", shorten(pattern)).split()
    if len(words) == 2 and words[1].isalpha():
        return f"{'-'.join(words)} places"
    return re.sub("(early|late) ", r"\1-", f"{' '.join(words)} places")


def choose_distinct(options: Sequence[Sequence[str]], by_ending: bool = False) -> Labels:
    """Take the first name of each list, and move on in those lists whose names clash.

    With `by_ending`, "mornings" clashes with "weekday mornings": it does not say which is meant.
    """
    levels = [0] * len(options)
    for _ in range(sum(map(len, options))):
        current = [names[level] for names, level in zip(options, levels, strict=True)]
        clashes = (
            sum(other == name or (by_ending and other.endswith(f" {name}")) for other in current)
            for name in current
        )
        moves = zip(options, levels, clashes, strict=True)
        before, levels = levels, [min(at + (n > 1), len(names) - 1) for names, at, n in moves]
        if levels == before:
            break
    seen, chosen = Counter[str](), []
    for name in (names[level] for names, level in zip(options, levels, strict=True)):
        seen[name] += 1
        chosen.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return tuple(chosen)


def find_peaks(curve: Floats, around_the_clock: bool) -> list[int]:
    """Give the row of a curve's peak and, around the clock, that of a clear second one."""
    if np.ptp(curve) == 0:
        return []
    # Over a whole hour, so that one empty slot does not split a peak in two.
    hour = max(1, len(curve) // 24)
    smooth = uniform_filter1d(curve, hour, mode="wrap")
    onwards = np.roll(smooth, -smooth.argmax())
    valleys = np.minimum.accumulate(onwards), np.minimum.accumulate(onwards[::-1])[::-1]
    rises = onwards - np.maximum(*valleys)
    apart = np.minimum(np.arange(len(curve)), np.arange(len(curve), 0, -1))
    rises[apart < len(curve) * PEAKS_APART_HOURS / 24] = 0
    if not around_the_clock or rises.max() < SECOND_PEAK * onwards[0]:
        return [int(curve.argmax())]
    tops = smooth.argmax() + np.array([0, rises.argmax()])
    hours = (tops[:, None] + np.arange(hour) - hour // 2) % len(curve)
    return sorted({int(rows[curve[rows].argmax()]) for rows in hours})


def mean_by_weekday(columns: Factor, k: int) -> Floats | None:
    """Give a pattern's mean weight on each day of the week, once each has been seen twice."""
    days = weekdays(columns.labels)
    counts = np.bincount(days, minlength=UNDATED + 1)
    if counts[UNDATED] or counts[:UNDATED].min() < 2:
        return None
    return np.asarray(np.bincount(days, columns.values[:, k]) / counts[:UNDATED])


def _list_names(
    period: str, days: Integers, clocks: Integers, curve: Floats, columns: Factor, k: int
) -> list[str]:
    """Give a pattern's possible names, the plainest first."""
    if not curve.any():
        return ["empty"]
    if period == "year":
        month, day = _month_and_day(int(days[curve.argmax()]))
        return [f"peak in {month}", f"peak on {day} {month}"]
    means = mean_by_weekday(columns, k)
    if period == "week":
        counts = np.bincount(days, minlength=7)
        means = np.bincount(days, curve, 7) / counts if counts.all() else None
    which = "" if means is None else _name_days(means)
    weights = columns.values[:, k]
    one_off = len(weights) >= ONE_OFF_AMONG and weights.max() > ONE_OFF_SHARE * weights.sum()
    before, after = ("", f" of {columns.labels[weights.argmax()]}") if one_off else (which, "")
    times, positions = np.unique(clocks, return_inverse=True)
    if len(times) == 1:
        return [_name_whole_days(which, means)]
    names = _name_times(times, positions, curve)
    if names[1] == LATE_NIGHTS and before not in ("", "weekday", "weekend"):
        # At 02:00 on a Sunday it is Saturday night.
        names = [re.sub("^(late )?nights", "small hours", name) for name in names]
    return [f"{before} {when}{after}".strip() for when in names]


def _name_days(means: Floats) -> str:
    """Give the set of days that best follows a week's means, if they stand out."""
    fits = {}
    for name, days in DAY_SETS.items():
        inside, outside = means[list(days)], np.delete(means, days)
        if inside.mean() >= MARKED_DAYS * outside.mean() and inside.min() > outside.mean():
            fits[name] = len(inside) * len(outside) * (inside.mean() - outside.mean()) ** 2
    return max(fits, key=fits.__getitem__, default="")


def _name_whole_days(which: str, means: Floats | None) -> str:
    """Name a pattern that has no time of day. Days that hold under half of it are only its peak."""
    if means is None or not which:
        return "general level"
    name = f"{which}s".replace(" and", "s and")
    return name if means[list(DAY_SETS[which])].sum() >= means.sum() / 2 else f"peak on {name}"


def _find_part(clock: int) -> tuple[str, str]:
    return PARTS_OF_DAY[max(hour for hour in PARTS_OF_DAY if hour * HOUR <= clock)]


def _name_stretch(high: Integers) -> str:
    """Name a long stretch of slots, which may pass midnight, by its two ends."""
    if np.mean(np.abs(high - 13 * HOUR) <= DAY / 4) >= 0.8:
        return "daytimes"
    last = int(np.diff(high, append=high[0] + DAY).argmax())
    ends = high[(last + 1) % len(high)], high[last]
    return " to ".join(dict.fromkeys(_find_part(end)[0] for end in ends))


def _name_times(times: Integers, positions: Integers, values: Floats) -> list[str]:
    curve = np.bincount(positions, values).astype(np.float64)
    peaks = times[find_peaks(curve, around_the_clock=True)].tolist()
    if not peaks:
        return ["hours, all alike"] * 2
    slot = np.diff(times).min()
    high = times[curve >= curve.max() / 2]
    parts = map(_find_part, peaks)
    plain, fine = (" and ".join(dict.fromkeys(names)) for names in zip(*parts, strict=True))
    clock = " and ".join(f"{peak // HOUR:02}:{peak // 60 % 60:02}" for peak in peaks)
    if len(high) * slot >= ALL_DAY_HOURS * HOUR:
        plain = fine = "days and nights"
    elif len(peaks) == 1 and len(high) * slot >= BROAD_HOURS * HOUR:
        stretch = _name_stretch(high)
        plain, fine = stretch, f"{stretch}, most in {fine}"
    elif plain == "lunchtimes" and len(high) * slot > LUNCH_HOURS * HOUR:
        plain = fine = "middays"
    return [plain, fine, f"{plain} around {clock}"]


def _month_and_day(day_of_year: int) -> tuple[str, int]:
    day = date(2000, 1, 1) + timedelta(day_of_year)
    return MONTHS[day.month - 1], day.day
