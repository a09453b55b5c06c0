"""A simulated grocery shop, for trying the retail methods. No line describes a real person."""

from datetime import date

import numpy as np
import polars as pl

from rnmf.core.errors import InputError

# Each habit's products, most bought first.
HABITS = {
    "baby care": "Nappies, Baby wipes, Formula milk, Baby puree, Rusks, Baby shampoo, "
    "Nappy cream, Toddler snacks, Teething gel, Bibs",
    "lunch boxes": "Sliced bread, Juice cartons, Cheese sticks, Cereal, Fish fingers, "
    "Yoghurt tubes, Raisins, Peanut butter, Ice lollies, Ketchup",
    "quick meals": "Frozen pizza, Instant noodles, Energy drink, Crisps, Cola, Lager, "
    "Ready curry, Oven chips, Burritos, Ice cream",
    "fresh cooking": "Tomatoes, Salmon, Spinach, Olive oil, Avocados, Basil, Lemons, "
    "Chickpeas, Feta, Brown rice",
    "tea and baking": "Tea, Flour, Butter, Biscuits, Sugar, Marmalade, Custard, Scones, "
    "Dried fruit, Baking powder",
    "dinner parties": "Red wine, Steak, Brie, Olives, Sparkling wine, Crackers, Prawns, "
    "Dark chocolate, Coffee beans, Candles",
}
RANGES = ("own brand", "value", "large", "small", "premium", "multipack", "local", "imported")

# Each group's leaning to the habits, in their order above.
GROUPS = {
    "18-34, no children": (0.1, 0.2, 6.0, 2.0, 0.2, 1.5),
    "18-34, with children": (6.0, 2.0, 1.5, 0.7, 0.2, 0.1),
    "35-54, no children": (0.1, 0.2, 1.5, 4.0, 0.7, 4.0),
    "35-54, with children": (1.0, 6.0, 1.0, 2.0, 0.5, 0.5),
    "55+, no children": (0.1, 0.1, 0.3, 2.0, 6.0, 1.5),
    "55+, with children": (0.3, 3.0, 0.5, 1.5, 4.0, 0.7),
}
FIRST_DAY = date(2024, 1, 1)


def simulate_till(
    *, members: int = 150, shoppers: int = 1500, lines_each: float = 30, seed: int = 0
) -> pl.DataFrame:
    """Give a year of simulated till lines: date, member, group, item and quantity.

    Of the `shoppers`, `members` show a card. The others' lines have a group but no member.
    Everyone mixes six shopping habits, leaning to those of their group.
    """
    if not 0 < members <= shoppers:
        raise InputError(f"members must be from 1 to shoppers ({shoppers})", "members")
    if not lines_each > 0:
        raise InputError("lines_each must be above 0", "lines_each")
    rng = np.random.default_rng(seed)
    products = [names.split(", ") for names in HABITS.values()]
    items = [f"{name} ({kind})" for names in products for name in names for kind in RANGES]
    liking = np.zeros((len(HABITS), len(HABITS), len(products[0]), len(RANGES)))
    for habit, names in enumerate(products):
        by_range = rng.dirichlet(np.ones(len(RANGES)), len(names))
        liking[habit, habit] = by_range / np.sqrt(np.arange(1, len(names) + 1))[:, None]
    baskets = liking.reshape(len(HABITS), -1)
    baskets /= baskets.sum(axis=1, keepdims=True)

    group = np.arange(shoppers) % len(GROUPS)
    mixes = rng.gamma(0.3 * np.array(list(GROUPS.values()))[group]) + 0.01
    activity = rng.gamma(4, lines_each / 4, (shoppers, 1))
    counts = rng.poisson(activity * mixes / mixes.sum(axis=1, keepdims=True) @ baskets)
    shopper, item = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), len(items))
    cards = [f"M{at + 1:04}" if at < members else None for at in range(shoppers)]
    lines = {
        "date": np.datetime64(FIRST_DAY) + rng.integers(366, size=len(item)),
        "member": pl.Series(cards, dtype=pl.String).gather(shopper),
        "group": pl.Series(list(GROUPS)).gather(group[shopper]),
        "item": pl.Series(items).gather(item),
        "quantity": 1 + rng.poisson(0.2, len(item)),
    }
    return pl.DataFrame(lines).sort("date", maintain_order=True)
