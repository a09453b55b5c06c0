"""A model's alerts and its week ahead, chosen and worded for a reader."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self, TypeVar

import numpy as np
import polars as pl

from rnmf.answers.alerts import CLOCK_CHANGE, alert_frame, find_episodes
from rnmf.answers.forecasts import compute_forecast, forecast_frame
from rnmf.answers.history import day_numbers
from rnmf.answers.unusual import name_special_days
from rnmf.core.arrays import Arrays
from rnmf.core.errors import InputError
from rnmf.expectation.forecasting.forecast import By
from rnmf.fitting.model import Model
from rnmf.report.findings import Finding, Line
from rnmf.report.series import count_recent_days
from rnmf.report.subject import Subject
from rnmf.report.wording import amount, change, counted, number, spell_day

Source = TypeVar("Source")

DAYS_AHEAD = 7
RATE = 0.01
LATEST_DAYS = 7
MOST_LISTED = 6
KIND_NAMES = {"surge": "Surge", "dip": "Dip", "dead": "Stopped counting"}


@dataclass(frozen=True)
class Prepared:
    """The costly parts of a model's alerts and forecast. Each is None where there can be none."""

    episodes: Arrays | None = None
    forecast: Arrays | None = None
    obstacle: str | None = None
    """Why one of them is lacking."""

    @classmethod
    def of(cls, model: Model) -> Self:
        ways: list[Callable[[Model], Arrays]] = [
            find_episodes,
            partial(compute_forecast, days=DAYS_AHEAD),
        ]
        return cls.gather(model, ways, lambda way: way(model))

    @classmethod
    def gather(
        cls, model: Model, sources: Sequence[Source], ask: Callable[[Source], Arrays]
    ) -> Self:
        """Ask a source of episodes and then one of a forecast. Either may refuse."""
        if not model.calendar:
            return cls()
        found: list[Arrays | None] = []
        obstacle = None
        for source in sources:
            try:
                found.append(ask(source))
            except InputError as refusal:
                found.append(None)
                obstacle = str(refusal)
        return cls(found[0], found[1], obstacle)


