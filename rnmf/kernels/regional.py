"""A region's update under the default method, whose objective `rnmf.methods.regional` states.

The fit is H' diag(s) V, with H (K x N) and V (K x M) drawn to the neighbours' and the city's. For
KL the state holds the square roots of H and V. Rows then have length 1 under either loss, and
neighbours' sums, penalties and extrapolation are the same code for both.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rnmf.kernels.algebra import gram_matrix, normalize_row, row_dot, scale_rows
from rnmf.kernels.compiling import NO, YES, inner, kernel
from rnmf.kernels.gradients import compute_denominator, compute_numerator
from rnmf.kernels.layout import (
    COLUMNS,
    FROBENIUS,
    KL,
    ROWS,
    Block,
    Records,
    factor_of,
    padded_length,
    scales_of,
)
from rnmf.kernels.losses import block_loss, distance, fill_holes, squared_loss
from rnmf.kernels.scratch import DENOMINATOR, GRAM, LEFT, NEIGHBOR_SUM, NUMERATOR, RIGHT
from rnmf.kernels.simd.panels import Panel, panel_at, scratch_panel
from rnmf.kernels.simd.vectors import LANES, load, store
from rnmf.kernels.steps import extrapolate, hals_step, hellinger_step, observed_step
from rnmf.kernels.tasks import NO_TASK, claim_task, finish_task

Pair = tuple[Panel, Panel]


class StepSettings(NamedTuple):
    current: int
    """The address of the accepted state."""
    trial: int
    """The address of the state before it, which becomes the next."""
    momentum: float
    loss: int
    strengths: tuple[float, float]
    """Of the graph penalties on the basis and on the weights."""
    first_side: int
    """`COLUMNS` keeps the bases fixed."""
    sweeps: tuple[int, int]
    """Least-squares sweeps of each side for one product with the data."""
    city: tuple[int, int]
    """The addresses of the city's basis and weights, or 0 for a side that is not drawn to it."""


def _build_kernel(listed_only: bool) -> Callable[..., None]:
    """A fit needs one of the two, and the other's steps are then not compiled."""

    def take_turns(
        scratch: Panel,
        tickets: Any,
        thread: int,
        tasks: Any,
        stages: Any,
        blocks: Records,
        places: Records,
        links: Records,
        settings: StepSettings,
        sums: Any,
    ) -> None:
        """Work through `tasks`: `~p` extrapolates place p, and `p` is its turn."""
        while True:
            task = claim_task(tickets, thread, tasks, stages, places, links)
            if task == NO_TASK:
                break
            if task < 0:
                _extrapolate(places[~task], settings)
            else:
                place = places[task]
                if listed_only:
                    loss = _update_listed(blocks[task], place, places, links, settings, scratch)
                else:
                    loss = _update_region(blocks[task], place, places, links, settings, scratch)
                sums[task, 0] = place.weight * loss
                sums[task, 1] = _penalty(place, places, links, settings)
            finish_task(stages, task)

    # Cached code is linked by name, so the two must not share one.
    take_turns.__qualname__ = "update_listed_regions" if listed_only else "update_regions"
    return kernel(take_turns)


update_regions, update_listed_regions = _build_kernel(False), _build_kernel(True)


@inner
def _extrapolate(place: Any, settings: StepSettings) -> None:
    scales, by_ratio = scales_of(settings.trial, place), settings.loss == KL
    extrapolate(scales, scales_of(settings.current, place), settings.momentum, by_ratio)
    for side in range(2):
        factor = factor_of(settings.trial, place, side)
        extrapolate(factor, factor_of(settings.current, place, side), settings.momentum, by_ratio)
        for k in range(place.rank if settings.momentum else 0):
            square = row_dot(factor, factor, k)
            if square > 0:
                normalize_row(factor, k, square)


@inner
def _update_region(
    block: Block,
    place: Any,
    places: Records,
    links: Records,
    settings: StepSettings,
    scratch: Panel,
) -> float:
    """Update the basis, then the weights, while the block is in cache. Give its loss."""
    scales, loss = scales_of(settings.trial, place), settings.loss
    factors, (left, right) = _begin_turn(block, place, settings, scratch)
    explained = 0.0
    for side in range(settings.first_side, 2):
        mine, other = factors[side], factors[1 - side]
        numerator = scratch_panel(scratch, NUMERATOR, place.rank, mine.shape[1])
        neighbor_sum = scratch_panel(scratch, NEIGHBOR_SUM, place.rank, mine.shape[1])
        strength = _sum_neighbors(neighbor_sum, place, places, links, settings, side)
        if loss == KL:
            compute_numerator(numerator, block, left, right, side, loss, scratch)
            if side == COLUMNS:
                _unscale(numerator, scales)
            hellinger_step(mine, scales, numerator, neighbor_sum, strength, place.weight)
            _form_factors((left, right), factors, scales, loss, side == COLUMNS)
        else:
            gram = scratch_panel(scratch, GRAM, place.rank, padded_length(place.rank))
            compute_numerator(numerator, block, factors[0], factors[1], side, loss, scratch)
            gram_matrix(gram, other)
            for _ in range(settings.sweeps[side]):
                explained = hals_step(
                    mine, scales, numerator, gram, neighbor_sum, strength, place.weight, scratch
                )
    if loss == KL:
        return block_loss(block, left, right, loss, scratch)
    scale_rows(left, factors[0], scales)
    return squared_loss(block, left, right, explained, scratch)


