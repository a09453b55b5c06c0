"""The walk by which "auto" finds a rank that predicts well, and whose patterns come back."""

from collections.abc import Iterable
from copy import copy
from typing import Self

from rnmf.evaluation.choice import STANDARD_ERRORS, price_pattern
from rnmf.evaluation.stability import STABLE
from rnmf.fitting.first_look import FirstLook
from rnmf.fitting.trials import Setting, Trials

RUNGS = (2, 3, 5, 8, 12, 16, 22)
SURE_RUNG = 12
FEW_CELLS = 2**14
"""With fewer non-zero cells, too low a rank can predict worse than rank 1 does.

Without a guess, such data is split more than once, and the climb goes on to `SURE_RUNG`.
"""
PAST_GUESS, PAST_LEAST = (2.5, 0.002), (5, 0.02)
"""What a pattern past those of the spectrum must save, in prices and as a share of the gain.

A split is noisier than the spectrum, and with little noise, spare patterns speed up a short fit.
"""
NEARLY_CLEAR, NEARLY_AS_GOOD = 0.75, 1.1
"""A rank this near to the clear patterns' number, and in its loss, has only failed to part some."""
LEAST_CLEAR_COSINE = 0.7
"""Patterns that come back worse than this may be uneven noise, however clear they seem."""
STRIDE_GROWTH = 1.4
LOSS_GIVEN_UP, GAIN_GIVEN_UP = 0.02, 0.06
"""The share of the loss, or of the gain over rank 1, to give up for patterns that come back."""
LOOSE_BETA, LOOSE_GAIN, PROBED_RANK = 1.0, 0.02, 5