class Outlook:
    def __init__(self, subject: Subject, prepared: Prepared) -> None:
        self.subject, self.model, self.prepared = subject, subject.model, prepared
        self.has_alerts = prepared.episodes is not None
        self.has_forecast = prepared.forecast is not None

    @cached_property
    def alerts(self) -> pl.DataFrame:
        assert self.prepared.episodes is not None
        return alert_frame(self.model, self.prepared.episodes, RATE)

    def forecast(self, by: By, region: str | None = None) -> pl.DataFrame:
        assert self.prepared.forecast is not None
        return forecast_frame(self.model, self.prepared.forecast, by=by, region=region)

    @cached_property
    def shifts(self) -> list[Line]:
        """The largest, those of all regions first."""
        shifts = self.alerts.filter(kind="shift")
        ordered = shifts.sort(pl.col("region").is_not_null(), maintain_order=True)
        return self.describe(ordered.head(MOST_LISTED))

    @cached_property
    def incidents(self) -> pl.DataFrame:
        return self.alerts.filter(pl.col("kind") != "shift")

    @cached_property
    def latest(self) -> pl.DataFrame:
        """The incidents of the last days, which may still be acted on."""
        since = np.datetime64(int(self.subject.days.max()) + 1 - LATEST_DAYS, "D")
        return self.incidents.filter(pl.col("last_column") >= str(since))

    def worst_of_each_day(self, alerts: pl.DataFrame) -> list[Line]:
        """One bad day would otherwise fill the list."""
        worst = alerts.unique("column", keep="first", maintain_order=True).head(MOST_LISTED)
        on_the_day = Counter(alerts["column"].to_list())
        return [line | {"others": on_the_day[line["column"]] - 1} for line in self.describe(worst)]

    def describe(self, alerts: pl.DataFrame) -> list[Line]:
        """Add `where`, `what` and `when` to each alert's line."""
        return [
            alert
            | {
                "where": self.subject.region_name(alert["region"])
                if alert["region"]
                else alert["name"],
                "what": KIND_NAMES.get(alert["kind"])
                or f"Lasting {'rise' if alert['observed'] > alert['expected'] else 'fall'}",
                "when": self.subject.name_span(alert),
                "others": 0,
            }
            for alert in alerts.iter_rows(named=True)
        ]

    def days_ahead(self, region: str | None = None) -> list[Line]:
        """Give each day's forecast total, with its holiday and the count of a week before."""
        frame = self.forecast("day" if region else "total", region).drop_nulls("expected")
        days, step = day_numbers(frame["column"]), self.subject.layout.step
        first, counts = count_recent_days(self.subject, DAYS_AHEAD // step, region)
        before = dict(
            zip(
                (first + step * np.arange(len(counts)) + 7).tolist(),
                counts.sum(axis=1).tolist(),
                strict=True,
            )
        )
        names = name_special_days(self.model, days, step)
        return [
            line
            | {
                "event": name,
                # The rest of a day that has begun cannot be held against a whole one.
                "begun": day - 7 < first,
                "before": None if np.isnan(total := before.get(day, np.nan)) else total,
            }
            for line, day, name in zip(
                frame.iter_rows(named=True), days.tolist(), names, strict=True
            )
        ]

    def findings(self, ahead: list[Line]) -> Iterator[Finding]:
        if self.has_alerts and len(self.incidents):
            yield self._tell_alerts()
        if whole := [line for line in ahead if not line["begun"]]:
            yield self._tell_week(whole)

    def _tell_alerts(self) -> Finding:
        noun, count = self.subject.column_noun, len(self.latest)
        lately = f"the last {LATEST_DAYS} days" if noun == "day" else f"the last {noun}"
        recent = counted(count, "alert") if count else "No alerts"
        by_chance = round(RATE * len(self.model.regions) * LATEST_DAYS)
        chance = ""
        if noun == "day" and by_chance > 1:
            chance = f"About {by_chance:,} a week come by chance. "
        which = {0: "The worst of all", 1: "It"}.get(count, "The worst of them")
        return Finding(
            f"{recent} in {lately}, of {len(self.incidents):,} in all.",
            f"{chance}{which} was {self._tell_worst(self.latest if count else self.incidents)}.",
        )

    def _tell_worst(self, alerts: pl.DataFrame) -> str:
        clock_changes_last = pl.col("event").eq_missing(CLOCK_CHANGE)
        (worst,) = self.describe(alerts.sort(clock_changes_last, maintain_order=True).head(1))
        what = "a stop in counting" if worst["kind"] == "dead" else f"a {worst['kind']}"
        if self.subject.has_regions:
            what += f" in {worst['where']}" if worst["region"] else " over all regions"
        when = worst["when"] + (f" ({worst['event']})" if worst["event"] else "")
        counted_then, expected = amount(worst["observed"]), amount(worst["expected"])
        return f"{what}, {when}: {counted_then} counted, against {expected} expected"

    def _tell_week(self, days: list[Line]) -> Finding:
        total, before = sum(line["expected"] for line in days), [line["before"] for line in days]
        daily = self.subject.layout.step == 1
        span = "week" if not daily else f"{len(days)} days" if days[1:] else "day"
        against = ""
        if None not in before and sum(before) > 0:
            against = f", {change(total, sum(before), 'level with')} a week before"
        ranked = sorted(days, key=lambda line: line["expected"])
        quietest, busiest = (
            f"{spell_day(line['column'])} ({amount(line['expected'])})"
            for line in (ranked[0], ranked[-1])
        )
        return Finding(
            f"The next {span} should bring about {number(float(f'{total:.3g}'))}{against}.",
            f"The busiest should be {busiest} and the quietest {quietest}." * (len(days) > 1),
        )
