"""Kinds of region: those with a like mix of the patterns."""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist

from rnmf.answers.components import default_names, is_quiet, mix, region_amounts
from rnmf.answers.naming import choose_distinct, name_places, shorten
from rnmf.core.arrays import Floats, Integers
from rnmf.core.errors import InputError
from rnmf.core.factorization import Factorization
from rnmf.core.labels import Labels
from rnmf.core.schema import Schema

MOST_CHOSEN, MOST_TYPES = 8, 100
MOST_LINKED = 2000
"""The tree is built from at most this many regions, since its cost is their number squared."""
EXPLAINED = 0.75
CLEARER = 0.1
"""How much more silhouette it takes to prefer more types than explain enough."""
MOST_ROUNDS = 100
MARKED_LIFT = 1.1
CLEAR_LIFT = 1.25
"""Under this lift, a type only leans to a pattern."""
ORDINARY = "like the city"


class Member(Schema):
    label: str
    name: str
    """Its display name from a lookup table, or else its label."""


class RegionType(Schema):
    """Regions with a like mix of the patterns."""

    type: int
    """Its place among the types, from 0. The one with the largest total is first."""
    name: str
    share: float
    """Its members' share of the total."""
    mix: list[float]
    """Each pattern's share of a member, on average."""
    lift: list[float]
    """Each of those over the pattern's share of the city."""
    curve: list[float]
    """Each row's share of a member's fitted total, on average: the type's day."""
    members: list[Member]
    """The busiest first."""


class _Split(NamedTuple):
    centres: Floats
    explained: float
    silhouette: float


def find_region_types(model: Factorization, count: int | None) -> list[RegionType]:
    """Group the regions by the roots of their mixes, in which rare patterns count too."""
    if len(model.regions) == 1:
        raise InputError("region types need a model of several regions, and this has one matrix")
    whole = isinstance(count, int | np.integer) and not isinstance(count, bool)
    if count is not None and not (whole and 1 <= count <= MOST_TYPES):
        message = f"count must be a whole number from 1 to {MOST_TYPES}, not {count!r}"
        raise InputError(message, "count")
    amounts = region_amounts(model).values
    sizes, mixes, city = amounts.sum(axis=1), mix(amounts), mix(amounts.sum(axis=0))
    busiest = np.argsort(-sizes, kind="stable")
    counted, groups = busiest[sizes[busiest] > 0], []
    if len(counted):
        # A quiet region's mix is mostly the city's, so it joins a type but shapes none.
        telling = mixes[counted[~is_quiet(sizes)[counted]]]
        alike = count is None and (telling <= MARKED_LIFT * city).all()
        centres = _find_centres(np.sqrt(telling), 1 if alike else count)
        nearest = cdist(np.sqrt(mixes[counted]), centres).argmin(axis=1)
        groups = [counted[nearest == at] for at in np.unique(nearest)]
        groups.sort(key=lambda members: -sizes[members].sum())
    titles = _name_types(model, [mixes[members].mean(axis=0) for members in groups], city)
    if len(counted) < len(sizes):
        groups, titles = [*groups, busiest[len(counted) :]], (*titles, "no counts")
    names = model.display_names("region")
    return [
        RegionType(
            type=at,
            name=name,
            share=sizes[members].sum() / (sizes.sum() or 1),
            mix=mixes[members].mean(axis=0).tolist(),
            lift=_divide(mixes[members].mean(axis=0), city).tolist(),
            curve=_mean_curve(model, members).tolist(),
            members=[
                Member(label=label, name=names.get(label, label))
                for label in (model.regions[member] for member in members)
            ],
        )
        for at, (members, name) in enumerate(zip(groups, titles, strict=True))
    ]


