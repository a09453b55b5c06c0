import numpy as np
import pytest

from rnmf.core.shop import Scale
from rnmf.core.timeline import Timeline
from rnmf.shop.seasons import MOST_LASTING, count_sales, measure_seasons

DAY, ITEMS = np.arange(360)[:, None], 200


def seasons_of(rates):
    """`rates` is days x items, the earliest day first."""
    lines = np.random.default_rng(0).poisson(rates)
    days, items = np.nonzero(lines)
    sold = lines[days, items]
    timeline = Timeline(rows=0 * days, columns=items, days=days, lines=sold, amounts=sold)
    scale = Scale(1, 1, len(lines) - 1, len(lines), 0)
    return measure_seasons(count_sales(timeline, ITEMS, scale), ITEMS)


def promotions():
    promoted = np.random.default_rng(1).random((len(DAY) // 6, ITEMS)) < 0.05
    return 2.0 + 10 * promoted.repeat(6, axis=0)


def seasonal():
    peaks = np.linspace(0, 400, ITEMS)
    return 0.5 + 8 * np.exp(-0.5 * ((DAY - peaks) / 50) ** 2)


def test_a_month_long_rise_is_believed_only_where_rises_have_lasted():
    found = []
    for rates in (promotions(), seasonal()):
        rates[:, 0] = np.where(DAY[:, 0] < 320, 1, 8)
        found.append(seasons_of(rates))
    grocery, gifts = found
    assert (grocery.lasting, gifts.lasting) == (0, MOST_LASTING)
    assert gifts.trend[0] > 1.5 * grocery.trend[0]


def test_a_lull_does_not_mark_down_a_promoted_best_seller_until_it_lapses():
    def trend(shop, size, *days):
        shop[:, 0] = size * np.isin(DAY[:, 0], days)
        return seasons_of(shop).trend[0]

    assert trend(promotions(), 2000, 60, 300) == 1
    assert trend(promotions(), 200, 60, 300) < 0.7
    assert trend(promotions(), 4000, 60) < 0.1
    assert trend(seasonal(), 2000, 60, 300) < 0.7


def test_a_steady_best_seller_that_fades_is_marked_down():
    rates = promotions()
    rates[:, 0] = np.where(DAY[:, 0] < 345, 40, 10)
    assert seasons_of(rates).trend[0] < 0.8


def test_what_sold_well_a_year_before_the_coming_weeks_is_in_season():
    rates = promotions()
    rates[:, 0], rates[:, 1] = np.where(DAY[:, 0] < 30, 12, 2), np.where(DAY[:, 0] < 30, 0, 2)
    assert seasons_of(rates).season[0] > 1.5
    assert seasons_of(rates).season[1] == 1
    assert (seasons_of(rates[:200]).season == 1).all()


@pytest.mark.parametrize("days", [1, 2, 7, 15])
def test_a_short_till_has_a_finite_trend(days):
    rates = promotions()[:days]
    rates[:-1, 0] = 0
    assert np.isfinite(seasons_of(rates).trend).all()
