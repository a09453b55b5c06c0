"""How many segments the members show, who starts in which, and what sets each apart."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from rnmf.core.arrays import Floats, Integers
from rnmf.core.labels import Labels
from rnmf.core.shop import Signatures
from rnmf.shop.purchases import FEWEST_WITNESSES, MARKED_LIFT, TINY, Purchases, to_shares

MOST_SEGMENTS = 8
FEWEST_MEMBERS = 10
SMALLEST_SHARE = 0.02
FEWEST_BUYERS = 5
SIGNATURE_LIFT = 2.0
SURE_LIFT = 3.0
SIGNATURE_AMOUNT_LIFT = 1.25
SIGNATURE_ITEMS = 20
NEW_BUYERS = 0.6
"""The first purchases of an item that are expected, for each buyer that it has had."""
KEPT_POWER = 0.25
"""Among new buyers, a lift falls to this power of itself."""
REPEAT_PRIOR = 10
NAME_LENGTH = 60
FIRST_ABOVE_CHANCE = 1.12
"""In simulated shops where all buy alike, the strongest direction is up to 1.1 times the noise."""
ABOVE_CHANCE = 1.02
CLEAR, MOST_UNCLEAR = 1.3, 5
"""A direction under this many times the noise turns from one sample of members to the next, so
such directions only make up that number."""
MOST_ITEMS = 3000
SHORT_BASKET = 8
RARE_ITEM = 30
"""Members and items with fewer purchases than these count for less in finding directions."""
MOST_CLUSTERED = 4000
POWER_STEPS = 8
SPARE_DIRECTIONS = 8
RESTARTS = 12
LLOYD_STEPS = 25


class Start(NamedTuple):
    rank: int
    segments: Integers
    """Each member's first segment."""
    evidence: dict[str, Any]


def weigh_purchases(members: Purchases, steadiness: Floats) -> sparse.csr_array:
    """Give what segments are fitted to: that an item was bought matters more than how often.

    A promotion counts for little, or segments would only tell in which week people came.
    """
    return members.as_matrix((1 + np.log(members.times)) * np.sqrt(steadiness)[members.items])


