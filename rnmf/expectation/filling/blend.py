"""One estimate and its spread from several, learnt on cells that were hidden.

With a the kriged root and u the other estimates' differences from it, the blend is

    a^2 + 2 a (w . u),    w = w0 + relu(x A + b) B,

where x holds the cell's context and u itself. So the weights follow the kind of gap, and the
estimate stays linear in the differences however large they are. It is fitted by Adam to a
pseudo-Huber loss, with a penalty that draws it back to the kriged value.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from rnmf.core.arrays import Floats, Integers
from rnmf.expectation.filling.evidence import Evidence
from rnmf.expectation.threads import map_threads

_UNITS = 24
_STEPS = 100
_BATCH = 512
_RATE = 0.02
_GATE = np.float32(0.2)
_SQUARE_OFFSET = 0.35
_PART = 32_000
_PENALTY = 0.04


class _Inputs(NamedTuple):
    value: Floats
    """The kriged count."""
    scale: Floats
    """The counts in one unit of `differences`."""
    differences: Floats
    context: Floats


@dataclass(frozen=True)
class Blend:
    """Build one with `Blend.fit`."""

    center: Floats
    width: Floats
    """The mean and the standard deviation of each measure of context."""
    whitening: Floats
    weights: list[Floats]
    """A, b, B and w0."""

    @classmethod
    def fit(cls, evidence: Evidence, counts: Floats, runs: float, rng: np.random.Generator) -> Self:
        """Learn from hidden cells. They count as `runs` examples, since a run's cells err alike."""
        inputs = _prepare(evidence)
        targets, emphasis = (counts - inputs.value) / inputs.scale, inputs.scale.astype(np.float64)
        emphasis /= emphasis.sum()
        center, width = inputs.context.mean(0), inputs.context.std(0) + 0.05
        context = (inputs.context - center) / width
        strengths, axes = np.linalg.eigh(inputs.differences.T * emphasis @ inputs.differences)
        whitening = (axes / np.sqrt(strengths + 0.1 * strengths.mean())).astype(np.float32)
        usual = float(emphasis @ np.abs(targets)) + 1e-6
        # Drawing cells by their scale makes the loss the absolute error in counts.
        drawn = np.arange(len(counts)).repeat(rng.multinomial(_STEPS * _BATCH, emphasis))
        batches = rng.permutation(drawn).reshape(_STEPS, _BATCH)
        penalty = _PENALTY + 6 / runs
        # Errors of a count or two stay quadratic, or the best estimate of sparse counts would be 0.
        knees = np.maximum(0.5, 1.5 / (usual * inputs.scale))
        penalty *= float(emphasis @ (1 + knees**2) ** -0.5)
        examples = (context, inputs.differences @ whitening, targets / usual, knees)
        weights = _train(examples, batches, penalty, rng)
        return cls(center, width, whitening * np.float32(usual), weights)

    def predict(self, evidence: Evidence) -> tuple[Floats, Floats]:
        """Give expected counts, and measures of their errors' size, of which the last is 1."""
        starts = range(0, len(evidence.context), _PART)
        parts = (Evidence(*(each[at : at + _PART] for each in evidence)) for at in starts)
        values, measures = zip(*map_threads(self._predict_part, parts), strict=True)
        return np.concatenate(values), np.concatenate(measures)

    def _predict_part(self, evidence: Evidence) -> tuple[Floats, Floats]:
        inputs, known = _prepare(evidence), evidence.context.shape[1] + 1
        context = (inputs.context - self.center) / self.width
        shares = _gate(self.weights, context)[1]
        change = np.einsum("ij,ij->i", shares, inputs.differences @ self.whitening)
        discord = np.log(0.1 + np.abs(inputs.differences[:, :-2]).mean(1))
        bend = context[:, known - 1] ** 2
        measures = np.column_stack([context[:, :known], bend, discord, np.ones_like(bend)])
        return np.maximum(inputs.value + inputs.scale * change, 0), measures


def square_roots(roots: Floats) -> Floats:
    """Turn estimated roots back into counts."""
    return np.asarray(np.maximum(np.maximum(roots, 0) ** 2 - _SQUARE_OFFSET, 0))


def _prepare(evidence: Evidence) -> _Inputs:
    root = np.maximum(evidence.estimates[:, :2].mean(1), 0.55)
    noise = np.sqrt(0.25 + 0.005 * root**2)
    differences = (evidence.estimates - root[:, None]) / noise[:, None]
    return _Inputs(
        root**2 - _SQUARE_OFFSET,
        2 * root * noise,
        np.column_stack([differences, 1 / root, np.ones_like(root)]),
        np.column_stack([evidence.context, np.log(root), np.arcsinh(differences)]),
    )


def _gate(weights: list[Floats], context: Floats) -> tuple[Floats, Floats]:
    """Give the hidden units, and each difference's weight."""
    hidden = np.maximum(context @ weights[0] + weights[1], 0)
    return hidden, hidden @ weights[2] * _GATE + weights[3]


def _train(
    examples: tuple[Floats, ...], batches: Integers, penalty: float, rng: np.random.Generator
) -> list[Floats]:
    context, differences, targets, knees = map(np.ascontiguousarray, examples)
    measures, estimates = context.shape[1], differences.shape[1]
    start = rng.normal(0, measures**-0.5, (measures, _UNITS))
    zeros = (np.zeros(_UNITS), np.zeros((_UNITS, estimates)), np.zeros(estimates))
    weights = [each.astype(np.float32) for each in (start, *zeros)]
    means, squares = ([np.zeros_like(each) for each in weights] for _ in range(2))
    for step, batch in enumerate(batches, 1):
        x, u = context.take(batch, 0), differences.take(batch, 0)
        hidden, shares = _gate(weights, x)
        errors = np.einsum("ij,ij->i", shares, u) - targets[batch]
        outer = (errors / np.sqrt(errors**2 + knees[batch] ** 2) / _BATCH)[:, None] * u
        inner = outer @ weights[2].T * _GATE * (hidden > 0)
        gradients = (
            x.T @ inner + 0.1 * penalty * weights[0],
            inner.sum(0),
            hidden.T @ outer * _GATE + penalty * weights[2],
            outer.sum(0) + penalty * weights[3],
        )
        rate = _RATE * (1 - step / _STEPS) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for weight, gradient, mean, square in zip(weights, gradients, means, squares, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            weight -= rate * mean / (np.sqrt(square) + 1e-8)
    return weights
