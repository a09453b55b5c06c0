"""The cost of one iteration."""

import os
from functools import partial
from multiprocessing import get_context
from unittest.mock import patch

import numpy as np
from numba.core.codegen import get_host_cpu_features

import rnmf
from benchmarks.public_data import regional_set
from benchmarks.speed.inputs import city, shop
from benchmarks.speed.peers import scikit_learn
from benchmarks.speed.timing import Line, our_iteration, peer_iteration, seconds, side_by_side

METHODS = ("regional", "regional-classic")


def multiplicative_iteration(matrix, rank, loss, iterations):
    return peer_iteration(lambda n: scikit_learn(matrix, rank, loss, n, "mu", "random"), iterations)


def paper_size(_, methods=METHODS):
    counts, graph = city()
    data, joined = rnmf.Dataset.of(counts), np.hstack(counts)
    for loss, target, iterations in (("frobenius", 3, 20), ("kl", 5, 5)):
        for rank in (5, 10):
            *ours, wide, tall = side_by_side(
                *(
                    partial(our_iteration, data, graph, method=m, rank=rank, loss=loss)
                    for m in methods
                ),
                *(
                    partial(multiplicative_iteration, matrix, rank, loss, iterations)
                    for matrix in (joined, joined.T.copy())
                ),
                repeats=3,
            )
            for method, own in zip(methods, ours, strict=True):
                work = f"`{method}` iteration, {loss}, rank {rank}"
                yield Line(work, own, "scikit-learn `mu`", min(wide, tall), target)


def eight_lanes(_):
    """The same with AVX-512 turned off, in rnmf's kernels, in NumPy and in OpenBLAS."""
    narrow = {
        "NUMBA_CPU_FEATURES": get_host_cpu_features().replace("+avx512", "-avx512"),
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
        "OPENBLAS_CORETYPE": "Haswell",
    }
    with patch.dict(os.environ, narrow), get_context("spawn").Pool(1) as child:
        for line in child.apply(_default_method):
            yield line._replace(work=f"{line.work}, AVX2 only")


def _default_method():
    return list(paper_size(None, METHODS[:1]))


def high_ranks(_):
    """Against the time that `sgemm` takes for the operations of a textbook iteration."""
    counts, graph = city()
    data, (regions, rows, columns) = rnmf.Dataset.of(counts), counts.shape
    square = np.ones((2048, 2048), np.float32)
    for rank in (50, 100):
        *ours, product = side_by_side(
            *(partial(our_iteration, data, graph, 10, method=m, rank=rank) for m in METHODS),
            lambda: seconds(lambda: square @ square),
            repeats=3,
        )
        multiply_adds = regions * 2 * rank * (rows * columns + rank * (rows + columns))
        for method, own in zip(METHODS, ours, strict=True):
            ideal = product * multiply_adds / len(square) ** 3
            yield Line(f"`{method}` iteration, rank {rank}", own, "large `sgemm`", ideal, 0.5)


def missing_cells(_):
    counts, graph = city()
    holed = np.where(np.random.default_rng(1).random(counts.shape) < 0.05, np.nan, counts)
    datasets = rnmf.Dataset.of(holed), rnmf.Dataset.of(counts)
    for loss in ("frobenius", "kl"):
        measures = (partial(our_iteration, data, graph, rank=10, loss=loss) for data in datasets)
        with_holes, without = side_by_side(*measures)
        work = f"Iteration with 5% missing, {loss}, rank 10"
        yield Line(work, with_holes, "none missing", without, 1.5, at_most=True)


def sparse_counts(folder):
    measure = partial(our_iteration, *regional_set(folder, "Green, zones"), rank=10, loss="kl")

    def kept_dense():
        with patch("rnmf.engine.packing.SPARSE_BELOW", 1e-300):
            return measure()

    listed, dense = side_by_side(measure, kept_dense)
    yield Line("Iteration on green taxi zones, kl, rank 10", listed, "our dense path", dense, 3)


def mixed(_):
    purchases, totals, membership = shop()
    inputs = {"totals": totals, "membership": membership}
    ours, theirs = side_by_side(
        partial(our_iteration, purchases, method="mixed-classic", rank=20, **inputs),
        partial(multiplicative_iteration, purchases, 20, "kl", 3),
        repeats=3,
    )
    yield Line(
        "`mixed-classic` iteration, rank 20", ours, "scikit-learn's sparse KL on X", theirs, 5
    )
