"""A region's turn under the published rules: equations 9, 11 and 12 of Koshizuka et al."""

from typing import Any, NamedTuple

from rnmf.kernels.algebra import row_dot
from rnmf.kernels.blocks import COLUMNS, ROWS, Block
from rnmf.kernels.compiling import NO, inner, kernel
from rnmf.kernels.losses import block_loss, distance, fit_square_sum, squared_loss
from rnmf.kernels.places import Records, factor_of
from rnmf.kernels.products import denominator, numerator
from rnmf.kernels.scratch import DENOMINATOR, NUMERATOR
from rnmf.kernels.steps import multiplicative_step
from rnmf.kernels.tickets import await_count, increment
from rnmf.kernels.vectors import LANES, load, log, splat, store, total
from rnmf.kernels.views import Panel, spare


class Rule(NamedTuple):
    state: int
    """The address of the factors, which are updated in place."""
    alpha: float
    kl: bool
    graph_kl: bool
    updates: int
    least: float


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
    """Give each place in `tasks` its turn, after its neighbours of earlier colours."""
    for _ in range(len(tasks)):
        ticket = increment(tickets, 0)
        if ticket >= len(tasks):
            break
        at = tasks[ticket]
        place = places[at]
        for link in range(place.first_link, place.end_link):
            if places[links[link].place].color < place.color:
                await_count(stages, links[link].place, 1)
        sums[at, 0] = _turn(blocks[at], place, places, links, rule, scratch)
        sums[at, 1] = _penalty(place, places, links, rule)
        increment(stages, at)


@inner
def _turn(
    block: Block, place: Any, places: Records, links: Records, rule: Rule, scratch: Panel
) -> float:
    left, right = factor_of(rule.state, place, ROWS), factor_of(rule.state, place, COLUMNS)
    above = right
    for half in range(2 * rule.updates):
        side = half % 2
        mine = left if side == ROWS else right
        above = spare(scratch, NUMERATOR, place.rank, mine.shape[1])
        below = spare(scratch, DENOMINATOR, place.rank, mine.shape[1])
        numerator(above, block, left, right, side, rule.kl, scratch)
        denominator(below, block, left, right, side, rule.kl, scratch)
        if side == ROWS and rule.alpha:
            _add_graph_terms(above, below, place, places, links, rule)
        multiplicative_step(mine, above, below, rule.least)
    if rule.kl or block.hole_count or block.absent_weight < 1:
        return block_loss(block, left, right, rule.kl, scratch)
    explained = -fit_square_sum(left, right, scratch)
    for k in range(place.rank):
        explained += 2 * row_dot(above, right, k)
    return squared_loss(block, left, right, explained, scratch)


@inner
def _add_graph_terms(
    above: Panel, below: Panel, place: Any, places: Records, links: Records, rule: Rule
) -> None:
    mine = factor_of(rule.state, place, ROWS)
    for link in range(place.first_link, place.end_link):
        theirs = factor_of(rule.state, places[links[link].place], ROWS)
        share = splat(rule.alpha * links[link].weight / place.degree)
        for k in range(place.rank):
            for j in range(0, place.height, LANES):
                up, down = load(theirs, k, j), load(mine, k, j)
                if rule.graph_kl:
                    up, down = log(up + 1) + (up + 1) / (down + 1), log(down + 1) + 1
                store(above, k, j, load(above, k, j) + share * up)
                store(below, k, j, load(below, k, j) + share * down)


@inner
def _penalty(place: Any, places: Records, links: Records, rule: Rule) -> float:
    """Both ends' terms of equation 8, or 10, on the edges to earlier colours."""
    mine, penalty = factor_of(rule.state, place, ROWS), 0.0
    for link in range(place.first_link, place.end_link):
        other = places[links[link].place]
        if other.color < place.color:
            theirs = factor_of(rule.state, other, ROWS)
            if rule.graph_kl:
                there, back = _shifted_kl(mine, theirs), _shifted_kl(theirs, mine)
            else:
                there = back = distance(mine, theirs, NO) / 2
            penalty += links[link].weight * (there / place.degree + back / other.degree)
    return rule.alpha * penalty


@inner
def _shifted_kl(first: Panel, second: Panel) -> float:
    lanes = splat(0)
    for k in range(first.shape[0]):
        for j in range(0, first.shape[1], LANES):
            a, b = load(first, k, j), load(second, k, j)
            lanes += (a + 1) * log((a + 1) / (b + 1)) + (b - a)
    result: float = total(lanes)
    return result
