"""A region's turn under the default method: Y ~ H diag(s) V', with H and V drawn to neighbours'.

For KL the state holds the square roots of H and V. Rows then have length 1 under either loss, and
pulls, penalties and extrapolation are the same code for both.
"""

from typing import Any, NamedTuple

import numpy as np

from rnmf.kernels.algebra import gram_matrix, normalise_row, row_dot, scale_rows
from rnmf.kernels.blocks import COLUMNS, ROWS, Block, padded_length
from rnmf.kernels.compiling import NO, YES, inner, kernel
from rnmf.kernels.losses import block_loss, distance, fill_holes, squared_loss
from rnmf.kernels.places import Records, factor_of, scales_of
from rnmf.kernels.products import denominator, numerator
from rnmf.kernels.scratch import DENOMINATOR, GRAM, LEFT, NUMERATOR, PULL, RIGHT
from rnmf.kernels.steps import extrapolate, hellinger_step, least_squares_step, observed_step
from rnmf.kernels.tickets import await_count, increment
from rnmf.kernels.vectors import LANES, load, store
from rnmf.kernels.views import Panel, spare

Pair = tuple[Panel, Panel]

EXTRAPOLATED, UPDATED = 1, 2


class Rule(NamedTuple):
    current: int
    """The address of the accepted state."""
    trial: int
    """The address of the state before it, which becomes the next."""
    momentum: float
    kl: bool
    strengths: tuple[float, float]
    """Of the pulls on the basis and on the weights."""
    first_side: int
    """`COLUMNS` keeps the bases fixed."""
    sweeps: tuple[int, int]
    """Least-squares sweeps of each side for one product with the data."""


@kernel
def take_turns(
    scratch: Panel,
    tickets: Any,
    tasks: Any,
    stages: Any,
    blocks: Records,
    places: Records,
    links: Records,
    rule: Rule,
    sums: Any,
) -> None:
    """Work through `tasks`: `~p` extrapolates place p, and `p` is its turn.

    A turn waits only for its own neighbours of earlier colours, which gives the result of strict
    colour rounds with no thread idle at the end of each.
    """
    for _ in range(len(tasks)):
        ticket = increment(tickets, 0)
        if ticket >= len(tasks):
            break
        at = max(tasks[ticket], ~tasks[ticket])
        place = places[at]
        if tasks[ticket] < 0:
            _extrapolate(place, rule)
        else:
            await_count(stages, at, EXTRAPOLATED)
            for link in range(place.first_link, place.end_link):
                other = links[link].place
                earlier = places[other].color < place.color
                await_count(stages, other, UPDATED if earlier else EXTRAPOLATED)
            sums[at, 0] = place.weight * _turn(blocks[at], place, places, links, rule, scratch)
            sums[at, 1] = _penalty(place, places, links, rule)
        increment(stages, at)


@inner
def _extrapolate(place: Any, rule: Rule) -> None:
    scales = scales_of(rule.trial, place)
    extrapolate(scales, scales_of(rule.current, place), rule.momentum, rule.kl)
    for side in range(2):
        factor = factor_of(rule.trial, place, side)
        extrapolate(factor, factor_of(rule.current, place, side), rule.momentum, rule.kl)
        for k in range(place.rank if rule.momentum else 0):
            square = row_dot(factor, factor, k)
            if square > 0:
                normalise_row(factor, k, square)


@inner
def _turn(
    block: Block, place: Any, places: Records, links: Records, rule: Rule, scratch: Panel
) -> float:
    """Update the basis, then the weights, while the block is in cache. Give its loss."""
    scales, kl = scales_of(rule.trial, place), rule.kl
    factors = factor_of(rule.trial, place, ROWS), factor_of(rule.trial, place, COLUMNS)
    listed_only = block.absent_weight < 1
    left = spare(scratch, LEFT, place.rank, place.height)
    right = spare(scratch, RIGHT, place.rank, place.width) if kl else factors[1]
    _refresh((left, right), factors, scales, kl, YES)
    fill_holes(block, left, right, scratch)
    explained = 0.0
    for side in range(rule.first_side, 2):
        mine, other = factors[side], factors[1 - side]
        strength = rule.strengths[side] if place.degree else 0.0
        above = spare(scratch, NUMERATOR, place.rank, mine.shape[1])
        pull = spare(scratch, PULL, place.rank, mine.shape[1])
        if strength:
            _pull(pull, place, places, links, rule.trial, side)
        if kl or listed_only:
            numerator(above, block, left, right, side, kl, scratch)
            if listed_only:
                below = spare(scratch, DENOMINATOR, place.rank, mine.shape[1])
                denominator(below, block, left, right, side, kl, scratch)
                if side == COLUMNS:
                    _unscale(below, scales)
            if side == COLUMNS:
                _unscale(above, scales)
            if listed_only:
                observed_step(mine, scales, (above, below), pull, strength, place.weight, kl)
            else:
                hellinger_step(mine, scales, above, pull, strength, place.weight)
            _refresh((left, right), factors, scales, kl, side == COLUMNS)
        else:
            gram = spare(scratch, GRAM, place.rank, padded_length(place.rank))
            numerator(above, block, factors[0], factors[1], side, kl, scratch)
            gram_matrix(gram, other)
            for _ in range(rule.sweeps[side]):
                explained = least_squares_step(
                    mine, scales, above, gram, pull, strength, place.weight, scratch
                )
    if kl or listed_only:
        return block_loss(block, left, right, kl, scratch)
    scale_rows(left, factors[0], scales)
    return squared_loss(block, left, right, explained, scratch)


@inner
def _square(out: Panel, roots: Panel) -> None:
    for k in range(out.shape[0]):
        for j in range(0, out.shape[1], LANES):
            store(out, k, j, load(roots, k, j) * load(roots, k, j))


@inner
def _refresh(fit: Pair, factors: Pair, scales: Panel, kl: bool, weights_moved: bool) -> None:
    """Set `fit` to H diag(s) and V as plain factors."""
    if kl:
        _square(fit[0], factors[0])
        if weights_moved:
            _square(fit[1], factors[1])
    scale_rows(fit[0], fit[0] if kl else factors[0], scales)


@inner
def _unscale(products: Panel, scales: Panel) -> None:
    """Turn a product with H diag(s) into one with H."""
    for k in range(products.shape[0]):
        inverse = np.float32(1 / scales[0, k] if scales[0, k] else 0)
        for j in range(0, products.shape[1], LANES):
            store(products, k, j, inverse * load(products, k, j))


@inner
def _pull(out: Panel, place: Any, places: Records, links: Records, state: int, side: int) -> None:
    for link in range(place.first_link, place.end_link):
        theirs, weight = factor_of(state, places[links[link].place], side), links[link].weight
        for k in range(place.rank):
            for j in range(0, out.shape[1], LANES):
                term = weight * load(theirs, k, j)
                store(out, k, j, term + load(out, k, j) if link > place.first_link else term)


@inner
def _penalty(place: Any, places: Records, links: Records, rule: Rule) -> float:
    """The penalty on the edges to earlier colours, which this turn has made final."""
    penalty = 0.0
    for link in range(place.first_link, place.end_link):
        other = places[links[link].place]
        for side in range(2):
            if other.color < place.color and rule.strengths[side]:
                mine, theirs = (
                    factor_of(rule.trial, place, side),
                    factor_of(rule.trial, other, side),
                )
                penalty += rule.strengths[side] * links[link].weight * distance(mine, theirs, NO)
    return penalty