def find_start(members: Purchases, steadiness: Floats, count: int | None) -> Start:
    """Cluster the members along the directions in which their purchases depart from chance.

    With no `count`, there is one segment more than there are directions stronger than noise, up
    to what a person can read, and then fewer until each has enough members and a signature.
    Nothing depends on a caller's seed, so the same till always gives the same segments.
    """
    wanted = max(count or 0, MOST_SEGMENTS) - 1
    places, strengths, noise = _find_directions(members, steadiness, wanted)
    found = int(np.count_nonzero(strengths > ABOVE_CHANCE * noise))
    found *= bool((strengths > FIRST_ABOVE_CHANCE * noise).any())
    evidence = {"directions": found, "strengths": (strengths / noise).round(3).tolist()}
    weights = np.sqrt(members.breadths)
    if count:
        return Start(count, _cluster(places[:, : count - 1], weights, count), evidence)
    shoppers = int(np.count_nonzero(weights))
    fewest = max(FEWEST_MEMBERS, SMALLEST_SHARE * shoppers)
    used = min(found, max(int(np.count_nonzero(strengths > CLEAR * noise)), MOST_UNCLEAR))
    for tried in range(min(used + 1, shoppers // FEWEST_MEMBERS), 1, -1):
        segments = _cluster(places[:, : tried - 1], weights, tried)
        large = np.bincount(segments[weights > 0], minlength=tried).min() >= fewest
        if large and find_signatures(members, steadiness, segments, tried).items[:, 0].min() >= 0:
            return Start(tried, segments, evidence)
    return Start(1, np.zeros(len(weights), np.int64), evidence)


def find_signatures(
    members: Purchases, steadiness: Floats, segments: Integers, count: int
) -> Signatures:
    """Rank the items that a segment's members buy far more often than the shop's do.

    An item is ranked by its buyers and by the lift that it is expected to keep, so neither chance
    nor a few people's habit puts it first. Where nearly everyone buys everything, as with
    departments, the amounts tell segments apart instead.
    """
    items = np.flatnonzero(members.buyers >= FEWEST_BUYERS)
    sizes = to_shares(np.bincount(segments, minlength=count).astype(np.float64))[:, None] + TINY

    values = None, 1 + np.log(members.times), members.amounts.data
    buyers, weights, amounts = (
        sums[:, items] for sums in _add_up(members, segments, count, values)
    )
    lifts, amount_lifts = (to_shares(sums.T).T / sizes for sums in (buyers, amounts))
    # The least that the lift may be, size of basket allowed for.
    baskets, totals = to_shares(weights.sum(axis=1))[:, None] + TINY, weights.sum(axis=0)
    least = (np.sqrt(weights) - 1).clip(0) ** 2 / (baskets * totals)
    # Later buyers are those who come back, and new ones.
    returning = totals * _share_repeated(members)[items]
    old = returning / (returning + NEW_BUYERS * members.buyers[items])
    lasting = old * (np.sqrt(weights) - 0.5).clip(0) ** 2 / (sizes * totals)
    lasting += (1 - old) * least**KEPT_POWER * baskets / sizes

    sound = (buyers >= FEWEST_BUYERS) & (least > 1)
    marked = sound & (lifts >= SIGNATURE_LIFT)
    # Lifts that are expected to fade are listed only to give a name its two items.
    surest = np.sort(lasting * marked, axis=1)[:, -2:]
    needed = surest.min(axis=1, keepdims=True, initial=SIGNATURE_LIFT)
    marked &= (lasting >= needed) | (least >= SURE_LIFT)
    by_amount = sound & (amount_lifts >= SIGNATURE_AMOUNT_LIFT)
    marked = np.where(marked.any(axis=1, keepdims=True), marked, by_amount)
    gains = lasting - (baskets / sizes).clip(max=1)
    merit = np.where(marked, gains * buyers * steadiness[items], -1)
    best = np.argsort(-merit, axis=1, kind="stable")[:, :SIGNATURE_ITEMS]
    kept = np.take_along_axis(marked, best, axis=1)

    def pick(values: Floats, absent: int, dtype: type) -> Any:
        picked: Any = np.full((count, SIGNATURE_ITEMS), absent, dtype)
        picked[:, : best.shape[1]][kept] = np.take_along_axis(values, best, axis=1)[kept]
        return picked

    return Signatures(
        pick(np.broadcast_to(items, buyers.shape), -1, np.int64),
        pick(buyers, 0, np.int64),
        pick(lifts, 0, np.float64),
        pick(amount_lifts, 0, np.float64),
    )


def find_favourites(members: Purchases, segments: Integers, count: int) -> NDArray[np.bool_]:
    """Give K x items: whether the item has a markedly greater share of the segment's lines."""
    buyers, times = _add_up(members, segments, count, (None, members.times))
    marked = to_shares(times) >= MARKED_LIFT * to_shares(times.sum(axis=0))
    return np.asarray(marked & (buyers >= FEWEST_WITNESSES))


def name_segments(signatures: Signatures, items: Mapping[int, str]) -> Labels:
    """Name each segment by its first signature items. Those that share a name count together."""
    if len(signatures.items) == 1:
        return ("All members",)
    names: list[str] = []
    for number, signature in enumerate(signatures.items, 1):
        votes: dict[str, float] = defaultdict(float)
        for place, at in enumerate(signature[signature >= 0]):
            votes[_shorten_name(items[at])] += 1 / (place + 2)
        leading = sorted(votes, key=votes.__getitem__, reverse=True)
        name = " + ".join(leading[:2]) if leading[1:] else " ".join([*leading, "buyers"])
        names.append(name if leading and name not in names else f"Segment {number}")
    return tuple(names)


def _add_up(
    members: Purchases, segments: Integers, count: int, values: Iterable[Floats | None]
) -> Iterator[Floats]:
    """Give K x items of the sums of each array of values. `None` counts the buyers."""
    items = len(members.buyers)
    cells = segments[members.shoppers] * items + members.items
    for each in values:
        yield np.asarray(np.bincount(cells, each, count * items).reshape(count, items), np.float64)


def _share_repeated(members: Purchases) -> Floats:
    """Give the share of each item's purchases that were repeats, shrunk to the shop's."""
    times = members.by_item(members.times)
    usual = 1 - members.buyers.sum() / (times.sum() + 1)
    return np.asarray((times - members.buyers + REPEAT_PRIOR * usual) / (times + REPEAT_PRIOR))


def _shorten_name(name: str) -> str:
    """Also drop a bracket that is left open, as in descriptions that a till cut short."""
    return re.sub(r"(?<=.)\([^()]*$", "", name.strip()[:NAME_LENGTH]).strip()


def _find_directions(
    members: Purchases, steadiness: Floats, count: int
) -> tuple[Floats, Floats, float]:
    """Give members x `count` coordinates, each direction's strength, and that of mere noise.

    The directions are the leading singular vectors of the residuals from "everyone buys alike",
    scaled so that no member or item dominates. Noise is the same residuals with random signs.
    """
    items = np.argsort(-members.buyers, kind="stable")[:MOST_ITEMS]
    items = np.sort(items[members.buyers[items] > 1])
    seen = members.as_matrix(1 + np.log(members.times), np.float64)[:, items]
    if not seen.nnz:
        return np.zeros((seen.shape[0], 0)), np.zeros(0), 1.0
    squares, buyers = seen.power(2), members.buyers[items]
    by_member = (squares.sum(axis=1) + SHORT_BASKET) ** -0.5
    by_item = np.sqrt(steadiness[items] * buyers / (buyers + RARE_ITEM) / (by_member**2 @ squares))
    left, right = seen.sum(axis=1) * by_member, to_shares(seen.sum(axis=0)) * by_item
    rows = np.repeat(np.arange(len(left)), np.diff(seen.indptr))
    seen.data *= by_member[rows] * by_item[seen.indices]
    expected = left[rows] * right[seen.indices]

    rng, flipped = np.random.default_rng(0), seen.copy()
    flipped.data = (seen.data - expected) * rng.choice([-1.0, 1.0], seen.nnz)
    # The stored cells also stand in for the residuals of the zeros.
    unlisted = left**2 * (right @ right) - np.bincount(rows, expected**2, len(left))
    flipped.data *= np.sqrt(1 + unlisted.clip(0) / (flipped.power(2).sum(axis=1) + 1e-12))[rows]
    # Big buyers have had their fill of the best sellers, which is a matter of size and not taste.
    sizes = np.column_stack([left, left * np.log1p(left / by_member)])
    places, strengths = _decompose(seen, linalg.orth(sizes, rcond=1e-6), count, rng)
    _, noise = _decompose(flipped, sizes[:, :0], count, rng)
    return places, strengths, max(float(noise[0]), 1e-3)


def _decompose(
    matrix: sparse.csr_array, known: Floats, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Give U S and S for the leading singular values of (I - known known') matrix."""

    def place(basis: Floats) -> Floats:
        places = matrix @ basis
        return np.asarray(places - known @ (known.T @ places))

    places = place(rng.standard_normal((matrix.shape[1], count + SPARE_DIRECTIONS)))
    for _ in range(POWER_STEPS):
        places = place(np.linalg.qr(matrix.T @ places)[0])
    squares, turn = np.linalg.eigh(places.T @ places)
    return places @ turn[:, ::-1][:, :count], np.sqrt(squares[::-1][:count].clip(0))


def _cluster(places: Floats, weights: Floats, count: int) -> Integers:
    """Give each member's cluster by weighted k-means on the sphere: the best of several starts."""
    points = places / (np.linalg.norm(places, axis=1, keepdims=True) + TINY)
    usable = np.flatnonzero(points.any(axis=1))
    if not len(usable):
        return np.arange(len(points)) % count
    rng = np.random.default_rng(0)
    chosen = rng.choice(usable, min(len(usable), MOST_CLUSTERED), replace=False)
    sample, weighted = points[chosen], points[chosen] * weights[chosen, None]
    best, closest = sample[:count], -np.inf
    for _ in range(RESTARTS):
        centres, labels = _spread_centres(sample, count, rng), np.full(len(sample), -1)
        for _ in range(LLOYD_STEPS):
            before, labels = labels, (sample @ centres.T).argmax(axis=1)
            sums = np.eye(count)[labels].T @ weighted
            lengths = np.linalg.norm(sums, axis=1, keepdims=True)
            centres = sums / (lengths + TINY)
            if np.array_equal(before, labels):
                break
        if lengths.sum() > closest:
            best, closest = centres, lengths.sum()
    return np.asarray((points @ best.T).argmax(axis=1))


def _spread_centres(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Draw each centre far from those before it, as k-means++ does."""
    chosen, gaps = [], np.full(len(points), 2.0)
    for _ in range(count):
        chosen.append(rng.choice(len(points), p=to_shares(gaps + 1e-9)))
        gaps = np.minimum(gaps, (1 - points @ points[chosen[-1]]).clip(0))
    return points[chosen]
