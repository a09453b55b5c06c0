"""The smoothers, against sums that are written out."""

import numpy as np
import pytest

from rnmf.expectation.smoothing import smooth_days, smooth_slots


def lags(length):
    return np.arange(length)[:, None] - np.arange(length)


@pytest.mark.parametrize("causal", [False, True])
def test_weekdays_are_added_up_without_the_day_itself(causal):
    values, lag = np.random.default_rng(0).random((2, 300)), lags(300)
    used = (lag % 7 == 0) & (lag != 0) & (abs(lag) <= 60) & ((lag < 0) | (not causal))
    sums = smooth_days(values, 10, 7, causal, own=False)
    np.testing.assert_allclose(sums, values @ (used * np.exp(-abs(lag) / 10)))


@pytest.mark.parametrize("slots", [1, 24, 144])
def test_slots_are_added_up_across_midnight(slots):
    values, lag = np.random.default_rng(0).random((2, slots, 5)), abs(lags(5 * slots))
    along = values.transpose(0, 2, 1).reshape(2, -1) @ ((lag <= 9) * np.exp(-lag / 1.5))
    sums = smooth_slots(values, 1.5).transpose(0, 2, 1).reshape(2, -1)
    np.testing.assert_allclose(sums, along, 1e-5)


@pytest.mark.parametrize("causal", [False, True])
def test_many_lines_give_the_sums_that_each_gives_alone(causal):
    values = np.random.default_rng(0).random((200, 400))
    together, alone = (smooth_days(each, 30, 7, causal, False) for each in (values, values[:2]))
    np.testing.assert_allclose(together[:2], alone)
