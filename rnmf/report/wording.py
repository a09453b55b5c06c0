"""Numbers, dates and lists as a reader would write them."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date, timedelta
from typing import Any

from rnmf.core.calendar import parse_date, parse_slot

SCORE_NAMES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "poisson_deviance": "Poisson deviance",
    "log_likelihood": "log-likelihood",
    "recall": "recall",
}


def number(value: float | None) -> str:
    """Give three significant digits, or every whole digit of a number up to a trillion."""
    if value is None:
        return "\N{EN DASH}"
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e12 else f"{value:.3g}"


def amount(value: float | None) -> str:
    """Give a count, or an estimate of one, with no more decimals than mean anything."""
    if value is None:
        return number(value)
    return number(round(value) if abs(value) >= 10 else float(f"{value:.2g}"))


def precise(value: float | None) -> str:
    """Give enough digits to tell close scores apart."""
    return f"{value:#.4g}" if value and abs(value) < 999.5 else number(value)


def brief(value: float) -> str:
    """Give a number short enough for an axis: 1.2M."""
    for unit, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if unit <= abs(value) < 1000 * unit:
            return f"{value / unit:.5g}{suffix}"
    return f"{value:.5g}"


def percent(share: float) -> str:
    if 0 < share < 0.001:
        return "<0.1%"
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.995 <= share < 0.9995 else f"{share:,.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def listed(words: Iterable[str]) -> str:
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def day(when: date) -> str:
    return f"{when:%a} {when.day} {when:%b} {when.year}"


def spell_day(label: str) -> str:
    """Spell a column's label, if it is a date."""
    return day(when) if (when := parse_date(label)) else label


def spell_span(episode: Mapping[str, Any], with_times: bool = True) -> str:
    """Spell the time from an alert's or a gap's first slot to its last."""
    first, start = _spell_cell(episode["column"], episode["first_slot"], with_times)
    last, end = _spell_cell(episode["last_column"], episode["last_slot"], with_times)
    if episode.get("kind") == "shift":
        return f"from {first}"
    if first != last:
        return f"{first}{start} to {last}{end}"
    return f"{first}{start}" if start == end else f"{first}{start} to{end}"


def _spell_cell(column: str, row: str | None, with_time: bool) -> tuple[str, str]:
    """Give a cell's day and " 07:30". Where a column is a week or a year, the row has the day."""
    first, slot = parse_date(column), parse_slot(row or "")
    if not (first and slot and row):
        return spell_day(column), ""
    period, days, _ = slot
    when = parse_date(f"{column[:4]}-{row[:5]}") if period == "year" else first + timedelta(days)
    return day(when or first), f" {row.rpartition(' ')[2]}" if with_time and ":" in row else ""


def fitted(label: str, length: int) -> str:
    """Fit a label to its room. Its end is kept, since that often tells two long names apart."""
    if len(label) <= length:
        return label
    return f"{label[: length - 1 - length // 4]}\N{HORIZONTAL ELLIPSIS}{label[-(length // 4) :]}"


def change(total: float, typical: float, same: str = "level") -> str:
    """Compare a total with the typical one: "62% below"."""
    if not typical:
        return "above" if total else same
    ratio = total / typical
    if ratio >= 3:
        return f"{number(round(ratio, 1))} times"
    if abs(ratio - 1) < 0.005:
        return same
    return f"{abs(ratio - 1):.0%} {'below' if ratio < 1 else 'above'}"


def setting(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {setting(each)}" for name, each in value.items())
    return f"{value:g}" if isinstance(value, float) else str(value)


FILTERS: dict[str, Callable[..., str]] = {
    "number": number,
    "precise": precise,
    "percent": percent,
    "counted": counted,
    "change": change,
    "spell_day": spell_day,
    "amount": amount,
    "setting": setting,
    "score_name": SCORE_NAMES.__getitem__,
}
