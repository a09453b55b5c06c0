import subprocess
import sys

import numpy as np
from scipy import sparse

import rnmf
from rnmf.fitting.solve import warm_up
from rnmf.kernels.ahead import SMALLER_KERNELS, TURNS
from rnmf.kernels.regional import update_regions


def test_fits_call_only_the_signatures_that_are_compiled_ahead():
    rng = np.random.default_rng(0)
    counts = rng.poisson([[[0.01]], [[3]], [[3]]], (3, 60, 100)).astype(float)
    counts[::2, 0, 0] = np.nan
    graph = rnmf.Graph.of([(0, 1), (1, 2)])
    for kind in (np.float32, np.float64):
        dense = counts.astype(kind)
        for data in (dense, np.asfortranarray(dense), list(map(sparse.csr_array, dense))):
            for places in (graph, None):
                rnmf.fit(data, places, rank=2, max_iter=2)
    assert update_regions.signatures == [TURNS]
    for kernel, signatures in SMALLER_KERNELS.items():
        assert set(kernel.signatures) == set(signatures), kernel


def test_a_second_process_compiles_nothing():
    script = "from rnmf.fitting.solve import warm_up; warm_up()"
    warm_up()
    again = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert b"Compiling" not in again.stderr
