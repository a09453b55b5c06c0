"""Public holidays and the user's own events: the fields that name them, and their dates."""

import re
from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator

MAX_EVENTS = 10_000
MAX_EVENT_DAYS = 366
UNNAMED = "event"
OBSERVED = " (observed)"
"""Ends the name of the working day that stands in for a holiday on a weekend."""

_EPOCH = date(1970, 1, 1)
_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_EVENT = re.compile(rf"({_DATE})(?:\.\.({_DATE}))?(?:[ =]+(.{{1,200}}))?")


class SpecialDay(NamedTuple):
    name: str
    holiday: bool
    """Whether most people have the day off. Otherwise it is an event or a minor holiday."""


def special_days(recipe: Mapping[str, Any], first: int, last: int) -> dict[int, SpecialDay]:
    """Give a recipe's holidays and events by day number (from 1970), `first` to `last`."""
    found: dict[int, SpecialDay] = {}
    if place := recipe.get("holidays"):
        years = range(_date(first).year, _date(last).year + 1)
        found = {(day - _EPOCH).days: each for day, each in _public_holidays(place, years)}
    for event in recipe.get("events", ()):
        start, end, name = _parse_event(event)
        for at in range(max((start - _EPOCH).days, first), min((end - _EPOCH).days, last) + 1):
            other = found.get(at)
            if other is None:
                found[at] = SpecialDay(name, False)
            elif name not in other.name.split("; "):
                found[at] = other._replace(name=f"{other.name}; {name}")
    return {day: found[day] for day in sorted(found) if first <= day <= last}


def _date(day: int) -> date:
    return _EPOCH + timedelta(days=min(int(day), (date.max - _EPOCH).days))


def _public_holidays(place: str, years: range) -> Iterator[tuple[date, SpecialDay]]:
    import holidays  # Only data that names a country pays for loading it.

    country, _, subdivision = place.partition("-")
    # Without a language the names would follow the machine's locale.
    listed = holidays.country_holidays(country, subdivision or None, years, language="en_US")
    # No American law gives a day off, and many listed days close only public offices. Those that
    # most employers keep are the ones on which the stock exchange closes.
    kept = holidays.financial_holidays("NYSE", years=years) if country == "US" else listed
    names = {name.removesuffix(OBSERVED) for name in kept.values()}
    for day, name in listed.items():
        yield day, SpecialDay(name, day in kept or name in names)


def _check_place(place: str | None) -> str | None:
    if place is None:
        return None
    import holidays

    country, _, subdivision = place.strip().partition("-")
    country = country.upper()
    if country not in holidays.registry.EntityLoader.get_country_codes():
        raise ValueError(f"{place!r} is no country's ISO code; give one like DE, NZ-AUK or US-NY")
    if not subdivision:
        return country
    known = holidays.country_holidays(country).subdivisions
    for code in known:
        if code.casefold() == subdivision.casefold():
            return f"{country}-{code}"
    choices = f"; its subdivisions are {', '.join(known)}" if known else f"; give {country} alone"
    raise ValueError(f"{country} has no holidays for {subdivision!r}{choices}")


def _parse_event(event: str) -> tuple[date, date, str]:
    if not (match := _EVENT.fullmatch(event.strip())):
        forms = '"2024-11-03", "2024-11-03 Marathon" or "2024-08-26..2024-09-08 US Open"'
        raise ValueError(f"write an event as {forms}, not {event[:80]!r}")
    try:
        start, end = date.fromisoformat(match[1]), date.fromisoformat(match[2] or match[1])
    except ValueError as error:
        raise ValueError(f"{event!r} names no date: {error}") from None
    if not 0 <= (end - start).days < MAX_EVENT_DAYS:
        raise ValueError(f"{event!r} must end after it starts, within {MAX_EVENT_DAYS} days")
    return start, end, match[3] or UNNAMED


def _event_texts(events: Any) -> Iterator[str]:
    def written(day: Any) -> str:
        return f"{day:%Y-%m-%d}" if isinstance(day, date) else str(day)

    if isinstance(events, Mapping):
        return (f"{written(day)} {name}" for day, name in events.items())
    several = hasattr(events, "__iter__") and not isinstance(events, str)
    return map(written, events if several else [] if events is None else [events])


def _check_events(events: Any) -> tuple[str, ...]:
    texts = tuple(dict.fromkeys(text.strip() for text in _event_texts(events)))
    if len(texts) > MAX_EVENTS:
        raise ValueError(f"give at most {MAX_EVENTS:,} events, not {len(texts):,}")
    for text in texts:
        _parse_event(text)
    return texts


Holidays = Annotated[str | None, AfterValidator(_check_place)]
"""A country's ISO 3166 code, with or without a subdivision's: "DE" or "US-NY"."""
Events = Annotated[tuple[str, ...], BeforeValidator(_check_events)]
"""Dates or ranges of dates as text, each with or without a name."""
