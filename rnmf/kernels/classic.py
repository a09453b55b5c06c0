"""A region's update under the published rules, which `rnmf.methods.classic` states."""

from typing import Any, NamedTuple

from rnmf.kernels.algebra import row_dot
from rnmf.kernels.compiling import inner, kernel
from rnmf.kernels.gradients import compute_denominator, compute_numerator
from rnmf.kernels.layout import COLUMNS, FROBENIUS, KL, ROWS, Block, Records, factor_of
from rnmf.kernels.losses import block_loss, distance, fit_square_sum, squared_loss
from rnmf.kernels.scratch import DENOMINATOR, NUMERATOR
from rnmf.kernels.simd.panels import Panel, scratch_panel
from rnmf.kernels.simd.vectors import LANES, load, log, splat, store, total
from rnmf.kernels.steps import multiplicative_step
from rnmf.kernels.tasks import NO_TASK, claim_task, finish_task


class StepSettings(NamedTuple):
    state: int
    """The address of the factors, which are updated in place."""
    alpha: float
    loss: int
    graph_loss: int
    updates: int
    floor: float


@kernel
def update_regions(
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
    """Give each place in `tasks` its turn, after its neighbours of earlier colours."""
    while True:
        at = claim_task(tickets, thread, tasks, stages, places, links)
        if at == NO_TASK:
            break
        place = places[at]
        sums[at, 0] = _update_region(blocks[at], place, places, links, settings, scratch)
        sums[at, 1] = _penalty(place, places, links, settings)
        finish_task(stages, at)


@inner
def _update_region(
    block: Block,
    place: Any,
    places: Records,
    links: Records,
    settings: StepSettings,
    scratch: Panel,
) -> float:
    """Multiply the basis, then the weights, by numerator / denominator. Give the loss."""
    left, right = factor_of(settings.state, place, ROWS), factor_of(settings.state, place, COLUMNS)
    numerator = right
    for half in range(2 * settings.updates):
        side = half % 2
        mine = left if side == ROWS else right
        numerator = scratch_panel(scratch, NUMERATOR, place.rank, mine.shape[1])
        denominator = scratch_panel(scratch, DENOMINATOR, place.rank, mine.shape[1])
        compute_numerator(numerator, block, left, right, side, settings.loss, scratch)
        compute_denominator(denominator, block, left, right, side, settings.loss, scratch)
        if side == ROWS and settings.alpha:
            _add_graph_terms(numerator, denominator, place, places, links, settings)
        multiplicative_step(mine, numerator, denominator, settings.floor)
    if settings.loss == KL or block.hole_count or block.absent_weight < 1:
        return block_loss(block, left, right, settings.loss, scratch)
    explained = -fit_square_sum(left, right, scratch)
    for k in range(place.rank):
        explained += 2 * row_dot(numerator, right, k)
    return squared_loss(block, left, right, explained, scratch)


@inner
def _add_graph_terms(
    numerator: Panel,
    denominator: Panel,
    place: Any,
    places: Records,
    links: Records,
    settings: StepSettings,
) -> None:
    """Add each neighbour's terms, times alpha w_j / degree, to the two parts of H's gradient.

    Frobenius (equation 9)    H_j                                   H
    KL (equation 11)          log(H_j + 1) + (H_j + 1) / (H + 1)    log(H + 1) + 1
    """
    mine = factor_of(settings.state, place, ROWS)
    for link in range(place.first_link, place.end_link):
        theirs = factor_of(settings.state, places[links[link].place], ROWS)
        share = splat(settings.alpha * links[link].weight / place.degree)
        for k in range(place.rank):
            for j in range(0, place.height, LANES):
                up, down = load(theirs, k, j), load(mine, k, j)
                if settings.graph_loss == KL:
                    up, down = log(up + 1) + (up + 1) / (down + 1), log(down + 1) + 1
                store(numerator, k, j, load(numerator, k, j) + share * up)
                store(denominator, k, j, load(denominator, k, j) + share * down)


@inner
def _penalty(place: Any, places: Records, links: Records, settings: StepSettings) -> float:
    """Both ends' terms of equation 8, or 10, on the edges to earlier colours."""
    mine, penalty = factor_of(settings.state, place, ROWS), 0.0
    for link in range(place.first_link, place.end_link):
        other = places[links[link].place]
        if other.color < place.color:
            theirs = factor_of(settings.state, other, ROWS)
            if settings.graph_loss == KL:
                there, back = _shifted_kl(mine, theirs), _shifted_kl(theirs, mine)
            else:
                there = back = distance(mine, theirs, FROBENIUS) / 2
            penalty += links[link].weight * (there / place.degree + back / other.degree)
    return settings.alpha * penalty


@inner
def _shifted_kl(first: Panel, second: Panel) -> float:
    """KL(first + 1 | second + 1)."""
    lanes = splat(0)
    for k in range(first.shape[0]):
        for j in range(0, first.shape[1], LANES):
            a, b = load(first, k, j), load(second, k, j)
            lanes += (a + 1) * log((a + 1) / (b + 1)) + (b - a)
    result: float = total(lanes)
    return result