class Ranks:
    """The held-out loss at the ranks tried so far, with the same weights."""

    def __init__(
        self, trials: Trials, weights: Setting, look: FirstLook, largest: int, cells: int
    ) -> None:
        self._trials, self.weights, self._largest = trials, weights, largest
        self._guess, self._least = look.guess if look.guess > 1 else 0, look.least
        self._clear, self._is_faint = look.clear, look.is_faint
        self._sure = SURE_RUNG if cells < FEW_CELLS and not self._guess else 0
        # Only a spectrum can promise that nothing strong lies past a rank that fails.
        self._patience = 1 if look.guess else 2
        self._losses: dict[int, float] = {}

    @property
    def clear(self) -> int:
        """The number of patterns clear of the noise, or 0 if the trials have not borne it out."""
        return self._clear

    def settings(self) -> list[Setting]:
        return list(map(self._at, sorted(self._losses)))

    def loosen_beta(self) -> Self:
        """Regions whose days are unrelated hide their rank under the default `beta`: try less."""
        loose = copy(self)
        loose.weights, loose._losses = self.weights | {"beta": LOOSE_BETA}, {}
        probe = min(self._guess // 2 + 1 if self._guess else 3, PROBED_RANK, self._largest)
        self._trials.expect([loose._at(probe), *map(self._at, self._first_ranks())])
        gain = self._loss(probe) - loose._loss(probe)
        doubt = self._trials.doubt(loose._at(probe), self._at(probe), STANDARD_ERRORS)
        return loose if gain > max(LOOSE_GAIN * self._loss(probe), doubt) else self

    def find_best(self) -> int:
        """Walk from the guess or climb from rank 1, then halve the gaps beside the best rank."""
        self._expect(self._first_ranks())
        self._loss(1)
        if self._guess and self._loss(self._guess) > self._losses[1] and not self._is_faint:
            # Uneven noise has passed for patterns.
            self._guess, self._clear, self._least = 0, 0, 1
        if self._least > 1 and not self._is_faint and self._is_far_worse(self._least):
            self._least = 1
        if self._clear > self._least and self._stability(self._clear) < LEAST_CLEAR_COSINE:
            self._clear = 0
        if self._guess:
            self._walk_from_guess()
        if self._best() > self._guess:
            self._climb()
        while True:
            best, tried = self._best(), sorted(self._losses)
            beside = tried[max(tried.index(best) - 1, 0) : tried.index(best) + 2]
            apart = [other for other in beside if abs(other - best) > 1]
            if not apart:
                return self._clear if self._is_nearly_clear(best) else best
            apart.sort(key=self._losses.__getitem__)
            halves = [best + int((other - best) / 2) for other in apart]
            self._expect([*halves, best - 1, best + 1])
            self._loss(halves[0])

    def find_stable(self, best: int) -> int:
        """Step down to a rank whose patterns all come back, unless that predicts far worse."""
        ranks = range(best, min(self._clear or 1, best) - 1, -1)
        for at, rank in enumerate(ranks):
            self._expect(ranks[at:])
            if self._is_affordable(rank, best):
                if self._stability(rank) >= STABLE:
                    return rank
            elif not any(self._is_affordable(each, best) for each in self._losses if each < rank):
                break
        is_doubtful = self._is_faint and self._stability(best) < LEAST_CLEAR_COSINE
        return self._drop_noise(best) if is_doubtful else best

    def _drop_noise(self, best: int) -> int:
        """Where a few lines hold most counts, noise passes its edge and adds to a faint count.

        A lower rank then predicts better, and its patterns all come back.
        """
        ranks = range(best - 1, max(best // 2, 2) - 1, -1)
        for at, rank in enumerate(ranks):
            self._expect(ranks[at:])
            is_better = self._loss(rank) < min(self._losses[1], self._losses[best])
            if is_better and self._stability(rank) >= STABLE:
                return rank
        return best

    def _is_far_worse(self, rank: int) -> bool:
        """A few odd or filled cells can add a value to the spectrum, and it predicts nothing."""
        return self._loss(rank) > NEARLY_AS_GOOD * self._loss(rank - 1)

    def _is_nearly_clear(self, best: int) -> bool:
        is_near = NEARLY_CLEAR * self._clear <= best < self._clear
        return is_near and self._losses[self._clear] < NEARLY_AS_GOOD * self._losses[best]

    def _is_affordable(self, rank: int, best: int) -> bool:
        cost, gain = self._loss(rank) - self._losses[best], self._losses[1] - self._losses[best]
        # In sparse counts nearly all loss is noise, so a little of it can hide real patterns.
        doubt = self._trials.doubt(self._at(rank), self._at(best))
        return cost <= max(min(LOSS_GIVEN_UP * self._losses[best], doubt), GAIN_GIVEN_UP * gain)

    def _first_ranks(self) -> list[int]:
        guess = self._guess
        ranks = [guess, guess - 1, 1, guess + 1, guess - 2] if guess else [1, *self._rungs(1)]
        return [rank for rank in ranks if 1 <= rank <= self._largest]

    def _rungs(self, past: int) -> list[int]:
        rungs = (*(rung for rung in RUNGS if rung < self._largest), self._largest)
        return [rung for rung in rungs if rung > past]

    def _walk_from_guess(self) -> None:
        """Go down in ever longer steps while that pays. If it never does, try one up.

        One short fit can be unlucky, so it takes two ranks in a row to end the walk, unless
        the spectrum or a better rank below it explains the first.
        """
        rank, step, misses = self._guess, 1.0, 0
        self._loss(rank)
        while rank >= max(self._least, 2):
            step, misses = (step, 0) if self._is_near_best(rank) else (1, misses + 1)
            is_expected = rank + 1 == self._clear or 1 < self._best() < rank
            if misses >= (1 if is_expected else 2):
                break
            self._expect([rank - int(step), self._guess + 1, rank - int(step) - 1])
            self._loss(rank := max(rank - int(step), 1))
            step *= STRIDE_GROWTH
        if self._best() == self._guess < self._largest:
            self._loss(self._guess + 1)

    def _climb(self) -> None:
        misses, rungs = 0, self._rungs(self._guess + 1)
        for at, rank in enumerate(rungs):
            self._expect(rungs[at:])
            self._loss(rank)
            misses = 0 if self._best() >= rank else misses + 1
            if rank >= self._sure and misses >= (1 if rank >= SURE_RUNG else self._patience):
                break

    def _at(self, rank: int) -> Setting:
        return self.weights | {"rank": rank}

    def _expect(self, ranks: Iterable[int]) -> None:
        self._trials.expect(self._at(rank) for rank in ranks if 1 <= rank <= self._largest)

    def _loss(self, rank: int) -> float:
        self._losses[rank] = self._trials.loss(self._at(rank))
        return self._losses[rank]

    def _stability(self, rank: int) -> float:
        return float(self._trials.recurrence(self._at(rank)).cosines.min())

    def _best(self) -> int:
        return min((rank for rank in sorted(self._losses) if rank >= self._least), key=self._charge)

    def _is_near_best(self, rank: int) -> bool:
        return self._charge(rank) <= self._charge(self._best()) + price_pattern(self._losses)

    def _charge(self, rank: int) -> float:
        """Give the loss, once each pattern is charged a price."""
        price, further = price_pattern(self._losses), max(rank - (self._guess or rank), 0)
        prices, share = PAST_LEAST if self._least > 1 else PAST_GUESS
        dearer = max(prices * price, share * (self._losses[1] - min(self._losses.values())))
        return self._losses[rank] + price * (rank - further) + dearer * further