def _find_centres(points: Floats, count: int | None) -> Floats:
    """Cut Ward's tree and refine by k-means. With no count, take the fewest that explain enough."""
    linked = points[:: -(-len(points) // MOST_LINKED)]
    most = len(np.unique(linked.round(6), axis=0))
    if most == 1 or count == 1:
        return np.asarray(points.mean(axis=0, keepdims=True))
    counts = (
        [min(count, most)]
        if count
        else range(2, min(MOST_CHOSEN, most, max(len(points) // 2, 2)) + 1)
    )
    tree = linkage(linked, "ward")
    splits = []
    for each in counts:
        labels = fcluster(tree, each, "maxclust")
        start = np.array([linked[labels == label].mean(axis=0) for label in np.unique(labels)])
        splits.append(_refine(points, start))
    enough = [split for split in splits if split.explained >= EXPLAINED] or splits[-1:]
    clearest = max(split.silhouette for split in enough)
    return next(split for split in enough if split.silhouette >= clearest - CLEARER).centres


def _refine(points: Floats, centres: Floats) -> _Split:
    """Lloyd's k-means. The silhouette is the simple one, by distances to the centres."""
    for _ in range(MOST_ROUNDS):
        distances = cdist(points, centres)
        labels = distances.argmin(axis=1)
        before = centres
        centres = np.array([points[labels == label].mean(axis=0) for label in np.unique(labels)])
        if np.array_equal(before, centres):
            break
    own, *others = np.sort(distances, axis=1).T
    explained = 1 - (own**2).mean() / points.var(axis=0).sum()
    # A type of one region is no evidence of a gap between types.
    widths = (1 - _divide(own, others[0] if others else own)) * (np.bincount(labels)[labels] > 1)
    return _Split(centres, float(explained), float(widths.mean()))


def _name_types(model: Factorization, mixes: list[Floats], city: Floats) -> Labels:
    """Name each type for the pattern that sets it apart most, and say more only on a clash."""
    patterns = [f"pattern {k}" if name == str(k) else name for k, name in enumerate(model.names)]
    places = [
        name_places(name) if name == default else f"{name} places"
        for name, default in zip(patterns, default_names(model), strict=True)
    ]
    briefs = list(map(shorten, patterns))
    lifts = [np.where(city > 0, _divide(shares, city), 1) for shares in mixes]
    marks = [_find_marks(each, city) for each in lifts]
    options = []
    for own, marked in zip(lifts, marks, strict=True):
        if not marked:
            k = int(own.argmax())
            options.append([ORDINARY, f"{ORDINARY}, with slightly more of {patterns[k]}"])
            continue
        k, *others = marked
        alike = sorted(each[k] for each, its in zip(lifts, marks, strict=True) if its[:1] == [k])
        if own[k] < 1:
            name = f"places light on {patterns[k]}"
        elif own[k] < CLEAR_LIFT:
            name = f"places leaning to {patterns[k]}"
        elif len(alike) > 1 and own[k] >= CLEAR_LIFT * max(alike[-2], CLEAR_LIFT):
            name = f"strongly {places[k]}"
        else:
            name = places[k]
        short = name.replace(patterns[k], briefs[k])
        weights = np.where(own > 1, "heavy", "light")
        contrasts = [f"{short}, {weights[j]} on {briefs[j]}" for j in others]
        options.append([name, *contrasts[:2], f"{name} ({own[k]:.2f} times the city)"])
    return choose_distinct(options)


def _find_marks(lifts: Floats, city: Floats) -> list[int]:
    """Give the patterns in which a type clearly differs from the city, the most telling first."""
    order = np.argsort(-np.abs(np.sqrt(lifts) - 1) * np.sqrt(city), kind="stable").tolist()
    marked = [k for k in order if not 1 / MARKED_LIFT < lifts[k] < MARKED_LIFT]
    # What a type has much of says more than what it lacks, so that leads.
    lead = [k for k in marked if lifts[k] > 1][:1]
    return [*lead, *(k for k in marked if k not in lead)]


def _mean_curve(model: Factorization, members: Integers) -> Floats:
    regions = (model.regions[at] for at in members)
    days = [model.basis[r] @ model.weights[r].sum(axis=1, dtype=np.float64) for r in regions]
    return mix(mix(np.array(days)).sum(axis=0))


def _divide(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.zeros_like(above), where=below > 0)
