"""Estimates of memory beside the peaks of real workers, for the cases that take the most."""

import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="peaks are read from /proc")
def test_no_estimate_is_below_the_peak():
    cases = "tiny", "city, validation", "baskets, column holdout", "baskets, stored densely"
    command = [sys.executable, "-m", "benchmarks.memory", *cases]

    printed = subprocess.run(command, capture_output=True, text=True).stdout

    ratios = [float(line.split("|")[-2]) for line in printed.splitlines()[3:]]
    assert len(ratios) == len(cases), printed
    assert all(1 <= ratio < 3 for ratio in ratios), printed
