"""The walk over ranks, on given losses."""

from types import SimpleNamespace

import numpy as np

from rnmf.fitting.first_look import FirstLook
from rnmf.fitting.ranks import Ranks


def walk(losses, look, stable_to=30):
    trials = SimpleNamespace(
        expect=list,
        loss=lambda setting: losses[setting["rank"] - 1],
        doubt=lambda *_: 0,
        recurrence=lambda setting: SimpleNamespace(
            cosines=np.array([1 if setting["rank"] <= stable_to else 0.3])
        ),
    )
    ranks = Ranks(trials, {}, look, len(losses), cells=10**5)
    return ranks.find_stable(ranks.find_best()), [each["rank"] for each in ranks.settings()]


def test_beta_is_loosened_only_for_a_gain_past_chance():
    def beta(standard_error):
        trials = SimpleNamespace(
            expect=list,
            loss=lambda setting: 100 if setting["beta"] == 10 else 90,
            doubt=lambda _, __, errors: errors * standard_error,
        )
        return Ranks(trials, {"beta": 10}, FirstLook(6), 30, 10**5).loosen_beta().weights["beta"]

    assert (beta(2), beta(6)) == (1, 10)


def test_one_unlucky_fit_does_not_end_the_walk_down():
    assert walk([990, 520, 380, 335, 314, 305, 330, 304, 310], FirstLook(guess=8))[0] == 6


def test_a_clear_count_needs_only_its_neighbours_tried():
    assert walk([900, 700, 500, 300, 100, 101, 102], FirstLook(5, 5)) == (5, [1, 4, 5, 6])


def test_clear_patterns_that_do_not_come_back_set_no_floor():
    losses = [500, 480, 476, 473, 471, 470.2, 470, 470, 470]
    assert walk(losses, FirstLook(8, 8))[0] == 8
    assert walk(losses, FirstLook(8, 8), stable_to=5)[0] == 5
