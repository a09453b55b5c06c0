"""How soon `rnmf.sklearn.NMF` reaches the error of scikit-learn's NMF, on TF-IDF of real text.

    uv run python -m benchmarks.estimator

Both are the last step of a pipeline, and have the same parameters. scikit-learn runs with its
defaults. rnmf is timed twice: with those, and with the fewest iterations that reach that error.
The vectorizer is the same in both pipelines, so it is timed apart and added to both. The ceiling
is what a whole pipeline would gain if its NMF took no time at all.
"""

import time
import warnings
from argparse import ArgumentParser
from itertools import product
from timeit import repeat

import numpy as np
from sklearn import decomposition
from sklearn.decomposition._nmf import _beta_divergence
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.texts import CORPORA, read_docstrings
from rnmf.sklearn import NMF

LOSSES = {"frobenius": "cd", "kullback-leibler": "mu"}
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}
ITERATIONS = np.unique(np.geomspace(1, 400, 40).round().astype(int)).tolist()


def time_fit(estimator, terms, clock, repeats):
    """Give the least seconds, and the error as scikit-learn measures it."""
    spans = []
    for _ in range(repeats):
        began = clock()
        weights = estimator.fit_transform(terms)
        spans.append(clock() - began)
    error = _beta_divergence(terms, weights, estimator.components_, estimator.beta_loss, True)
    return min(spans), error


def time_to_reach(target, params, terms, clock, repeats):
    for iterations in ITERATIONS:
        estimator = NMF(**params, max_iter=iterations, tol=0)
        if time_fit(estimator, terms, clock, 1)[1] <= target:
            return time_fit(estimator, terms, clock, repeats)[0]
    return np.inf


def compare(corpus, ranks, clock, repeats):
    texts = read_docstrings(CORPORA[corpus])
    vectorizer = TfidfVectorizer(stop_words="english", min_df=2, max_df=0.95)
    reading = min(
        repeat(lambda: vectorizer.fit_transform(texts), timer=clock, number=1, repeat=repeats)
    )
    terms = vectorizer.fit_transform(texts)
    print(f"\n{terms.shape[0]:,} texts x {terms.shape[1]:,} terms, made in {reading:.2f} s")
    print(
        "| Loss | Components | scikit-learn, s | rnmf to that error, s | Times sooner "
        "| With the vectorizer | Ceiling | rnmf's whole fit, s | Its error over scikit-learn's |"
    )
    print("|---" * 9 + "|")
    for (loss, solver), rank in product(LOSSES.items(), ranks):
        params = {"n_components": rank, "beta_loss": loss, "solver": solver, "random_state": 0}
        theirs, target = time_fit(decomposition.NMF(**params), terms, clock, repeats)
        reached = time_to_reach(target, params, terms, clock, repeats)
        ours, error = time_fit(NMF(**params), terms, clock, repeats)
        print(
            f"| {loss} | {rank} | {theirs:.2f} | {reached:.3f} | {theirs / reached:.1f} "
            f"| {(reading + theirs) / (reading + reached):.1f} | {1 + theirs / reading:.1f} "
            f"| {ours:.3f} | {error / target:.5f} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--corpora", nargs="+", choices=CORPORA, default=list(CORPORA))
    parser.add_argument("--ranks", nargs="+", type=int, default=[10, 20, 50])
    parser.add_argument("--clock", choices=CLOCKS, default="wall")
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.corpora:
        compare(name, options.ranks, CLOCKS[options.clock], options.repeats)
