"""A simulated online gift wholesaler: what the two real groceries cannot show.

Its year ends in the run-up to Christmas. Items come in families of one design, have seasons, go out
of stock, and are launched and withdrawn. A quarter of the lines are anonymous, and those shoppers
have tastes of their own. One of 38 countries has nine tenths of the customers.
"""

import numpy as np
import pandas as pd

FIRST_DAY, DAYS = np.datetime64("2022-12-01"), 374
CUSTOMERS, FAMILIES, COUNTRIES = 4300, 1100, 38
ANONYMOUS_ORDERS = 1400
# Each theme's share of the families and, if it has a season, its peak day of the year and width.
THEMES = {
    "Christmas": (0.12, 325, 42),
    "Winter": (0.04, 335, 60),
    "Easter": (0.03, 85, 30),
    "Garden": (0.08, 140, 70),
    "Party": (0.08, 170, 100),
} | dict.fromkeys(
    ("Bag", "Baking", "Candle", "Card", "Jewel", "Kitchen", "Sign", "Tea", "Toy", "Wall"),
    (0.065, 0, np.inf),
)


def simulate_gift_shop(seed: int = 0) -> pd.DataFrame:
    """Give about 500,000 lines of shopper (blank if anonymous), group, item, date and quantity."""
    rng = np.random.default_rng(seed)
    themes = rng.choice(len(THEMES), FAMILIES, p=[share for share, *_ in THEMES.values()])
    family = np.repeat(np.arange(FAMILIES), rng.geometric(0.3, FAMILIES))
    names = [f"{list(THEMES)[themes[of]]} {of}-{at}" for at, of in enumerate(family)]
    appeal = _simulate_appeal(rng, themes, family)

    orders = []
    sizes = 0.7 ** np.arange(COUNTRIES - 1) + 0.01
    countries = np.append(0.9, 0.1 * sizes / sizes.sum())
    local_tastes = rng.lognormal(0, 0.5, (COUNTRIES, FAMILIES))
    styles = rng.normal(size=(FAMILIES, 8))
    for shopper in range(CUSTOMERS):
        country = rng.choice(COUNTRIES, p=countries)
        taste = rng.gamma(1, 1, len(THEMES))[themes] * np.exp(styles @ rng.normal(0, 0.3, 8))
        taste = (taste * local_tastes[country] * rng.gamma(0.25, 1, FAMILIES))[family]
        days = _draw_days(rng, 1 + min(rng.poisson(rng.lognormal(0.5, 1.25)), 200))
        bought, size = np.zeros(len(family), bool), rng.lognormal(2.8, 0.6)
        for day in days:
            items = _draw_basket(rng, appeal[day] * taste * (1 + bought), size)
            bought[items] = True
            orders.append((shopper, country, day, items))
    taste = rng.lognormal(0, 0.7, len(family))
    for day in _draw_days(rng, ANONYMOUS_ORDERS):
        country = rng.integers(COUNTRIES) if rng.random() < 0.04 else 0
        orders.append((np.nan, country, day, _draw_basket(rng, appeal[day] ** 0.7 * taste, 80)))

    *heads, baskets = zip(*orders, strict=True)
    shopper, country, day = (np.repeat(head, list(map(len, baskets))) for head in heads)
    packs = rng.choice([1, 2, 6, 12, 24, 144], len(family), p=[0.2, 0.2, 0.25, 0.25, 0.09, 0.01])
    item = np.concatenate(baskets)
    quantity = np.where(np.isnan(shopper), 1, packs[item]) * rng.zipf(2.5, len(item))
    return pd.DataFrame(
        {
            "shopper": pd.array(shopper, "Int64"),
            "group": np.char.add("Country ", country.astype(str)),
            "item": np.array(names)[item],
            "date": (FIRST_DAY + day).astype("datetime64[ns]"),
            "quantity": quantity,
        }
    )


def _simulate_appeal(
    rng: np.random.Generator, themes: np.ndarray, family: np.ndarray
) -> np.ndarray:
    """Give days x items: how readily an ordinary customer picks each."""
    day = np.arange(DAYS)[:, None]
    _, peak, width = np.array(list(THEMES.values()))[themes].T
    off_peak = (day - 31 - peak - rng.normal(0, 10, FAMILIES) + 182) % 365 - 182
    season = (0.02 + np.exp(-0.5 * (off_peak / width) ** 2)) * np.where(width < 65, 2.5, 1)
    age = day - np.where(rng.random(FAMILIES) < 0.3, rng.integers(DAYS, size=FAMILIES), -999)
    life = (age >= 0) * (1 + 1.5 * np.exp(-age.clip(0) / 45))
    fashion = np.exp(rng.normal(0, 0.025, (DAYS, FAMILIES)).cumsum(axis=0))
    appeal = (rng.lognormal(0, 0.85, FAMILIES) * season * life * fashion)[:, family]

    count = len(family)
    withdrawn = np.where(rng.random(count) < 0.2, rng.integers(DAYS, size=count), DAYS)
    appeal *= rng.lognormal(0, 0.5, count) * (day < withdrawn)
    for _ in range(2):
        missing = day - rng.integers(2 * DAYS, size=count)
        appeal *= (missing < 0) | (missing >= rng.exponential(20, count))
    return appeal


def _draw_days(rng: np.random.Generator, count: int) -> np.ndarray:
    day = np.arange(DAYS)
    trade = (1 + 1.5 * np.exp(-0.5 * ((day - 350) / 40) ** 2)) * (day % 7 != 2)
    return np.sort(rng.choice(DAYS, count, p=trade / trade.sum()))


def _draw_basket(rng: np.random.Generator, chances: np.ndarray, size: float) -> np.ndarray:
    ends = np.cumsum(chances)
    picks = rng.random(1 + int(size * rng.lognormal(0, 0.6))) * ends[-1]
    return np.unique(np.searchsorted(ends, picks))