@inner
def _update_listed(
    block: Block,
    place: Any,
    places: Records,
    links: Records,
    settings: StepSettings,
    scratch: Panel,
) -> float:
    """The same where only listed cells are observed."""
    scales, loss = scales_of(settings.trial, place), settings.loss
    factors, (left, right) = _begin_turn(block, place, settings, scratch)
    for side in range(settings.first_side, 2):
        shape = factors[side].shape
        above = scratch_panel(scratch, NUMERATOR, shape[0], shape[1])
        below = scratch_panel(scratch, DENOMINATOR, shape[0], shape[1])
        nearby = scratch_panel(scratch, NEIGHBOR_SUM, shape[0], shape[1])
        strength = _sum_neighbors(nearby, place, places, links, settings, side)
        compute_numerator(above, block, left, right, side, loss, scratch)
        compute_denominator(below, block, left, right, side, loss, scratch)
        if side == COLUMNS:
            _unscale(above, scales)
            _unscale(below, scales)
        observed_step(factors[side], scales, (above, below), nearby, strength, place.weight, loss)
        _form_factors((left, right), factors, scales, loss, side == COLUMNS)
    return block_loss(block, left, right, loss, scratch)


@inner
def _begin_turn(
    block: Block, place: Any, settings: StepSettings, scratch: Panel
) -> tuple[Pair, Pair]:
    """Fill the holes. Give the place's factors as the state holds them, and as plain factors."""
    factors = factor_of(settings.trial, place, ROWS), factor_of(settings.trial, place, COLUMNS)
    left, right = scratch_panel(scratch, LEFT, place.rank, place.height), factors[1]
    if settings.loss == KL:
        right = scratch_panel(scratch, RIGHT, place.rank, place.width)
    _form_factors((left, right), factors, scales_of(settings.trial, place), settings.loss, YES)
    fill_holes(block, left, right, scratch)
    return factors, (left, right)


@inner
def _square(out: Panel, roots: Panel) -> None:
    for k in range(out.shape[0]):
        for j in range(0, out.shape[1], LANES):
            store(out, k, j, load(roots, k, j) * load(roots, k, j))


@inner
def _form_factors(fit: Pair, factors: Pair, scales: Panel, loss: int, weights_moved: bool) -> None:
    """Set `fit` to H diag(s) and V as plain factors."""
    if loss == KL:
        _square(fit[0], factors[0])
        if weights_moved:
            _square(fit[1], factors[1])
    scale_rows(fit[0], fit[0] if loss == KL else factors[0], scales)


@inner
def _unscale(products: Panel, scales: Panel) -> None:
    """Turn a product with H diag(s) into one with H."""
    for k in range(products.shape[0]):
        inverse = np.float32(1 / scales[0, k] if scales[0, k] else 0)
        for j in range(0, products.shape[1], LANES):
            store(products, k, j, inverse * load(products, k, j))


@inner
def _sum_neighbors(
    out: Panel, place: Any, places: Records, links: Records, settings: StepSettings, side: int
) -> float:
    """Set `out = sum_j w_j h_j` on one side, over the neighbours and the city. Give its strength.

    The w_j are scaled so that the strength times w_j is that of the penalty towards h_j.
    """
    to_city = place.city_strengths[side] if settings.city[side] else 0.0
    to_neighbors = settings.strengths[side] if place.degree else 0.0
    strength = to_city + to_neighbors
    adding = NO
    if to_city:
        city = panel_at(settings.city[side], place.rank, out.shape[1])
        _accumulate(out, city, to_city / strength, adding)
        adding = YES
    for link in range(place.first_link, place.end_link if to_neighbors else 0):
        theirs = factor_of(settings.trial, places[links[link].place], side)
        _accumulate(out, theirs, links[link].weight * to_neighbors / strength, adding)
        adding = YES
    result: float = strength
    return result


@inner
def _accumulate(out: Panel, source: Panel, weight: float, adding: bool) -> None:
    """`out (+)= weight * source`."""
    for k in range(out.shape[0]):
        for j in range(0, out.shape[1], LANES):
            term = weight * load(source, k, j)
            store(out, k, j, term + load(out, k, j) if adding else term)


@inner
def _penalty(place: Any, places: Records, links: Records, settings: StepSettings) -> float:
    """The penalty towards the city, and on the edges to earlier colours, which are now final."""
    penalty = 0.0
    for side in range(2):
        if settings.city[side]:
            mine = factor_of(settings.trial, place, side)
            city = panel_at(settings.city[side], place.rank, mine.shape[1])
            penalty += place.city_strengths[side] * distance(mine, city, FROBENIUS)
    for link in range(place.first_link, place.end_link):
        other = places[links[link].place]
        for side in range(2):
            if other.color < place.color and settings.strengths[side]:
                mine, theirs = (
                    factor_of(settings.trial, place, side),
                    factor_of(settings.trial, other, side),
                )
                penalty += (
                    settings.strengths[side]
                    * links[link].weight
                    * distance(mine, theirs, FROBENIUS)
                )
    return penalty
